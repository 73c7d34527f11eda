package idempotent

import (
	"context"
	"log/slog"
	"time"

	"github.com/belay/belay/core/internal/loglimit"
)

// Consumer makes messages that are delivered at least once take effect once, in order
// for each [Message].Key. It is safe for concurrent use.
//
// A broker adapter, or your own loop, feeds it through [Consumer.Run]. A source that
// pushes one message at a time, such as a webhook, calls [Consumer.Process].
type Consumer struct {
	store  Store
	key    func(Message) (string, error)
	handle func(context.Context, Message) error

	name        string
	ttl         time.Duration
	drain       time.Duration
	timeLimit   time.Duration // zero means none
	lanes       int
	queueSize   int // zero means the default
	batchSize   int
	attempts    int
	backoff     Backoff
	isPermanent func(error) bool
	deadLetter  func(context.Context, Message, error) error
	parking     Parking
	log         *slog.Logger // nil means slog.Default
	hooks       []func(context.Context, MessageEvent)
	alertHooks  []func(context.Context, Alert)
	contexts    []func(context.Context, Message) context.Context

	namespace string // of the Op keys
	opSource  string // the Op.Source
	source    string // see ForSource

	// These are shared by all runs, and by the copies that ForSource makes.
	limit      *laneLimit
	batches    *batchSizer
	logLimits  *loglimit.Limiter
	processing *keyLocks
}

// NewConsumer returns a consumer that runs handle inside [Store.Do], so with a SQL
// store the writes that it makes through Tx(ctx) commit with the message's key.
//
// Two messages are the same if key returns the same for both: [MessageID] is the usual
// choice. If it fails or returns "", the message is dead-lettered at once.
//
// An error or a panic in handle is a failure, and is retried as [WithRetry] says. One
// that is [Permanent] or [ErrOutcomeUnknown] is not. An outage of the store, or a key
// in flight elsewhere, is waited out and uses no attempt.
func NewConsumer(s Store, key func(Message) (string, error), handle func(context.Context, Message) error, opts ...ConsumerOption) *Consumer {
	refuseUnless(s != nil && key != nil && handle != nil, "NewConsumer: the store, the key function or the handler is nil")
	c := &Consumer{
		store:     s,
		key:       key,
		handle:    handle,
		ttl:       30 * 24 * time.Hour,
		drain:     5 * time.Second,
		lanes:     8,
		batchSize: 1,
		attempts:  5,
		backoff:   Backoff{Base: 100 * time.Millisecond, Max: 30 * time.Second, Jitter: 0.5},
	}
	for _, opt := range opts {
		opt(c)
	}
	c.namespace = "msg." + c.name
	c.opSource = "consumer " + c.name
	c.limit = newLaneLimit(c.lanes)
	c.batches = newBatchSizer(c.batchSize)
	c.logLimits = new(loglimit.Limiter)
	c.processing = new(keyLocks)
	return c
}

// Name returns what was given to [WithName], or "".
func (c *Consumer) Name() string { return c.name }

// ForSource is for the authors of broker adapters. It returns a consumer that shares
// everything with c, and knows that its messages come from one subscription, whose name
// is the same in every instance. That consumer skips the dead letters that it wrote for the
// subscription, if they come back through it. Without a name, it recognises them only
// within one call of [Consumer.Run].
func (c *Consumer) ForSource(subscription string) *Consumer {
	bound := *c
	bound.source = subscription
	return &bound
}
