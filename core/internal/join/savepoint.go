package join

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/belay/belay/core/sqlstore/driver"
)

// savepoints mirrors the database's stack of savepoints.
//
// Goroutines begin and end their transactions in any order, but the database can only release
// a savepoint with all that are above it, and can only roll back all that has happened since
// one. So a savepoint that is done with stays on the stack until it is at the top, and a log
// of changes tells whose work a rollback would undo.
type savepoints struct {
	stack   []*savepoint
	changes []change // since the lowest savepoint
	count   int      // how many there have been
}

type savepoint struct {
	scope *Scope
	// name is the database's, and alias is the code's, if it set the savepoint in SQL.
	name, alias string
	// changes and callbacks are how many of each there were when it was set.
	changes, callbacks int
	done               bool
}

// change is a statement that may have written, or that failed.
type change struct {
	scope  *Scope
	failed bool
	// goroutine is set if scope is shared by all goroutines, and has savepoints of its own.
	goroutine string
}

func (s *Session) noteChange(c change) {
	if len(s.stack) == 0 {
		return
	}
	if c.scope.parent == nil {
		c.goroutine = goroutineID()
	}
	top := s.stack[len(s.stack)-1]
	repeated := len(s.changes) > top.changes && s.changes[len(s.changes)-1] == c
	if !repeated {
		s.changes = append(s.changes, c)
	}
}

// control runs a statement about a savepoint. If it fails, the stack is no longer known, so the
// effect fails. It is quick, and must not be lost because the caller's context has ended.
func (s *Session) control(ctx context.Context, tx driver.Tx, statement string) error {
	if _, err := tx.Exec(context.WithoutCancel(ctx), statement); err != nil {
		return s.fail(fmt.Errorf("sqlstore: %s: %w", statement, err))
	}
	return nil
}

func (s *Session) push(ctx context.Context, tx driver.Tx, scope *Scope, alias string) (*savepoint, error) {
	s.count++
	point := &savepoint{
		scope: scope, name: "belay_join_" + strconv.Itoa(s.count), alias: alias,
		changes: len(s.changes), callbacks: s.registered,
	}
	if err := s.control(ctx, tx, "SAVEPOINT "+point.name); err != nil {
		return nil, err
	}
	s.stack = append(s.stack, point)
	return point, nil
}

func (s *Session) find(scope *Scope, alias string) *savepoint {
	for _, point := range slices.Backward(s.stack) {
		if point.scope == scope && point.alias == alias && !point.done {
			return point
		}
	}
	return nil
}

// finishAbove marks as done the savepoints that point's scope has set since point.
func (s *Session) finishAbove(point *savepoint) {
	for _, later := range s.stack[slices.Index(s.stack, point)+1:] {
		inside := later.scope == point.scope || later.scope.ended && later.scope.within(point.scope)
		later.done = later.done || inside
	}
}

// release marks point as done, and releases all that are done at the top of the stack.
func (s *Session) release(ctx context.Context, point *savepoint) error {
	if point == nil {
		return nil
	}
	point.done = true
	s.finishAbove(point)
	keep := len(s.stack)
	for keep > 0 && s.stack[keep-1].done {
		keep--
	}
	if keep == len(s.stack) {
		return nil
	}
	lowest := s.stack[keep]
	s.stack = s.stack[:keep]
	if keep == 0 {
		s.changes = s.changes[:0]
	}
	tx, err := s.effect.Tx(context.WithoutCancel(ctx))
	if err != nil {
		return s.fail(err)
	}
	return s.control(ctx, tx, "RELEASE SAVEPOINT "+lowest.name)
}

// rollBackTo undoes what point's scope has done since point, and leaves point set.
func (s *Session) rollBackTo(ctx context.Context, point *savepoint) error {
	if point == nil {
		return nil
	}
	s.finishAbove(point)
	ownWrite, ownFailure, foreignWrite := s.changesSince(point)
	mustUndo := ownWrite || ownFailure && (s.effect.Settings().ErrorsAbort || !foreignWrite)
	if !mustUndo {
		return nil
	}
	if foreignWrite {
		return s.refuse("a rollback would also undo a write from outside its transaction, such as another goroutine's")
	}
	tx, err := s.effect.Tx(context.WithoutCancel(ctx))
	if err != nil {
		return s.fail(err)
	}
	if err := s.control(ctx, tx, "ROLLBACK TO SAVEPOINT "+point.name); err != nil {
		return err
	}
	s.changes = s.changes[:point.changes]

	// The database has dropped the later savepoints. Those that are still needed have no write
	// behind them, so they can be set again here.
	above := slices.Index(s.stack, point) + 1
	later := slices.Clone(s.stack[above:])
	s.stack = s.stack[:above]
	for _, other := range later {
		if other.done {
			continue
		}
		other.changes = point.changes
		s.stack = append(s.stack, other)
		if err := s.control(ctx, tx, "SAVEPOINT "+other.name); err != nil {
			return err
		}
	}
	return nil
}

// changesSince sorts what has happened since point by whether its scope did it. The root scope
// is every goroutine's, so for a savepoint of the root only the caller's changes are its own.
func (s *Session) changesSince(point *savepoint) (ownWrite, ownFailure, foreignWrite bool) {
	caller := ""
	if point.scope.parent == nil {
		caller = goroutineID()
	}
	for _, c := range s.changes[point.changes:] {
		own := c.scope.within(point.scope)
		if point.scope.parent == nil {
			own = c.goroutine == caller || c.scope.goroutine == caller
		}
		ownWrite = ownWrite || own && !c.failed
		ownFailure = ownFailure || own && c.failed
		foreignWrite = foreignWrite || !own && !c.failed
	}
	return ownWrite, ownFailure, foreignWrite
}
