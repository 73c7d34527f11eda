package once

import (
	"context"
	"fmt"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/steps"
)

// txNote is the field of the access record that says whether the handler used its transaction.
const txNote = "idempotency_tx"

// errTxUnused holds the key, because whatever the handler did has committed by itself, and a
// retry would do it again.
var errTxUnused = fmt.Errorf("%w: the handler succeeded without its transaction, which web.WithRequiredTx forbids; "+
	"run its statements through sqlstore.Join or sqlstore.Tx, with the request's context", idempotent.ErrOutcomeUnknown)

// noteTxUse reports whether the handler used its transaction. On a store that has none, it notes
// nothing.
func (c *Call) noteTxUse(ctx context.Context) bool {
	tx := ctxval.Get[interface{ Used() bool }](ctx, steps.TxKey{})
	switch {
	case tx == nil:
		return false
	case tx.Used():
		c.Scope.Note(txNote, "used")
		return true
	}
	c.Scope.Note(txNote, "unused")
	return false
}

// Transactor runs a function in a transaction, which commits if the function returns nil.
type Transactor interface {
	InTx(ctx context.Context, do func(context.Context) error) error
}

// serveKeyless runs the handler as it would under a key, with its response held back until
// the commit, but stores nothing.
func (c *Call) serveKeyless() Served {
	c.keyless = true
	ctx, cancel := c.withTimeLimit()
	defer cancel()

	defer c.finish()
	err := c.guard.KeylessTx.InTx(ctx, func(ctx context.Context) error {
		_, err := c.effect(ctx)
		return err
	})
	if !c.ran {
		return c.refuse(err)
	}
	return c.answer(err)
}
