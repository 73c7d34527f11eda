package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/join"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/steps"
	"github.com/belay/belay/core/sqlstore/driver"
)

var (
	_ idempotent.StepHolder = (*holder)(nil)
	_ steps.Transactor      = (*holder)(nil)
	_ steps.Watcher         = (*effectTx)(nil)
)

// LoadSteps needs no statement, as the claim has read the record.
func (h *holder) LoadSteps(context.Context) ([]byte, error) {
	h.progress.mu.Lock()
	defer h.progress.mu.Unlock()
	return h.progress.Steps, nil
}

func (h *holder) SaveSteps(ctx context.Context, journal []byte, binding bool) error {
	db, began := h.store.db, time.Now()
	if db.Traits.SingleWriter { // The effect may have taken the only writer while the step ran.
		if _, err := h.PrepareStep(ctx); err != nil {
			return err
		}
	}
	var lost bool
	err := db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		err := h.writeSteps(ctx, db.Urgent(), db.Bind, journal, binding)
		lost = errors.Is(err, idempotent.ErrLeaseLost)
		if lost {
			return nil
		}
		return err
	})
	switch {
	case err != nil:
		return sqldb.Unavailable(err)
	case lost:
		return idempotent.ErrLeaseLost
	}
	if err := db.ConfirmCommit(ctx, began); err != nil {
		return sqldb.Unavailable(err)
	}
	h.progress.confirm(journal, binding)
	return nil
}

// writeSteps replaces the record's journal, if the key is still this holder's. In a transaction, that
// is also its fence.
func (h *holder) writeSteps(ctx context.Context, x driver.Executor, bind func(string) string, journal []byte, binding bool) error {
	const (
		mine   = " WHERE op_key = ? AND holder = ? AND state = 'pending'"
		update = "UPDATE belay_idempotency SET format = ?, value = ?" + mine
		check  = "SELECT 1 FROM belay_idempotency" + mine + " AND value = ?"
	)
	value := h.progress.propose(journal)
	affected, err := x.Exec(ctx, bind(update), formatOf(binding), value, h.key, h.token)
	if err != nil || affected > 0 {
		return err
	}
	// MySQL does not count a row that already had these values.
	same, err := sqldb.HasRow(ctx, x, driver.Statement{Query: bind(check), Args: []any{h.key, h.token, value}})
	if err == nil && !same {
		return idempotent.ErrLeaseLost
	}
	return err
}

// propose returns the value that has journal in it, which is in doubt until confirm is called.
func (p *heldProgress) propose(journal []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inDoubt = true
	next := p.progress
	next.Steps = journal
	return next.encode()
}

func (p *heldProgress) confirm(journal []byte, binding bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Steps, p.bound, p.inDoubt = journal, binding, false
}

func (h *holder) OneStepAtATime() bool { return h.store.db.Traits.SingleWriter }

var errStepAfterWrite = fmt.Errorf("%w: the effect has begun to write in its transaction, and on SQLite or with WithSingleTx "+
	"a step could not store its result until that ends; run the steps first", idempotent.ErrNoSteps)

// PrepareStep gets the effect's transaction out of the step's way, if that has nothing in it to lose.
func (h *holder) PrepareStep(ctx context.Context) (lease time.Duration, err error) {
	db, e := h.store.db, h.effect
	err = e.hooks.session.Pause(func(activity join.Activity) error {
		tx := e.open()
		if tx == nil {
			return nil
		}
		// Another driver's rows may still need their connection.
		_, rowsAreCopies := db.Pool.(*sqldb.Pool)
		onlyRead := activity == join.Activity{} && db.Isolation == sql.LevelDefault && rowsAreCopies
		switch {
		case !tx.HandedOut(), onlyRead:
		case h.single, db.Traits.SingleWriter:
			return errStepAfterWrite
		default:
			return nil
		}

		e.mu.Lock()
		e.tx = nil
		e.mu.Unlock()
		var err error
		if h.single {
			lease = db.Lease
			err = h.commitClaim(context.WithoutCancel(ctx), tx)
		} else {
			err = tx.Rollback(context.WithoutCancel(ctx))
		}
		if err != nil {
			e.fail(err)
			return sqldb.Unavailable(err)
		}
		return nil
	})
	return lease, err
}

// commitClaim turns a claim that was made inside the effect's transaction into one with a lease, since
// steps need a record that outlasts a crash.
func (h *holder) commitClaim(ctx context.Context, tx *sqldb.Tx) error {
	const query = `UPDATE belay_idempotency SET outcome_unknown = FALSE, lease_until = {now} + ?
		WHERE op_key = ? AND holder = ? AND state = 'pending'`
	h.single = false
	defer h.leaveGate()
	statement := driver.Statement{Query: tx.Bind(query), Args: []any{sqldb.Millis(h.store.db.Lease), h.key, h.token}}
	return tx.Commit(ctx, dialect.Fence{Statement: statement, Rows: 1})
}

func (h *holder) RunStep(ctx context.Context, work func(context.Context) error, finish func(begun bool) (steps.Journal, error)) error {
	s := h.store
	var (
		journal []byte
		binding bool
		ownTx   bool
	)
	err := s.runTx(ctx, func(ctx context.Context) error {
		own := effectTxOf(ctx)
		// A step could wait for ever on a lock of its own effect, which the database cannot see as a deadlock.
		if s.db.SQL.LimitLockWait != "" && h.effect.open() != nil {
			own.hooks.firstStatement = fmt.Sprintf(s.db.SQL.LimitLockWait, sqldb.Millis(s.db.Timeout))
		}
		if err := work(ctx); err != nil {
			return err
		}
		ownTx = own.Used()
		next, err := finish(ownTx)
		journal, binding = next.Encode(), next.Binding()
		if err != nil || ownTx {
			return err
		}
		return h.SaveSteps(context.WithoutCancel(ctx), journal, binding)
	}, func(ctx context.Context, x driver.Executor) error {
		if !ownTx {
			return nil
		}
		return h.writeSteps(ctx, x, func(query string) string { return s.bindIn(ctx, query) }, journal, binding)
	})
	if err == nil && ownTx {
		h.progress.confirm(journal, binding)
		h.effect.hooks.used.Store(true)
	}
	return err
}

// WatchWrites implements [steps.Watcher].
func (e *effectTx) WatchWrites(ctx context.Context) (written func(context.Context) bool, err error) {
	before, err := e.countWrites(ctx)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) bool {
		after, err := e.countWrites(ctx)
		return err != nil || !slices.Equal(before, after)
	}, nil
}

// countWrites returns numbers that change when e, or a transaction around it, is written to. A session
// sees its own statements. Only the database sees those of code that has the transaction itself.
func (e *effectTx) countWrites(ctx context.Context) (counts []int64, err error) {
	for ; e != nil && err == nil; e = e.outer {
		err = e.hooks.session.Pause(func(activity join.Activity) error {
			counts = append(counts, int64(activity.Writes))
			tx := e.open()
			if !activity.Raw || tx == nil {
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, e.store.db.Timeout)
			defer cancel()
			return tx.Query(ctx, func(r driver.Row) error {
				counts = append(counts, 0)
				return r.Scan(new(string), &counts[len(counts)-1])
			}, e.store.db.SQL.WriteCounters)
		})
		if errors.Is(err, ErrNoTx) { // That transaction has ended, and can take no write.
			err = nil
		}
	}
	return counts, err
}
