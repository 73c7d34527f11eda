package idempotent

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// ConsumerOption configures [NewConsumer], which panics on a bad one.
type ConsumerOption func(*Consumer)

const (
	maxNameSize  = 64
	maxLanes     = 4096
	maxQueueSize = 1 << 20
	maxBatchSize = 256
)

func refuseUnless(ok bool, format string, args ...any) {
	if !ok {
		panic("idempotent: " + fmt.Sprintf(format, args...))
	}
}

// WithName scopes the consumer's keys, so that two consumers of one message each handle
// it. Instances of one consumer share a name, and a new name forgets what was handled.
// A name is 1 to 64 bytes of printable ASCII. The broker adapters require one.
func WithName(name string) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(name != "" && len(name) <= maxNameSize && strings.Map(printable, name) == name,
			"WithName: %q is not 1 to %d bytes of printable ASCII", name, maxNameSize)
		c.name = name
	}
}

// WithTTL sets how long a handled message is remembered. It must outlast the broker's
// retention and the stay of any dead letter, or a late delivery takes effect again.
// The default is 30 days.
func WithTTL(d time.Duration) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(d > 0 && d <= maxTTL, "WithTTL: %v is not between zero and ten years", d)
		c.ttl = d
	}
}

// WithLanes sets how many handlers run at once, over all calls of [Consumer.Run].
// The default is 8, and the limit 4,096.
func WithLanes(n int) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(n >= 1 && n <= maxLanes, "WithLanes: %d is not 1 to %d", n, maxLanes)
		c.lanes = n
	}
}

// WithQueue sets how many messages a call of [Consumer.Run] holds, ready or running,
// before it stops receiving. The default is 32 for each lane, or two batches if that is
// more, and the limit 1,048,576.
//
// The messages of a key that waits for a retry or a slow handler are not counted, so the
// other keys go on. With the default size, nor are those of a hot key while a lane is idle.
// All messages count against a limit of 32 MiB, at which Run stops receiving in any case.
func WithQueue(n int) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(n >= 1 && n <= maxQueueSize, "WithQueue: %d is not 1 to %d", n, maxQueueSize)
		c.queueSize = n
	}
}

// WithRetry gives a message that many attempts in all, with pauses between them. The
// default is 5, with pauses from 100 ms to 30 s and a jitter of 0.5. A message holds no lane
// during a pause. While new messages are ready, retries get about one turn in 33.
//
// The count starts again if the message is delivered again. Crashes are counted apart, in
// the store: a message during which the process has died that many times, and at least
// twice, is dead-lettered with [ErrCrashed].
func WithRetry(attempts int, b Backoff) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(attempts >= 1, "WithRetry: %d attempts are fewer than one", attempts)
		refuseUnless(b.valid(), "WithRetry: %+v needs 0 <= Base <= Max and a Jitter from 0 to 1", b)
		c.attempts, c.backoff = attempts, b
	}
}

// WithHandlerTimeout gives each attempt a time limit, at which the handler's context ends.
// An attempt that then fails is retried like any other. By default there is no limit, and a
// handler that has run for a minute is reported as [MessageSlow].
//
// A handler that has not returned a second after the limit is reported too. Its transaction
// is rolled back and its lane goes to other keys. Its own key waits until it has returned,
// so no retry runs beside it.
func WithHandlerTimeout(d time.Duration) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(d > 0 && d <= maxTTL, "WithHandlerTimeout: %v is not between zero and ten years", d)
		c.timeLimit = d
	}
}

// WithBatch lets a lane run up to n messages in one transaction, which claims their keys with
// one statement and commits once. 32 is a good size, and the limit is 256. It takes the
// messages that are ready and never waits for more. Order for each key holds.
//
// A message that fails is set aside, and the others commit. When batches deadlock each other,
// they shrink. In both cases a handler can run again after its writes were rolled back, with no
// attempt used, so batches are for handlers that act only through the transaction.
//
// The store must be a [BatchStore]. With any other, or with a type that embeds one, the consumer
// raises [AlertUnbatched] and handles messages one at a time.
func WithBatch(n int) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(n >= 1 && n <= maxBatchSize, "WithBatch: %d is not 1 to %d", n, maxBatchSize)
		c.batchSize = n
	}
}

// WithPermanent treats the failures for which is returns true as if they were marked
// with [Permanent].
func WithPermanent(is func(error) bool) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(is != nil, "WithPermanent: the function is nil")
		c.isPermanent = is
	}
}

// WithDeadLetter hands write each message that is given up, with a [*MessageError].
// The message is done once write returns nil, so write must have made it durable. It
// can see a message twice. If it fails with [ErrUnavailable] it is called until it
// succeeds; any other failure is retried as [WithRetry] says.
func WithDeadLetter(write func(context.Context, Message, error) error) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(write != nil && c.deadLetter == nil, "a consumer takes one WithDeadLetter or WithParking, which is not nil")
		c.deadLetter = write
	}
}

// Parking keeps dead letters, and knows which message keys have one.
// sqlstore.DeadLetters is one.
type Parking interface {
	// Add is a function for [WithDeadLetter].
	Add(ctx context.Context, m Message, cause error) error
	// Parked reports whether m must wait behind one of that consumer's dead letters.
	Parked(ctx context.Context, consumer string, m Message) (bool, error)
}

// WithParking is [WithDeadLetter] for keys whose order matters more than their
// progress. While a key has a dead letter, its later messages do not run: they are
// added behind it, with the cause [ErrParked]. It costs a look-up for each message.
func WithParking(p Parking) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(p != nil, "WithParking: the Parking is nil")
		WithDeadLetter(p.Add)(c)
		c.parking = p
	}
}

// WithDrainTimeout sets how long running handlers have to finish after the context of
// [Consumer.Run] has ended, before theirs ends too. The default is 5 seconds.
func WithDrainTimeout(d time.Duration) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(d >= 0, "WithDrainTimeout: %v is negative", d)
		c.drain = d
	}
}

// WithMessageContext derives the context for a message's calls of the store, the
// handler, the hooks and the dead-letter function, to carry a trace, say. It is called
// once for each delivery, and must return a descendant of the context that it is given.
// Several run in the order given.
func WithMessageContext(derive func(context.Context, Message) context.Context) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(derive != nil, "WithMessageContext: the function is nil")
		c.contexts = append(c.contexts, derive)
	}
}

// WithMessageHook calls hook at each step of each message, for logs and metrics. Lanes
// call it concurrently, and wait for it. Several hooks run in the order given.
func WithMessageHook(hook func(context.Context, MessageEvent)) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(hook != nil, "WithMessageHook: the function is nil")
		c.hooks = append(c.hooks, hook)
	}
}

// WithAlertHook calls hook for each [Alert], for metrics. It can be called concurrently, and
// again and again for a state that lasts. Several hooks run in the order given.
func WithAlertHook(hook func(context.Context, Alert)) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(hook != nil, "WithAlertHook: the function is nil")
		c.alertHooks = append(c.alertHooks, hook)
	}
}

// WithLogger sets where the consumer logs trouble, such as a dead letter or an [Alert]. The
// default is [slog.Default]. Records are redacted, and there is at most one of each kind in
// a minute. The next one says how many were suppressed.
func WithLogger(log *slog.Logger) ConsumerOption {
	return func(c *Consumer) {
		refuseUnless(log != nil, "WithLogger: the logger is nil")
		c.log = log
	}
}
