package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/join"
	"github.com/belay/belay/core/internal/safelog"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/steps"
	"github.com/belay/belay/core/sqlstore/driver"
)

// ErrJoin means that code asked of a handle from [Join] something that a pool could have done, but
// the effect's one transaction cannot. The effect then fails, whatever it returns, and nothing of it
// is committed.
var ErrJoin = join.ErrBroken

// Join returns a handle to give to repositories and ORMs in place of the store's pool. A statement
// whose context belongs to one of the store's effects, or to its [Store.InTx], runs in that
// transaction, and BeginTx there sets a savepoint. Any other statement runs on the pool. So code that
// passes its context on takes effect exactly once, without a change.
//
// A call that takes no context, such as Exec or Begin, always runs on the pool. A context whose effect
// has ended gives [ErrNoTx].
//
// Inside an effect, statements run one at a time, and each result is read into memory at once, up to
// [WithMaxResultSize]. The handle is safe for goroutines that share the effect's context. See [ErrJoin]
// and [WithStatementSavepoints] for what differs from a pool.
//
// The handle has no connections of its own: set limits, read Stats and call Close on the real pool.
// Join panics if the store is not from [New] or [Open].
func Join(s *Store) *sql.DB {
	pool, ok := DriverPool(s).(*sqldb.Pool)
	if !ok {
		panic("sqlstore: Join: the store has no *sql.DB; for a store from pgxstore, use pgxstore.Join")
	}
	db := sql.OpenDB(&join.Connector{
		DB:     pool.DB,
		Locate: s.locate,
		Unwrap: func(tx driver.Tx) *sql.Tx { return tx.(*sqldb.SQLTx).Tx },
	})
	const idleHandles = 256 // Each is a few words, and holds no connection.
	db.SetMaxIdleConns(idleHandles)
	return db
}

// DriverPool returns the store's pool. It is only for the authors of adapters that implement [driver.Pool].
func DriverPool(s *Store) driver.Pool {
	if s == nil {
		panic("sqlstore: the store is nil")
	}
	return s.db.Pool
}

// DriverJoin returns the transaction that statements with ctx are to join, or nil if they are to run
// on the pool. outside reports whether that is because of [Outside]. It is only for the authors of
// adapters, who build a [Join] of their own with it.
func DriverJoin(ctx context.Context, s *Store) (joined driver.Joined, outside bool) {
	place := s.locate(ctx)
	if place.Scope == nil {
		return nil, place.Outside
	}
	return place.Scope, false
}

// Outside returns a context that has no transaction, for work that must not be rolled back with the
// effect, such as an audit row. Its statements through [Join] run on the pool, and [Tx] gives
// [ErrNoTx]. It keeps all else of ctx, including its deadline.
//
// Such a statement does not see the effect's writes, and must not touch a row that the effect has
// locked. SQLite has one writer, so there a write is refused once the effect's transaction has begun.
func Outside(ctx context.Context) context.Context {
	ctx = ctxval.Request(ctx)
	e := effectTxOf(ctx)
	if _, already := ctx.Value(steps.TxKey{}).(leftTx); already {
		return ctx
	}
	return context.WithValue(ctx, steps.TxKey{}, leftTx{e})
}

// leftTx takes the place of the transaction in a context from [Outside].
type leftTx struct{ left *effectTx }

var errOneWriter = errors.New("sqlstore: SQLite has one writer, which is the effect's transaction, so a write outside it could only wait; " +
	"write before the effect's first statement, or after it has ended")

// locate says where the statements of a context go.
func (s *Store) locate(ctx context.Context) join.Place {
	switch found := ctxval.Get[any](ctx, steps.TxKey{}).(type) {
	case *effectTx:
		if e := found.ofStore(s); e != nil {
			return join.Place{Scope: e.scope(ctx)}
		}
		s.warnOfSecondStore(ctx, found.store)
	case leftTx:
		place := join.Place{Outside: true}
		e := found.left.ofStore(s)
		effectIsTheWriter := s.db.Traits.SingleWriter && e != nil && e.open() != nil
		if effectIsTheWriter {
			place.Locked = errOneWriter
		}
		return place
	}
	return join.Place{}
}

// warnOfSecondStore warns, once, of a statement that misses an effect's transaction only because the effect's
// store is not the one that was joined. Another pool may be another database, where that is as it should be.
func (s *Store) warnOfSecondStore(ctx context.Context, other *Store) {
	mine, isSQL := s.db.Pool.(*sqldb.Pool)
	theirs, otherIsSQL := other.db.Pool.(*sqldb.Pool)
	if isSQL && otherIsSQL && mine.DB == theirs.DB && !s.warnedOfSecondStore.Swap(true) {
		safelog.Logger(nil).WarnContext(ctx, "sqlstore: a joined statement runs outside its effect's transaction, "+
			"because the effect belongs to another store on the same pool; make one store, and join that")
	}
}

// InTx calls do with a transaction such as an effect has, for work that has no key. [Tx], [Join],
// [Outbox.Enqueue] and [AfterCommit] work with do's context. The transaction begins when it is first
// used. It commits if do returns nil, and is rolled back if do fails or panics.
//
// If InTx cannot tell whether the commit took place, its error is [idempotent.ErrOutcomeUnknown].
//
// Inside one of the store's effects, or another InTx, the transaction is a savepoint in the outer one.
func (s *Store) InTx(ctx context.Context, do func(context.Context) error) error {
	ctx = ctxval.Request(ctx)
	e := effectTxOf(ctx).ofStore(s)
	if e == nil {
		return s.runTx(ctx, do, nil)
	}
	return e.scope(ctx).Nest(ctx, func(scope *join.Scope) error {
		return do(context.WithValue(e.attach(ctx), scopeKey{e}, scope))
	})
}

// AfterCommit has do called once the transaction that ctx belongs to has certainly committed: before
// [Store.Do] or [Store.InTx] returns, and in the order of the calls. do's context has ctx's effect's
// values, but no transaction and no deadline. If do panics, that is logged.
//
// do is not called if the transaction fails or its commit is in doubt, nor if it was added inside a
// nested transaction that is rolled back. A crash just after the commit loses it, so use an [Outbox]
// for work that must happen. With no transaction to wait for, AfterCommit returns [ErrNoTx].
func AfterCommit(ctx context.Context, do func(context.Context)) error {
	e := effectTxOf(ctx)
	switch {
	case do == nil:
		return errors.New("sqlstore: AfterCommit: the function is nil")
	case e == nil:
		return ErrNoTx
	}
	return e.scope(ctx).AfterCommit(do)
}

// WithStatementSavepoints lets an effect go on after one of its statements through [Join] has failed, as
// code that was written for a pool may expect. PostgreSQL otherwise refuses all later statements until
// a rollback. Each statement then costs two more round trips. Other databases do not need it.
func WithStatementSavepoints() Option {
	return func(c *config) { c.StatementSavepoints = true }
}

// WithMaxResultSize limits how many bytes of one result [Join] reads into memory inside an effect. The
// default is 64 MiB. A larger result is an error.
func WithMaxResultSize(bytes int64) Option {
	return func(c *config) {
		if bytes < 1 {
			c.refuse("WithMaxResultSize: %d is not positive", bytes)
		}
		c.MaxResultSize = bytes
	}
}
