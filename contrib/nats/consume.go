package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

// maxAckPending is the most messages that one instance agrees to hold.
const maxAckPending = 100_000

// Option configures [Consume].
type Option func(*source)

// WithSubjectKeys orders messages by their subject, in place of their Belay-Key header.
func WithSubjectKeys() Option { return func(s *source) { s.subjectKeys = true } }

// WithoutOrder lets all instances share the messages. Each still takes effect once,
// but those with the same key can overtake each other.
func WithoutOrder() Option { return func(s *source) { s.unordered = true } }

// Consume gives c the messages of a durable pull consumer, which must have explicit
// acknowledgement, no MaxDeliver, and a MaxAckPending of at most 100,000. Each is
// acknowledged when it is done, and its deadline is extended while it waits or runs.
//
// The messages behind a failing key wait too, and once they reach MaxAckPending the server
// sends nothing for any key. Consume then raises [idempotent.AlertBlocked], and reads the further
// messages from the stream itself, so that the other keys go on. It does not do so with
// [WithoutOrder], or if MaxAckPending is 1.
//
// JetStream keeps no order among instances or after a redelivery, so Consume does. One
// instance works and the others stand by, through a lease of one AckWait in the
// key-value bucket "belay-" + the stream's name, which it creates if need be. Messages
// that went to another instance and were not acknowledged are read from the stream
// before any later one runs. To use more instances, divide the subjects among several
// durable consumers, or see [WithoutOrder].
//
// It runs until ctx ends, and then drains, gives back what has not run, and returns the
// context's error. It stops in the same way, with another error, if a message can be
// neither handled nor dead-lettered, or the connection is closed or the consumer
// deleted. It waits out the server's absence and the election of a leader. That, and being
// on standby, it reports as an [idempotent.Alert].
//
// A message's ID is its Belay-Id or Nats-Msg-Id header, or "stream/sequence/timestamp".
// Its Raw is a [*jetstream.RawStreamMsg], which alone has the server's Nats- headers.
func Consume(ctx context.Context, c *idempotent.Consumer, js jetstream.JetStream, durable jetstream.Consumer, opts ...Option) error {
	if c.Name() == "" {
		return errors.New("nats: the consumer needs a name: see idempotent.WithName")
	}
	s := &source{consumer: c, js: js, durable: durable, streamConfig: new(jetstream.StreamConfig)}
	for _, opt := range opts {
		opt(s)
	}
	err := s.consume(context.WithValue(ctx, sourceKey{}, s))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("nats: %w", err)
}

// source is a durable consumer and what is needed to read it in order.
type source struct {
	consumer               *idempotent.Consumer
	js                     jetstream.JetStream
	durable                jetstream.Consumer
	subjectKeys, unordered bool

	// These are set as it starts.
	config       *jetstream.ConsumerConfig
	clustered    bool
	streamName   string
	stream       jetstream.Stream        // nil if there is no order to keep, and it cannot be read
	streamConfig *jetstream.StreamConfig // empty if stream is nil
}

// sourceKey finds the source in the context of a message.
type sourceKey struct{}

func (s *source) consume(ctx context.Context) error {
	s.clustered = s.js.Conn().ConnectedClusterName() != ""
	info, err := s.info(ctx)
	if err != nil {
		return err
	}
	if err := s.check(info.Config); err != nil {
		return fmt.Errorf("the consumer %q %w", info.Name, err)
	}
	s.clustered = s.clustered || info.Cluster != nil && len(info.Cluster.Replicas) > 0
	s.config = new(info.Config)
	s.streamName = info.Stream
	s.consumer = s.consumer.ForSource("nats " + info.Stream + " " + info.Name)

	if s.unordered {
		// The stream serves only to check the dead letters, and the client may not be allowed to see it.
		lookUp, cancel := context.WithTimeout(ctx, lookUpTimeout)
		_ = s.openStream(lookUp)
		cancel()
		return s.run(ctx)
	}
	if err := s.retry(ctx, func() error { return s.openStream(ctx) }); err != nil {
		return err
	}
	l := newLease(s, info)
	if err := s.retry(ctx, func() error { return l.open(ctx) }); err != nil {
		return fmt.Errorf("opening the bucket for the lease: %w", err)
	}
	for {
		if err := l.hold(ctx, s.run); !errors.Is(err, errLeaseLost) {
			return err
		}
	}
}

// info asks for the durable consumer's state, for as long as the server is away.
func (s *source) info(ctx context.Context) (info *jetstream.ConsumerInfo, err error) {
	err = s.retry(ctx, func() (err error) {
		info, err = s.durable.Info(ctx)
		return err
	})
	return info, err
}

func (s *source) openStream(ctx context.Context) error {
	stream, err := s.js.Stream(ctx, s.streamName)
	if err != nil {
		return err
	}
	// A direct get can be answered by a replica that lags, and would then skip a message.
	stream.CachedInfo().Config.AllowDirect = false
	s.stream = stream
	s.streamConfig = new(stream.CachedInfo().Config)
	return nil
}

func (s *source) check(config jetstream.ConsumerConfig) error {
	switch {
	case config.AckPolicy != jetstream.AckExplicitPolicy:
		return errors.New("needs explicit acknowledgement, since messages finish out of order")
	case config.MaxDeliver > 0:
		return errors.New("has a MaxDeliver, past which the server would drop a message with no dead letter")
	case config.MaxAckPending < 1 || config.MaxAckPending > maxAckPending:
		return fmt.Errorf("has a MaxAckPending of %d, not 1 to %d", config.MaxAckPending, maxAckPending)
	case config.AckWait < 100*time.Millisecond:
		return fmt.Errorf("has an AckWait of %v, less than 100ms", config.AckWait)
	case config.MaxRequestExpires > 0 && config.MaxRequestExpires < time.Second:
		return fmt.Errorf("has a MaxRequestExpires of %v, less than 1s", config.MaxRequestExpires)
	case config.DeliverSubject != "":
		return errors.New("is a push consumer")
	case config.HeadersOnly:
		return errors.New("delivers headers only")
	case !s.unordered && (config.DeliverPolicy == jetstream.DeliverLastPolicy || config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy):
		return errors.New("starts at the last message, which needs WithoutOrder")
	}
	return nil
}

// filtersOf returns the subjects that a durable consumer reads.
func filtersOf(config jetstream.ConsumerConfig) []string {
	if len(config.FilterSubjects) > 0 {
		return config.FilterSubjects
	}
	return []string{cmp.Or(config.FilterSubject, ">")}
}
