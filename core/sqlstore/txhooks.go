package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"runtime/debug"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/join"
	"github.com/belay/belay/core/internal/safelog"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// txHooks is the [join.Effect] of an effect's transaction. Every use of the transaction goes through
// its session, which orders statements and keeps savepoints and AfterCommit functions. The session's
// lock is taken before the transaction's.
type txHooks struct {
	effect  *effectTx
	session join.Session
	// used is true once the effect, or one of its steps, has been given a transaction.
	used atomic.Bool
	// firstStatement, unless it is empty, is still to be run as the transaction begins.
	firstStatement string
}

var _ join.Effect = (*txHooks)(nil)

func (h *txHooks) init(e *effectTx) {
	h.effect = e
	h.session.Init(h)
}

func (h *txHooks) Tx(ctx context.Context) (driver.Tx, error) {
	tx, err := h.effect.get(ctxval.Request(ctx))
	if err != nil {
		return nil, err
	}
	h.used.Store(true)
	if h.firstStatement != "" {
		if _, err := tx.Exec(ctx, h.firstStatement); err != nil {
			return nil, sqldb.Unavailable(err)
		}
		h.firstStatement = ""
	}
	return tx, nil
}

func (h *txHooks) Fail(cause error) { h.effect.fail(cause) }

const defaultMaxResultSize = 64 << 20

func (h *txHooks) Settings() join.Settings {
	db := h.effect.store.db
	return join.Settings{
		ErrorsAbort:         db.Traits.ErrorsAbort,
		StatementSavepoints: db.StatementSavepoints,
		MaxResultSize:       cmp.Or(db.MaxResultSize, defaultMaxResultSize),
	}
}

// Isolation asks the database unless the store chose the level, since a server's default is a setting.
func (h *txHooks) Isolation(ctx context.Context) (sql.IsolationLevel, error) {
	db := h.effect.store.db
	if db.Isolation != sql.LevelDefault {
		return db.Isolation, nil
	}
	tx, err := h.Tx(ctx)
	if err != nil {
		return 0, err
	}
	var name string
	err = tx.Query(ctx, func(r driver.Row) error { return r.Scan(new(string), &name) }, db.SQL.Isolation)
	for _, level := range []sql.IsolationLevel{sql.LevelSerializable, sql.LevelRepeatableRead, sql.LevelReadCommitted} {
		if strings.EqualFold(strings.ReplaceAll(name, "-", " "), level.String()) {
			return level, err
		}
	}
	return sql.LevelReadUncommitted, err
}

func (h *txHooks) EndsTx(err error) bool {
	return sqlerr.Is(h.effect.store.db.Classified(err), sqlerr.Deadlock)
}

// afterCommit is called once the commit is certain, and its connection has been given back.
func (h *txHooks) afterCommit(ctx context.Context) {
	for _, do := range h.session.Callbacks() {
		callAfterCommit(Outside(context.WithoutCancel(ctx)), do)
	}
}

// callAfterCommit contains a panic, which would otherwise make a success look like a failure.
func callAfterCommit(ctx context.Context, do func(context.Context)) {
	defer func() {
		if value := recover(); value != nil {
			safelog.Logger(nil).ErrorContext(ctx, "sqlstore: a function given to AfterCommit panicked",
				"panic", fmt.Sprint(value), "stack", string(debug.Stack()))
		}
	}()
	do(ctx)
}

// Used reports whether the effect has used a transaction. The Idempotent middleware asks.
func (e *effectTx) Used() bool { return e.hooks.used.Load() }

// ofStore returns the innermost transaction of s, from e outwards, or nil. e can be nil.
func (e *effectTx) ofStore(s *Store) *effectTx {
	for e != nil && e.store != s {
		e = e.outer
	}
	return e
}

// open returns the transaction if it has begun and the effect is still running.
func (e *effectTx) open() *sqldb.Tx {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.over {
		return nil
	}
	return e.tx
}

// scopeKey is the context key of the savepoint that [Store.InTx] has set in a transaction.
type scopeKey struct{ in *effectTx }

// scope returns the part of the transaction in which the statements of ctx run.
func (e *effectTx) scope(ctx context.Context) *join.Scope {
	if nested := ctxval.Get[*join.Scope](ctx, scopeKey{e}); nested != nil {
		return nested
	}
	return e.hooks.session.Root()
}

// writeInTx calls write with the transaction of ctx's effect, while no other statement runs in it.
func writeInTx(ctx context.Context, write func(driver.Tx) error) error {
	e := effectTxOf(ctx)
	if e == nil {
		return ErrNoTx
	}
	return e.scope(ctx).Write(ctx, write)
}
