package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/steps"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/sqlstore/driver"
)

var (
	// ErrNoTx means that a context is not that of an effect which a [Store] is
	// running, or that the store has another kind of pool.
	ErrNoTx = errors.New("sqlstore: the context has no transaction")

	// ErrTxEnded means that an effect ended its transaction: it called Commit or Rollback, or
	// ran a statement that commits, as CREATE TABLE does on MySQL. Its writes may have been
	// kept without its result, so the key stays held, and the error is also
	// [idempotent.ErrOutcomeUnknown].
	ErrTxEnded = dialect.ErrEnded
)

// Tx returns the transaction of the effect that ctx belongs to, and begins it on the
// first call. ctx can be a *gin.Context. If the transaction cannot begin, or so many are
// waiting that it could not end before ctx does, the error is [idempotent.ErrUnavailable].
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

// DriverTx is [Tx] on a [driver.Pool]. It is only for the authors of adapters.
func DriverTx(ctx context.Context) (driver.Tx, error) {
	ctx = ctxval.Request(ctx)
	e := effectTxOf(ctx)
	if e == nil {
		return nil, ErrNoTx
	}
	return e.scope(ctx).HandOut(ctx)
}

// effectTx is the transaction of one run of an effect. It begins when it is first asked for.
type effectTx struct {
	store *Store
	// outer is the one that the context had before, of any store, or nil.
	outer   *effectTx
	hooks   txHooks
	options sqldb.TxOptions
	wanted  atomic.Bool // The effect has asked for the transaction.

	mu      sync.Mutex
	tx      *sqldb.Tx // nil until it begins
	over    bool      // The effect has returned.
	failure error     // why the effect must not commit
	// reason is what the store did to the effect, for the caller of an effect that failed.
	reason error
}

// newEffectTx returns the transaction for an effect that will run under ctx.
func (s *Store) newEffectTx(ctx context.Context, token int64) *effectTx {
	options := sqldb.TxOptions{Token: token, Background: ctx, TimeLimit: timelimit.Of(ctx)}
	e := &effectTx{store: s, outer: effectTxOf(ctx), options: options}
	e.hooks.init(e)
	return e
}

func effectTxOf(ctx context.Context) *effectTx { return ctxval.Get[*effectTx](ctx, steps.TxKey{}) }

// attach returns the context for the effect.
func (e *effectTx) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, steps.TxKey{}, e)
}

// get returns the transaction for the effect's statements.
func (e *effectTx) get(ctx context.Context) (driver.Tx, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.over {
		return nil, ErrNoTx
	}
	e.wanted.Store(true)
	if e.tx == nil {
		tx, err := e.store.db.Begin(ctx, e.options)
		if err != nil {
			err = sqldb.Unavailable(err)
			if _, overloaded := errors.AsType[*sqldb.OverloadError](err); overloaded {
				e.reason = err
			}
			return nil, err
		}
		e.tx, e.reason = tx, nil
	}
	tx, err := e.tx.HandOut(ctx)
	if err != nil && !errors.Is(err, timelimit.ErrExceeded) {
		return nil, sqldb.Unavailable(err)
	}
	return tx, err
}

// bindIn is [sqldb.DB.Bind] for a statement that runs in the transaction of ctx's effect, which
// has begun. That effect may have changed the search path.
func (s *Store) bindIn(ctx context.Context, query string) string {
	if e := effectTxOf(ctx); e != nil && e.store.db.Names == s.db.Names {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.tx != nil {
			return e.tx.Bind(query)
		}
	}
	return s.db.Bind(query)
}

// fail keeps the effect from committing, whatever it returns. The first cause is kept.
func (e *effectTx) fail(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure == nil {
		e.failure = cause
	}
}

// end refuses further calls of get, and returns the transaction if it has begun.
func (e *effectTx) end() *sqldb.Tx {
	e.hooks.session.End(ErrNoTx)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.over = true
	return e.tx
}

// refusal returns why an effect that has succeeded must not commit, or nil.
func (e *effectTx) refusal() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", sqldb.ErrRefused, e.failure)
}

// noteEnding keeps the error with which the transaction ended, if it explains the effect's own.
func (e *effectTx) noteEnding(err error) {
	if errors.Is(err, timelimit.ErrExceeded) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.reason = timelimit.ErrExceeded
	}
}

// explain adds to a failed effect's error what the store did to cause it. A handler may have
// answered 500 when its transaction was refused, where its client should get 503.
func (e *effectTx) explain(err error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	err = e.store.db.Classified(err)
	looksInDoubt := errors.Is(err, idempotent.ErrOutcomeUnknown) && errors.Is(e.reason, idempotent.ErrUnavailable)
	if err == nil || e.reason == nil || errors.Is(err, e.reason) || looksInDoubt {
		return err
	}
	return fmt.Errorf("%w: %w", e.reason, err)
}

// runTx calls do with a transaction that has no key, and commits it unless do fails or panics.
// last, unless it is nil, runs just before the commit, or by itself if do never began the
// transaction. Its statements go through [Store.bindIn] with the context that it is given.
func (s *Store) runTx(ctx context.Context, do func(context.Context) error, last func(context.Context, driver.Executor) error) error {
	s.db.Callers.Add(1)
	defer s.db.Callers.Add(-1)
	e := s.newEffectTx(ctx, sqldb.NewToken())
	detached := context.WithoutCancel(ctx)
	returned := false
	defer func() {
		if !returned {
			_ = e.rollBack(detached) // The panic is the news.
		}
	}()
	err := do(e.attach(ctx))
	returned = true

	tx := e.end()
	if err == nil {
		err = e.refusal()
	}
	if err == nil && last != nil {
		err = e.runLast(e.attach(detached), tx, last)
	}
	if err != nil {
		if errors.Is(e.rollBack(detached), ErrTxEnded) {
			err = fmt.Errorf("%w: %w", errEndedAndUnknown, err)
		}
		return e.explain(err)
	}
	if tx != nil {
		if err := tx.Commit(detached, dialect.Fence{}); err != nil {
			return commitError(err)
		}
	}
	e.hooks.afterCommit(ctx)
	return nil
}

func (e *effectTx) runLast(ctx context.Context, tx *sqldb.Tx, last func(context.Context, driver.Executor) error) error {
	db := e.store.db
	if tx == nil {
		return db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error { return last(ctx, db.Urgent()) })
	}
	return tx.Last(ctx, func(ctx context.Context) error { return last(ctx, tx) })
}

// rollBack ends the effect, and is [sqldb.Tx.Rollback] if its transaction has begun.
func (e *effectTx) rollBack(ctx context.Context) error {
	tx := e.end()
	if tx == nil {
		return nil
	}
	err := tx.Rollback(ctx)
	e.noteEnding(err)
	return err
}

var errEndedAndUnknown = fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, ErrTxEnded)

// commitError puts an error of [sqldb.Tx.Commit] in the terms of [idempotent.Store].
func commitError(err error) error {
	switch {
	case errors.Is(err, ErrTxEnded):
		return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, err)
	case errors.Is(err, sqldb.ErrInDoubt):
		return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, sqldb.Unavailable(err))
	case errors.Is(err, dialect.ErrFenced):
		return idempotent.ErrLeaseLost
	case errors.Is(err, sqldb.ErrUnchecked):
		return sqldb.Unavailable(err)
	case errors.Is(err, sqldb.ErrRefused), errors.Is(err, timelimit.ErrExceeded):
		return err
	}
	return sqldb.Unavailable(err)
}
