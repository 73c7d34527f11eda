package web

import (
	"context"

	"github.com/belay/belay/core/internal/steps"
)

// WithRequiredTx fails a guarded request whose handler answers below 400 without having used its
// transaction, through sqlstore.Join, sqlstore.Tx or an outbox. That catches a handler which writes
// through a plain pool, and so would write again after a crash.
//
// The client gets 500, and the log says why. The key is held, since the handler's writes have
// committed by themselves and a retry would repeat them. Only a SQL store has transactions, so on
// any other every such request fails.
func WithRequiredTx() IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) { c.RequiredTx = true })
}

// WithKeylessTx is [WithOptionalKey], and gives a request that has no key a transaction of store's,
// which is a *sqlstore.Store. The handler's writes and messages then commit or roll back together, by
// the same rules as with a key. Nothing is stored, so a retry runs the handler again, and the handler
// cannot call idempotent.Step.
func WithKeylessTx(store interface {
	InTx(ctx context.Context, do func(context.Context) error) error
}) IdempotentOption {
	return idempotentOption(func(c *idempotentConfig) {
		checkOption(store != nil, "WithKeylessTx", "the store is nil")
		c.Optional, c.KeylessTx = true, store
	})
}

// StepContext returns a context in which the steps of a request can be read and run, for a reconciler.
// opts are the middleware's. It is needed only if they have [WithEncryption].
func StepContext(ctx context.Context, opts ...IdempotentOption) context.Context {
	var config idempotentConfig
	for _, opt := range opts {
		opt.applyIdempotent(&config)
	}
	return context.WithValue(ctx, steps.RingKey{}, config.Ring)
}
