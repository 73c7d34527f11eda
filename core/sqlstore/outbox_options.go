package sqlstore

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/redact"
)

// OutboxOption configures [NewOutbox], which panics on a bad one.
type OutboxOption func(*Outbox)

func mustBeWithin[N cmp.Ordered](option string, n, least, most N) N {
	if n < least || n > most {
		panic(fmt.Sprintf("sqlstore: %s: %v is not between %v and %v", option, n, least, most))
	}
	return n
}

// WithMaxMessageSize limits a message's topic, ID, key, headers and value together, to
// at most 16 MiB. Leave room for what the broker adds. The default is 999,000 bytes, less 16
// for each header, which Kafka and NATS accept with their own defaults.
func WithMaxMessageSize(bytes int) OutboxOption {
	return func(o *Outbox) { o.maxSize = mustBeWithin("WithMaxMessageSize", bytes, 1, sqldb.MaxBatchBytes) }
}

// WithRelayInterval sets how often an idle relay looks for messages whose commit did not
// wake it: from a millisecond to a minute, and 100 ms by default.
func WithRelayInterval(d time.Duration) OutboxOption {
	return func(o *Outbox) { o.poll = mustBeWithin("WithRelayInterval", d, time.Millisecond, time.Minute) }
}

// WithPublishers sets a strict limit, from 1 to 512, on how many messages a relay publishes
// at once. Each has another key. The relay retries up to as many again beside them.
//
// Without this option the limit is 64, but a call that takes eight times as long as is usual
// stops counting against it, so that a few calls that hang cannot occupy every publisher. Up
// to 4,096 such calls run beside the others.
func WithPublishers(n int) OutboxOption {
	return func(o *Outbox) {
		o.publishers = mustBeWithin("WithPublishers", n, 1, 512)
		o.stragglers = 0
	}
}

// WithRelayDeadLetter gives up a message that has been refused that many times, so that the
// later ones with its key go on without it. The relay hands write the message and an
// [*idempotent.MessageError], and deletes the message once write returns nil. [DeadLetters.Add]
// is such a function, and [DeadLetters.Retry] puts its letter back in the outbox.
//
// An outage is not a refusal, so no message is given up for a time-out, a network error or
// [idempotent.ErrUnavailable]. An [idempotent.Permanent] error is tried three times at most.
// After the first few, attempts are about four seconds apart.
func WithRelayDeadLetter(attempts int, write func(context.Context, idempotent.Message, error) error) OutboxOption {
	return func(o *Outbox) {
		if write == nil {
			panic("sqlstore: WithRelayDeadLetter: the function is nil")
		}
		o.giveUpAfter = mustBeWithin("WithRelayDeadLetter", attempts, 1, math.MaxInt32)
		o.deadLetter = write
	}
}

// WithRelayLogger sets where the outbox reports trouble, such as a refused message or a
// database that is away. Each kind of record is written at most once in 30 seconds, and is
// redacted. Nil, the default, means [slog.Default].
func WithRelayLogger(log *slog.Logger) OutboxOption {
	return func(o *Outbox) { o.log.to = log }
}

// WithPublishTimeout limits each call of a relay's publish function: from a millisecond
// to an hour, and 10 seconds by default.
func WithPublishTimeout(d time.Duration) OutboxOption {
	return func(o *Outbox) { o.timeout = mustBeWithin("WithPublishTimeout", d, time.Millisecond, time.Hour) }
}

// WithRelayRedactor sets what redacts the error that is kept with a refused message.
// Nil, the default, means [redact.Default].
func WithRelayRedactor(r *redact.Redactor) OutboxOption {
	return func(o *Outbox) { o.redactor = r }
}

// WithEnqueueHook calls hook on a copy of each message, before it is checked and
// enqueued, with the context of that call: to add trace headers, for one. It may change
// anything but the bytes of Value. Several hooks run in the order given.
func WithEnqueueHook(hook func(context.Context, *idempotent.Message)) OutboxOption {
	return func(o *Outbox) {
		if hook == nil {
			panic("sqlstore: WithEnqueueHook: the function is nil")
		}
		o.enqueueHooks = append(o.enqueueHooks, hook)
	}
}

// WithRelayHook calls hook after each try to publish and each failure of the database,
// for logs and metrics. It is called concurrently. Several hooks run in the order given.
func WithRelayHook(hook func(context.Context, RelayEvent)) OutboxOption {
	return func(o *Outbox) {
		if hook == nil {
			panic("sqlstore: WithRelayHook: the function is nil")
		}
		o.relayHooks = append(o.relayHooks, hook)
	}
}

// RelayEvent is something that happened to a relay.
type RelayEvent struct {
	// Message is zero if the database failed.
	Message idempotent.Message
	// Lag is how long ago the message was enqueued.
	Lag time.Duration
	// Err is nil if the message was published. It is not redacted.
	Err error
	// Attempt counts the tries of the message, including this one.
	Attempt int
	// DeadLettered means that the message was given up after Err. See [WithRelayDeadLetter].
	DeadLettered bool
}
