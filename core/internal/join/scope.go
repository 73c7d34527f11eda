package join

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay/core/sqlstore/driver"
)

// Scope is the effect's transaction, or one that code has begun inside it.
type Scope struct {
	session   *Session
	parent    *Scope // nil for the root
	goroutine string // the one that began it
	readOnly  bool
	// savepoint is nil until the first statement. The later it is set, the less work of other
	// goroutines lies behind it.
	savepoint *savepoint
	ended     bool
}

var _ driver.Joined = (*Scope)(nil)

// within reports whether rolling other back is meant to undo what sc has done.
func (sc *Scope) within(other *Scope) bool {
	for ; sc != nil; sc = sc.parent {
		if sc == other {
			return true
		}
	}
	return false
}

// usable returns an error if sc can take no more. The caller holds the session's lock.
func (sc *Scope) usable() error {
	if sc.session.ended != nil {
		return sc.session.ended
	}
	if sc.ended {
		return sql.ErrTxDone
	}
	return nil
}

// Root implements [driver.Joined].
func (sc *Scope) Root() driver.Joined { return &sc.session.root }

// MaxResultSize implements [driver.Joined].
func (sc *Scope) MaxResultSize() int64 { return sc.session.effect.Settings().MaxResultSize }

// Exclusive implements [driver.Joined].
func (sc *Scope) Exclusive(do func() error) error {
	sc.session.mu.Lock()
	defer sc.session.mu.Unlock()
	if sc.session.ended != nil {
		return sc.session.ended
	}
	return do()
}

// Refuse implements [driver.Joined].
func (sc *Scope) Refuse(reason string) error {
	sc.session.mu.Lock()
	defer sc.session.mu.Unlock()
	return sc.session.refuse("%s", reason)
}

// Run implements [driver.Joined].
func (sc *Scope) Run(ctx context.Context, query string, do func(driver.Tx) error) error {
	k, name := classify(query)
	s := sc.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := sc.usable(); err != nil {
		return err
	}
	switch k {
	case setsSavepoint, releasesSavepoint, rollsBackToSavepoint:
		return sc.runSavepointText(ctx, k, name)
	case controlsTx:
		return s.refuse("the statement %.32q would begin or end a transaction; call BeginTx instead", query)
	case writes:
		if sc.readOnly {
			return errors.New("sqlstore: a read-only transaction cannot write")
		}
	}
	return sc.run(ctx, k, do)
}

// run runs an ordinary statement. The caller holds the session's lock.
func (sc *Scope) run(ctx context.Context, k kind, do func(driver.Tx) error) error {
	s := sc.session
	tx, err := sc.enter(ctx)
	if err != nil {
		return err
	}
	settings := s.effect.Settings()
	isolated := settings.ErrorsAbort && settings.StatementSavepoints
	if isolated {
		if err := s.control(ctx, tx, "SAVEPOINT belay_statement"); err != nil {
			return err
		}
	}
	if k != reads {
		s.writes++
	}

	err = do(tx)
	if err == nil {
		if k != reads {
			s.noteChange(change{scope: sc})
		}
		if isolated {
			return s.control(ctx, tx, "RELEASE SAVEPOINT belay_statement")
		}
		return nil
	}

	// To cancel a statement, a driver closes its connection or interrupts its transaction.
	txIsLost := ctx.Err() != nil || errors.Is(err, sqldriver.ErrBadConn) || errors.Is(err, sql.ErrTxDone) || s.effect.EndsTx(err)
	switch {
	case txIsLost:
		return s.fail(err)
	case errors.Is(err, driver.ErrResultTooLarge) && k != reads:
		return s.refuse("the statement has run, but: %w", err)
	case isolated:
		_ = s.control(ctx, tx, "ROLLBACK TO SAVEPOINT belay_statement; RELEASE SAVEPOINT belay_statement") // It fails the effect.
	default:
		s.noteChange(change{scope: sc, failed: true})
	}
	return err
}

