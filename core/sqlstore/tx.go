package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

var (
	// ErrNoTx means that a context is not that of an effect which a [Store] is
	// running, or that the store has another kind of pool.
	ErrNoTx = errors.New("sqlstore: the context has no transaction")

	// ErrTxEnded means that an effect called Commit or Rollback on its transaction.
	// Its writes may have been kept without its result, so the key stays held, and the
	// error is also [idempotent.ErrOutcomeUnknown].
	ErrTxEnded = errors.New("sqlstore: the effect ended its own transaction")
)

type holderKey struct{}

// Tx returns the transaction of the effect that ctx belongs to, and begins it on the
// first call. ctx can be a *gin.Context. If the transaction cannot begin, the error is
// [idempotent.ErrUnavailable].
//
// The store commits it together with the key if the effect succeeds, and otherwise
// rolls it back. The effect must do neither, not even with a deferred Rollback.
func Tx(ctx context.Context) (*sql.Tx, error) {
	tx, err := DriverTx(ctx)
	if err != nil {
		return nil, err
	}
	if tx, ok := tx.(*sqldb.SQLTx); ok {
		return tx.Tx, nil
	}
	return nil, ErrNoTx
}

// DriverTx is [Tx] for packages that implement [driver.Pool].
func DriverTx(ctx context.Context) (driver.Tx, error) {
	h := ctxval.Get[*holder](ctx, holderKey{})
	if h == nil {
		return nil, ErrNoTx
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var err error
	switch {
	case h.effectOver:
		return nil, ErrNoTx
	case h.tx == nil:
		err = h.begin(ctx)
	case h.store.db.SingleTx && !h.marked:
		err = h.mark(ctx)
	}
	if err != nil {
		return nil, sqldb.Unavailable(err)
	}
	return h.tx, nil
}

func (h *holder) begin(ctx context.Context) error {
	s := h.store
	if err := s.db.TakeTurn(ctx); err != nil {
		return err
	}
	err := s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) (err error) {
		h.tx, err = s.begin(ctx)
		return err
	})
	if err != nil {
		s.db.EndTurn(ctx)
	}
	return err
}

func (s *Store) begin(ctx context.Context) (driver.Tx, error) {
	tx, err := s.db.Pool.Begin(ctx, s.db.Isolation)
	if err == nil && s.db.Traits.SingleWriter {
		// Otherwise an effect that reads and then writes fails if anyone wrote between.
		if _, err = tx.Exec(ctx, s.db.Bind(s.queries.lock)); err != nil {
			_ = tx.Rollback(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// endEffect refuses further calls of Tx, and returns the transaction if there is one.
func (h *holder) endEffect() driver.Tx {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.effectOver = true
	return h.tx
}

// commit settles the record as o inside tx, and commits; only a success keeps the
// effect's writes. tx ends in any case. sent is whether COMMIT was tried.
func (h *holder) commit(ctx context.Context, tx driver.Tx, o outcome) (sent bool, err error) {
	s := h.store
	defer s.db.EndTurn(ctx)
	ctx, cancel := context.WithTimeout(ctx, s.db.Timeout)
	defer cancel()
	defer func() {
		if err != nil {
			_ = tx.Rollback(ctx) // If this fails, so has the connection.
		}
	}()

	if h.marked && o.state != Success {
		if err := h.undo(ctx); err != nil {
			return false, err
		}
	}
	switch written, err := h.write(ctx, tx, o); {
	case err != nil:
		return false, err
	case !written:
		return false, idempotent.ErrLeaseLost
	}
	if s.db.Traits.SingleWriter {
		// Outside WAL mode a reader makes COMMIT busy. The statement can be repeated,
		// where the method cannot, so the method gets an empty transaction.
		err := sqldb.RetryConflicts(ctx, func() error {
			_, err := tx.Exec(ctx, "COMMIT; BEGIN")
			return err
		})
		if err != nil {
			return true, err
		}
	}
	return true, tx.Commit(ctx)
}

func (h *holder) rollback(ctx context.Context, tx driver.Tx) error {
	defer h.store.db.EndTurn(ctx)
	ctx, cancel := context.WithTimeout(ctx, h.store.db.Timeout)
	defer cancel()
	return tx.Rollback(ctx)
}
