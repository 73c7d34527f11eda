package dialect

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Mark tells whether a transaction is still the one that the store began.
//
// A driver's transaction is only a connection on which BEGIN was once sent. The server can
// roll it back, as after a deadlock, and a statement can commit it, as MySQL's DDL does, while
// the driver goes on as before. So the store leaves a mark that lasts exactly as long as the
// transaction, and looks for it before it commits or rolls back. The mark also lets another
// instance find the transaction's session, and end it.
//
// A Mark returns SQL that is already bound. It belongs to one transaction.
type Mark interface {
	// Set returns the statements that follow BEGIN.
	Set() []driver.Statement
	// ClaimArgs returns the last arguments of a claim that is made inside the transaction.
	// lock is a hash of the key.
	ClaimArgs(lock int64) []any

	// Checkpoint returns a statement to run before the effect's first, so that Undo can
	// return to it. It is empty if Undo needs none.
	Checkpoint() string
	// Undo returns the step that discards the effect's writes but keeps its key locked. If
	// there was no checkpoint, the key's row is discarded too, and must be claimed again.
	Undo(lock int64) Step

	// Check returns a step that fails if a write might now commit by itself, and that leaves the
	// mark as it is. It has no Query where such a write would fail anyway.
	Check() Step
	// BeforeCommit returns the steps that go just before COMMIT: they check the mark, and run the
	// fence if it has a Query. place is that of the transaction. used is false if the transaction
	// is known to hold no statement of the effect's.
	BeforeCommit(place Place, fence Fence, used bool) []Step
	// Inspect looks for the mark just before ROLLBACK.
	Inspect(ctx context.Context, tx driver.Executor) TxState
	// Witness returns a query that has a row, on another connection, if the transaction was
	// committed behind the store's back. It is empty if the mark leaves no such row.
	Witness() driver.Statement
	// Clear restores the session once the transaction has ended.
	Clear(ctx context.Context, conn driver.Executor) error
}

// Marking describes a transaction to [Dialect.NewMark].
type Marking struct {
	Binder *Binder
	Place  Place
	// Token names the transaction, and its row in belay_leases. It is not negative.
	Token int64
	// Lease is how long the transaction may stay open unless that row extends it. Zero
	// means that no other instance may end it.
	Lease time.Duration
	// Claims means that the transaction's first statement claims a key.
	Claims bool
	// OwnConn means that the store keeps the connection after the transaction has ended, so
	// the mark may change the session.
	OwnConn bool
	// Pipelined means that COMMIT is sent together with the steps before it, so a step can
	// stop the commit only by failing on the server.
	Pipelined bool
	// DriverConn is the connection of a database/sql driver, or nil.
	DriverConn any
}

// Fence is an UPDATE that must change exactly Rows rows for its transaction to commit.
type Fence struct {
	driver.Statement
	Rows int64
}

// Step is a statement, and the meaning of its result.
type Step struct {
	driver.Statement
	// Interpret returns nil if the transaction can go on.
	Interpret func(affected int64, err error) error
}

// The errors of [Step].Interpret, besides the statement's own.
var (
	// ErrEnded means that statements of the effect may have been committed.
	ErrEnded = errors.New("sqlstore: the effect ended its own transaction")
	// ErrUnmarked means that the transaction is not the one that was marked. If it was not
	// committed, it was rolled back.
	ErrUnmarked = errors.New("it was rolled back while the effect ran, as after a deadlock or an interrupted write")
	// ErrFenced means that the fence did not match.
	ErrFenced = errors.New("sqlstore: the key has passed to another holder")
)

// TxState is what [Mark.Inspect] found.
type TxState int

const (
	// Unknown means that only a witness can tell.
	Unknown TxState = iota
	// Unreachable is Unknown because the session did not answer at all.
	Unreachable
	// Uncommitted means that none of the effect's statements has been committed.
	Uncommitted
	// Ended means that some may have been.
	Ended
)

// step returns the fence as a plain UPDATE.
func (f Fence) step() Step {
	return Step{f.Statement, func(affected int64, err error) error {
		if err == nil && affected != f.Rows {
			return ErrFenced
		}
		return err
	}}
}

func plain(query string) driver.Statement { return driver.Statement{Query: query} }

// savepointUndo is the part of a [Mark] for a database in which savepoints are cheap.
type savepointUndo struct{}

func (savepointUndo) ClaimArgs(int64) []any { return nil }

func (savepointUndo) Checkpoint() string { return "SAVEPOINT belay_effect" }

func (savepointUndo) Undo(int64) Step {
	return Step{plain("ROLLBACK TO SAVEPOINT belay_effect"), func(_ int64, err error) error { return err }}
}

// savepointMark is the mark that needs nothing of the session: a savepoint, which goes when
// its transaction does. It cannot tell a commit from a rollback, so it takes both for a commit.
type savepointMark struct {
	savepointUndo
	released bool
}

const (
	setSavepoint      = "SAVEPOINT belay_mark"
	releaseSavepoint  = "RELEASE SAVEPOINT belay_mark"
	releaseCheckpoint = "RELEASE SAVEPOINT belay_effect"
)

func (m *savepointMark) Set() []driver.Statement { return []driver.Statement{plain(setSavepoint)} }

func (m *savepointMark) Check() Step { return Step{} }

func (m *savepointMark) BeforeCommit(_ Place, fence Fence, _ bool) []Step {
	steps := []Step{{plain(releaseSavepoint), func(_ int64, err error) error {
		m.released = err == nil
		if err != nil && !sqlerr.Is(err, sqlerr.Retryable) {
			return ErrUnmarked
		}
		return err
	}}}
	if fence.Query != "" {
		steps = append(steps, fence.step())
	}
	return steps
}

func (m *savepointMark) Inspect(ctx context.Context, tx driver.Executor) TxState {
	if m.released {
		return Uncommitted
	}
	_, err := tx.Exec(ctx, releaseSavepoint)
	switch {
	case err == nil:
		return Uncommitted
	case sqlerr.Is(err, sqlerr.Retryable): // One of the effect's statements is still open.
		return Unknown
	}
	if _, err := tx.Exec(ctx, "SELECT 1"); err != nil {
		return Unreachable
	}
	return Ended
}

func (m *savepointMark) Witness() driver.Statement { return driver.Statement{} }

func (m *savepointMark) Clear(context.Context, driver.Executor) error { return nil }