// enter returns the transaction, once the savepoints of sc and its parents are set.
func (sc *Scope) enter(ctx context.Context) (driver.Tx, error) {
	if err := sc.usable(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if sc.parent == nil {
		return sc.session.effect.Tx(ctx)
	}
	tx, err := sc.parent.enter(ctx)
	if err == nil && sc.savepoint == nil {
		sc.savepoint, err = sc.session.push(ctx, tx, sc, "")
	}
	return tx, err
}

// Begin implements [driver.Joined].
func (sc *Scope) Begin(ctx context.Context, opts sql.TxOptions) (driver.Joined, error) {
	inner, err := sc.begin(ctx, opts)
	if err != nil {
		return nil, err
	}
	return inner, nil
}

func (sc *Scope) begin(ctx context.Context, opts sql.TxOptions) (*Scope, error) {
	s := sc.session
	inner := &Scope{session: s, parent: sc, goroutine: goroutineID(), readOnly: sc.readOnly || opts.ReadOnly}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := errors.Join(sc.usable(), ctx.Err()); err != nil {
		return nil, err
	}
	if err := s.checkIsolation(ctx, opts.Isolation); err != nil {
		return nil, err
	}
	if s.raw { // There may be no first statement to wait for, so the savepoint is set now.
		if _, err := inner.enter(ctx); err != nil {
			return nil, err
		}
		s.noteChange(change{scope: inner})
	}
	s.open = append(s.open, inner)
	return inner, nil
}

func (s *Session) checkIsolation(ctx context.Context, asked sql.IsolationLevel) error {
	if asked == sql.LevelDefault {
		return nil
	}
	level, err := s.effect.Isolation(ctx)
	if err != nil {
		return s.fail(err)
	}
	if asked > level {
		return s.refuse("it asks for the isolation level %v, and the effect's is %v; see sqlstore.WithIsolation", asked, level)
	}
	return nil
}

// Nest runs do in a transaction inside sc. The statements that do runs through the scope that it
// is given belong to that transaction, and are rolled back if do fails or panics.
func (sc *Scope) Nest(ctx context.Context, do func(*Scope) error) error {
	inner, err := sc.begin(ctx, sql.TxOptions{})
	if err != nil {
		return err
	}
	defer inner.Rollback(ctx) //nolint:errcheck // A rollback that goes wrong fails the effect.
	if err := do(inner); err != nil {
		return err
	}
	return inner.Commit(ctx)
}

// Commit implements [driver.Joined].
func (sc *Scope) Commit(ctx context.Context) error {
	s := sc.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := sc.end(); err != nil {
		return err
	}
	return s.release(ctx, sc.savepoint)
}

// Rollback implements [driver.Joined].
func (sc *Scope) Rollback(ctx context.Context) error {
	s := sc.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := sc.end(); err != nil {
		return err
	}
	s.dropCallbacks(sc, 0)
	if err := s.rollBackTo(ctx, sc.savepoint); err != nil {
		return err
	}
	return s.release(ctx, sc.savepoint)
}

// end closes sc and the scopes inside it.
func (sc *Scope) end() error {
	if sc.ended {
		return sql.ErrTxDone
	}
	s := sc.session
	s.open = slices.DeleteFunc(s.open, func(other *Scope) bool {
		other.ended = other.within(sc)
		return other.ended
	})
	return s.ended
}

// runSavepointText follows a savepoint that code manages in SQL, as GORM and bun do for their
// nested transactions. The database would let it release or undo another goroutine's savepoints,
// so it goes through the session's stack, under a name of the session's own.
func (sc *Scope) runSavepointText(ctx context.Context, k kind, name string) error {
	s := sc.session
	tx, err := sc.enter(ctx)
	if err != nil {
		return err
	}
	if k == setsSavepoint {
		_, err := s.push(ctx, tx, sc, name)
		return err
	}
	point := s.find(sc, name)
	if point == nil {
		return s.fail(fmt.Errorf("%w: it has no savepoint named %.64q", ErrBroken, name))
	}
	if k == releasesSavepoint {
		return s.release(ctx, point)
	}
	s.dropCallbacks(sc, point.callbacks)
	return s.rollBackTo(ctx, point)
}
