package sqlstore

import (
	"cmp"
	"context"
	"fmt"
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
// at most 16 MiB. The default is 1,000,000 bytes, about what Kafka and NATS accept.
func WithMaxMessageSize(bytes int) OutboxOption {
	return func(o *Outbox) { o.maxSize = mustBeWithin("WithMaxMessageSize", bytes, 1, sqldb.MaxBatchBytes) }
}

// WithRelayInterval sets how often an idle relay looks for messages: from a millisecond
// to a minute, and 100 ms by default.
func WithRelayInterval(d time.Duration) OutboxOption {
	return func(o *Outbox) { o.poll = mustBeWithin("WithRelayInterval", d, time.Millisecond, time.Minute) }
}

// WithPublishers sets how many messages, each with another key, a relay publishes at
// once: from 1 to 512, and 64 by default. It retries up to as many again beside them.
func WithPublishers(n int) OutboxOption {
	return func(o *Outbox) { o.publishers = mustBeWithin("WithPublishers", n, 1, relayBatch) }
}

// WithPublishTimeout limits each call of a relay's publish function: from a millisecond
// to an hour, and 10 seconds by default.
func WithPublishTimeout(d time.Duration) OutboxOption {
	return func(o *Outbox) { o.timeout = mustBeWithin("WithPublishTimeout", d, time.Millisecond, time.Hour) }
}

// WithRelayRedactor sets what redacts the error that is kept with a refused message.
// Nil, the default, means [redact.Default].
func WithRelayRedactor(r *redact.Redactor) OutboxOption {
	return func(o *Outbox) { o.redactor = cmp.Or(r, redact.Default()) }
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
}
