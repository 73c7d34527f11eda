package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/relay"
)

const (
	// outboxConsumer stands for the consumer in a dead letter that a relay gave up.
	// outboxLetters is the namespace of such a letter's key, which no consumer's keys share.
	outboxConsumer = "belay.outbox"
	outboxLetters  = "outbox"

	// permanentAttempts is how often a message is tried although its error is permanent. A
	// Kafka broker that refuses one record fails the others in its batch with the same error.
	permanentAttempts = 3

	// overrunGrace is how long after its time-out a call of publish is reported as stuck.
	overrunGrace = time.Second
)

// publisher makes the attempts of one relay, and decides what becomes of those that fail.
type publisher struct {
	*Outbox
	publish func(context.Context, idempotent.Message) error
	outages outageCounts
}

// attempt publishes a row once. It returns nil if the row is published or dead-lettered.
func (p *publisher) attempt(ctx context.Context, row relay.Row) *relay.Refusal {
	m := row.Message
	event := RelayEvent{Message: m, Attempt: row.Attempts + 1}
	event.Err = p.limited(ctx, m, func(ctx context.Context) error { return p.publish(ctx, m) })
	event.Lag = time.Since(row.Enqueued)

	var refusal *relay.Refusal
	if event.Err != nil {
		refusal = p.fail(ctx, row, &event)
	}
	if refusal == nil && row.Attempts > 0 {
		p.outages.forget(row.Seq)
	}
	p.report(ctx, event)
	return refusal
}

// fail gives a row up if the policy says so, and otherwise returns what to keep of its failure.
func (p *publisher) fail(ctx context.Context, row relay.Row, event *RelayEvent) *relay.Refusal {
	if ctx.Err() != nil {
		return new(relay.Refusal) // The relay is stopping, and keeps nothing.
	}
	m, cause := row.Message, event.Err
	if p.shouldGiveUp(row, cause) {
		failure := &idempotent.MessageError{
			Consumer: outboxConsumer,
			Key:      idempotent.Key(outboxLetters, m.ID, strconv.FormatInt(row.Seq, 10)),
			Attempts: event.Attempt,
			Err:      cause,
		}
		err := p.limited(ctx, m, func(ctx context.Context) error { return p.deadLetter(ctx, m, failure) })
		event.DeadLettered = err == nil
		if err != nil {
			cause = fmt.Errorf("%w; its dead letter could not be written: %w", cause, err)
		}
	}

	text := storedCause(ctx, p.redactor, m, cause)
	attrs := []any{"row", row.Seq, "topic", m.Topic, "message_id", m.ID, "attempts", event.Attempt, "error", text}
	if event.DeadLettered {
		p.log.write(ctx, slog.LevelError, "sqlstore: the relay gave a message up as a dead letter", attrs...)
		return nil
	}
	p.log.write(ctx, slog.LevelWarn, "sqlstore: a message could not be published, and its key waits; see belay outbox list", attrs...)
	return &relay.Refusal{Attempts: event.Attempt, Cause: text}
}

func (p *publisher) shouldGiveUp(row relay.Row, err error) bool {
	if p.deadLetter == nil {
		return false
	}
	limit := p.giveUpAfter
	switch {
	case idempotent.IsPermanent(err):
		limit = min(limit, permanentAttempts)
	case isBrokerOutage(err):
		p.outages.add(row.Seq)
		return false
	}
	refusals := row.Attempts + 1 - p.outages.of(row.Seq)
	return refusals >= limit
}

// isBrokerOutage reports whether err says nothing about the message. A net.Error is also
// what a context's deadline gives.
func isBrokerOutage(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, idempotent.ErrUnavailable)
}

// limited calls the program's code within the time-out, and turns a panic into an error. It
// waits for a call that ignores its context, so that the message is not sent twice at once.
func (p *publisher) limited(ctx context.Context, m idempotent.Message, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	overrun := time.AfterFunc(p.timeout+overrunGrace, func() {
		p.log.write(ctx, slog.LevelError, "sqlstore: a call of publish has ignored its time-out, and its key waits until it returns",
			"topic", m.Topic, "message_id", m.ID)
	})
	defer overrun.Stop()
	return recovered(func() error { return call(limited) })
}

// recovered turns a panic in the program's code into its error.
func recovered(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
	}()
	return f()
}

// outageCounts is how many of each row's attempts met an outage of the broker. The table
// counts all attempts alike, since they all lengthen the pause, but these must not bring a
// message nearer to being given up.
type outageCounts struct {
	mu    sync.Mutex
	bySeq map[int64]int
}

// maxOutageCounts limits the rows that are counted.
const maxOutageCounts = 100_000

func (c *outageCounts) add(seq int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySeq == nil {
		c.bySeq = make(map[int64]int)
	}
	if c.bySeq[seq] > 0 || len(c.bySeq) < maxOutageCounts {
		c.bySeq[seq]++
	}
}

func (c *outageCounts) of(seq int64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bySeq[seq]
}

func (c *outageCounts) forget(seq int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.bySeq, seq)
}
