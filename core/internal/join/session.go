package join

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/belay/belay/core/sqlstore/driver"
)

// ErrBroken means that code has asked of the effect's transaction something that only a pool
// can do. It is sqlstore.ErrJoin.
var ErrBroken = errors.New("sqlstore: the work cannot join the effect's transaction")

// Effect is the owner of a session's transaction.
type Effect interface {
	// Tx returns the transaction, and begins it if need be. It returns an error once the effect
	// has failed or ended.
	Tx(ctx context.Context) (driver.Tx, error)
	// Fail keeps the transaction from committing.
	Fail(cause error)
	// Settings returns what the store says about its transactions.
	Settings() Settings
	// Isolation returns the level of the transaction, which is not sql.LevelDefault.
	Isolation(ctx context.Context) (sql.IsolationLevel, error)
	// EndsTx reports whether the database has given the transaction up with this error.
	EndsTx(error) bool
}

// Settings describe the transactions of a store.
type Settings struct {
	// ErrorsAbort is true if a statement that fails spoils the transaction, as in PostgreSQL.
	ErrorsAbort bool
	// StatementSavepoints undoes each failed statement by itself, where ErrorsAbort.
	StatementSavepoints bool
	// MaxResultSize is how many bytes of one result are read into memory.
	MaxResultSize int64
}

// Session runs the statements that join one effect. It is safe for concurrent use.
type Session struct {
	effect Effect
	// root is the scope of the statements that are in no transaction of their own.
	root Scope

	// mu is held through each statement, and guards all below it and the scopes.
	mu    sync.Mutex
	ended error    // why no more statements run
	open  []*Scope // begun and not ended, oldest first
	savepoints
	callbacks  []callback
	registered int // how many callbacks there have been
	writes     int // how many statements may have written
	// raw is true once code has the transaction itself, and can write unseen at any time.
	raw bool
}

// callback is a function that waits for the commit.
type callback struct {
	scope  *Scope
	number int
	do     func(context.Context)
}

// Init makes s the session of effect.
func (s *Session) Init(effect Effect) {
	s.effect = effect
	s.root.session = s
}

// Root returns the scope of the effect's transaction itself.
func (s *Session) Root() *Scope { return &s.root }

// refuse fails the effect. The caller holds s.mu.
func (s *Session) refuse(format string, args ...any) error {
	return s.fail(fmt.Errorf("%w: %w", ErrBroken, fmt.Errorf(format, args...)))
}

func (s *Session) fail(cause error) error {
	if s.ended == nil {
		s.ended = fmt.Errorf("sqlstore: the effect has failed: %v", cause) //nolint:errorlint // A caller must not take it for its own statement's error, and retry.
		s.effect.Fail(cause)
	}
	return cause
}

// End waits for a statement that is running, and refuses later ones with the error after. It
// fails the effect if the transaction must not commit.
func (s *Session) End(after error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) > 0 {
		_ = s.refuse("a transaction that it began was neither committed nor rolled back") // The effect has been told.
	}
	s.ended = after
}

// Write runs a write that is given only a context, such as an outbox's. It belongs to the
// innermost transaction that the calling goroutine has begun inside sc.
func (sc *Scope) Write(ctx context.Context, do func(driver.Tx) error) error {
	s := sc.session
	s.mu.Lock()
	defer s.mu.Unlock()
	return sc.innermost().run(ctx, mayWrite, do)
}

// HandOut returns the transaction itself, for code that will run its statements past the session.
// That counts as a write, as in [Scope.Write].
func (sc *Scope) HandOut(ctx context.Context) (tx driver.Tx, err error) {
	s := sc.session
	s.mu.Lock()
	defer s.mu.Unlock()
	scope := sc.innermost()
	if scope.parent == nil {
		tx, err = s.effect.Tx(ctx)
	} else {
		tx, err = scope.enter(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.raw = true
	s.writes++
	s.noteChange(change{scope: scope})
	return tx, nil
}

// AfterCommit keeps do for [Session.Callbacks], unless the innermost transaction that the
// calling goroutine has begun inside sc is rolled back.
func (sc *Scope) AfterCommit(do func(context.Context)) error {
	s := sc.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := sc.usable(); err != nil {
		return err
	}
	s.callbacks = append(s.callbacks, callback{scope: sc.innermost(), number: s.registered, do: do})
	s.registered++
	return nil
}

// dropCallbacks forgets those of scope from the given number on.
func (s *Session) dropCallbacks(scope *Scope, from int) {
	s.callbacks = slices.DeleteFunc(s.callbacks, func(c callback) bool { return c.number >= from && c.scope.within(scope) })
}

// Callbacks removes and returns what was given to [Scope.AfterCommit], in order.
func (s *Session) Callbacks() []func(context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []func(context.Context)
	for _, c := range s.callbacks {
		list = append(list, c.do)
	}
	s.callbacks = nil
	return list
}

// Activity is what a session has done so far.
type Activity struct {
	// Writes counts the statements that may have written or locked something.
	Writes int
	// Nested is true while a transaction inside the effect's is open.
	Nested bool
	// Raw is true if there may be writes that Writes does not count.
	Raw bool
}

// Pause calls do while no statement runs. Once the effect has failed or ended, it returns an error.
func (s *Session) Pause(do func(Activity) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended != nil {
		return s.ended
	}
	return do(Activity{Writes: s.writes, Nested: len(s.open) > 0 || len(s.stack) > 0, Raw: s.raw})
}

func (sc *Scope) innermost() *Scope {
	if len(sc.session.open) == 0 {
		return sc
	}
	caller := goroutineID()
	for _, inner := range slices.Backward(sc.session.open) {
		if inner.goroutine == caller && inner.within(sc) {
			return inner
		}
	}
	return sc
}
