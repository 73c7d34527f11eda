package idempotent

import (
	"context"
	"log/slog"

	"github.com/belay/belay/core/internal/safelog"
)

// MessageEvent is a step in the handling of a message.
type MessageEvent struct {
	Step     MessageStep
	Consumer string
	Message  Message
	// Err is the reason for the step, if it has one. It is not redacted.
	Err error
}

// MessageStep is the kind of a [MessageEvent]. It is fit for a metric's label.
type MessageStep string

// The steps that a message can have any number of.
const (
	MessageRetried  MessageStep = "retried"  // it failed, and will run again
	MessageDelayed  MessageStep = "delayed"  // it waits for a store or another holder, and used no attempt
	MessageSlow     MessageStep = "slow"     // its handler has run for a minute, or ignores its time limit
	MessageBlocking MessageStep = "blocking" // it waits, and so much is queued behind it that nothing more is received
)

// The steps that end a delivery. Each delivery has exactly one.
const (
	MessageApplied      MessageStep = "applied"       // it took effect
	MessageDuplicate    MessageStep = "duplicate"     // it had taken effect before
	MessageDeadLettered MessageStep = "dead_lettered" // it was given up
	MessageParked       MessageStep = "parked"        // it was put behind a dead letter
	MessageSkipped      MessageStep = "skipped"       // it is one of the consumer's own dead letters
	MessageReturned     MessageStep = "returned"      // it is not done, and must be delivered again
)

// Alert is a state of a consumer that an operator should know of, and that is not about
// one message.
type Alert struct {
	Kind     AlertKind
	Consumer string
	// Err has the details. It is not redacted.
	Err error
}

// AlertKind is the kind of an [Alert]. It is fit for a metric's label.
type AlertKind string

// The kinds of alert.
const (
	AlertStandby      AlertKind = "standby"       // another instance does the work
	AlertMissingTopic AlertKind = "missing_topic" // a topic to consume does not exist
	AlertJoinRefused  AlertKind = "join_refused"  // the broker does not let the consumer into its group
	AlertBrokerAway   AlertKind = "broker_away"   // the broker does not answer
	AlertBlocked      AlertKind = "blocked"       // the broker sends nothing more until waiting messages are done
	AlertUnbatched    AlertKind = "unbatched"     // WithBatch was given, and batches cannot run
)

// logText is the record that a step or an alert makes.
type logText struct {
	level   slog.Level
	message string
}

var stepTexts = map[MessageStep]logText{
	MessageDelayed:      {slog.LevelWarn, "idempotent: a message keeps waiting"},
	MessageSlow:         {slog.LevelWarn, "idempotent: a message is taking long, and its key waits for it"},
	MessageBlocking:     {slog.LevelError, "idempotent: the consumer has stopped receiving, because a waiting key has filled its queue"},
	MessageDeadLettered: {slog.LevelError, "idempotent: a message became a dead letter"},
	MessageParked:       {slog.LevelWarn, "idempotent: a message was parked behind a dead letter"},
	MessageSkipped:      {slog.LevelWarn, "idempotent: the consumer skipped one of its own dead letters; leave their topic out of its subscription"},
	MessageReturned:     {slog.LevelError, "idempotent: a message is not done, and must be delivered again"},
}

var alertTexts = map[AlertKind]logText{
	AlertStandby:      {slog.LevelInfo, "idempotent: the consumer is on standby, because another instance is at work"},
	AlertMissingTopic: {slog.LevelError, "idempotent: the consumer waits for a topic that does not exist"},
	AlertJoinRefused:  {slog.LevelError, "idempotent: the broker refused the consumer a place in its group"},
	AlertBrokerAway:   {slog.LevelWarn, "idempotent: the consumer waits for its broker"},
	AlertBlocked:      {slog.LevelError, "idempotent: the broker has stopped delivering, because too many messages are waiting"},
	AlertUnbatched:    {slog.LevelWarn, "idempotent: the consumer cannot run batches, and handles messages one at a time"},
}

// delaysWorthLogging is how many delays of one message are logged. They take about 2 seconds.
const delaysWorthLogging = 9

// Alert logs a state and tells the hooks of [WithAlertHook]. It is for the authors of broker
// adapters, who can call it as often as they meet the state, since the log is rate-limited.
func (c *Consumer) Alert(ctx context.Context, kind AlertKind, err error) {
	for _, hook := range c.alertHooks {
		hook(ctx, Alert{Kind: kind, Consumer: c.name, Err: err})
	}
	text, known := alertTexts[kind]
	if !known {
		text = logText{slog.LevelWarn, "idempotent: the consumer's source has trouble"}
	}
	if suppressed, allowed := c.logLimits.Allow(text.message, reportInterval); allowed {
		c.writeLog(ctx, text, suppressed, err, slog.String("alert", string(kind)))
	}
}

// report tells the hooks of a step, and logs it if it always means trouble.
func (c *Consumer) report(ctx context.Context, step MessageStep, m Message, err error) {
	for _, hook := range c.hooks {
		hook(ctx, MessageEvent{Step: step, Consumer: c.name, Message: m, Err: err})
	}
	switch step {
	case MessageSlow, MessageBlocking, MessageDeadLettered, MessageParked, MessageSkipped:
		c.logMessage(ctx, step, m, err)
	default:
	}
}

func (c *Consumer) logMessage(ctx context.Context, step MessageStep, m Message, err error) {
	text := stepTexts[step]
	suppressed, allowed := c.logLimits.Allow(text.message, reportInterval)
	if !allowed {
		return
	}
	// A field is redacted before it is cut, since half a secret may not be recognised.
	const maxFieldSize = 1024
	field := func(name, value string) slog.Attr {
		if len(value) > maxFieldSize {
			value = cutText(safelog.Redactor(c.log).For(ctx).String(value), maxFieldSize)
		}
		return slog.String(name, value)
	}
	c.writeLog(ctx, text, suppressed, err,
		slog.String("step", string(step)),
		field("message_id", m.ID),
		field("ordered_by", m.Key),
		field("topic", m.Topic),
		slog.Int("partition", int(m.Partition)),
		slog.Int64("offset", m.Offset))
}

func (c *Consumer) writeLog(ctx context.Context, text logText, suppressed int, err error, details ...slog.Attr) {
	attrs := append([]slog.Attr{slog.String("consumer", c.name)}, details...)
	if err != nil {
		attrs = append(attrs, slog.Any("error", err))
	}
	if suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", suppressed))
	}
	safelog.Logger(c.log).LogAttrs(ctx, text.level, text.message, attrs...)
}
