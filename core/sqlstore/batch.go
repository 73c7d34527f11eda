package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

var _ idempotent.BatchStore = (*Store)(nil)

// DoBatch implements [idempotent.BatchStore], for a consumer with [idempotent.WithBatch]. The
// keys are claimed inside the batch's transaction, whichever mode the store has.
func (s *Store) DoBatch(ctx context.Context, calls []*idempotent.BatchCall) error {
	s.db.Callers.Add(1)
	defer s.db.Callers.Add(-1)
	b := &batch{store: s, sql: newBatchSQL(s.db), token: sqldb.NewToken(), asked: time.Now()}
	if err := b.admit(ctx, calls); err != nil || len(b.members) == 0 {
		return err
	}
	if err := b.begin(ctx); err != nil {
		b.removeIntents(ctx)
		return sqldb.Unavailable(err)
	}
	if err := b.run(ctx); err != nil {
		return err
	}
	for _, m := range b.members {
		if m.call.Err == nil {
			m.effect.hooks.afterCommit(m.call.Context)
		}
	}
	return nil
}

// batch is the new keys of one call of DoBatch, and their transaction.
//
// One statement inserts a row for each key, pending and with its outcome unknown, as a single
// claim in a transaction does. The effects then run in turn, and one more statement completes
// their rows just before the commit. Whatever goes wrong with the transaction itself fails the
// whole batch, and is left to [Store.Do].
type batch struct {
	store      *Store
	sql        batchSQL
	token      int64
	asked      time.Time
	members    []*batchMember
	hasIntents bool // whether the rows were first committed as intents
	tx         *sqldb.Tx
}

// batchMember is a call whose key is new.
type batchMember struct {
	batchRow
	call *idempotent.BatchCall
	op   idempotent.Op
	ran  bool // whether the effect has been called, and did not decline
	// effect is the transaction as the last run of the effect saw it.
	effect *effectTx
}

// errBatchConflict means that another caller got to one of a batch's keys first.
var errBatchConflict = errors.New("another transaction has one of the batch's keys")

func (b *batch) rows(keep func(*batchMember) bool) []*batchRow {
	var rows []*batchRow
	for _, m := range b.members {
		if keep(m) {
			rows = append(rows, &m.batchRow)
		}
	}
	return rows
}

func everyMember(*batchMember) bool { return true }

// admit answers the calls whose keys have a record, and makes members of the others.
func (b *batch) admit(ctx context.Context, calls []*idempotent.BatchCall) error {
	db := b.store.db
	for _, call := range calls {
		op, err := call.Op.Normalize()
		if err == nil && op.Flags.Declines(false) {
			err = idempotent.ErrNotClaimed
		}
		call.Result, call.Err = idempotent.Result{}, err
		if err != nil {
			continue
		}
		key := []byte(op.Key)
		b.members = append(b.members, &batchMember{call: call, op: op, batchRow: batchRow{
			key:         key,
			fingerprint: append([]byte{}, op.Fingerprint...), // Not NULL.
			id:          newID(b.asked),
			traceID:     op.TraceID,
			lifeMillis:  sqldb.Millis(db.Lease + op.TTL),
			lock:        lockIDOf(key),
		}})
	}
	if len(b.members) == 0 {
		return nil
	}

	known, err := b.existingKeys(ctx)
	if err != nil {
		return sqldb.Unavailable(err)
	}
	for _, m := range b.members {
		if known[m.op.Key] {
			if err := b.replay(ctx, m); err != nil {
				return err
			}
		}
	}
	b.members = slices.DeleteFunc(b.members, func(m *batchMember) bool { return known[m.op.Key] })
	return nil
}

func (b *batch) existingKeys(ctx context.Context) (map[string]bool, error) {
	db := b.store.db
	query := b.sql.existing(b.rows(everyMember))
	known := make(map[string]bool)
	err := db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		return db.Urgent().Query(ctx, func(r driver.Row) error {
			var key []byte
			err := r.Scan(&key)
			known[string(key)] = true
			return err
		}, db.Bind(query.Query), query.Args...)
	})
	return known, err
}

// replay answers a call from its key's record, or leaves it out unless that is completed.
func (b *batch) replay(ctx context.Context, m *batchMember) error {
	v, err := newHolder(ctx, b.store, m.op).peek(ctx)
	switch {
	case err != nil:
		return sqldb.Unavailable(err)
	case !v.stored.Replayed:
		m.call.Err = idempotent.ErrNotClaimed
		return nil
	}
	m.call.Result, err = b.store.answer(ctx, v)
	return err
}

// begin claims every member's key in a new transaction, or none.
func (b *batch) begin(ctx context.Context) error {
	db := b.store.db
	// Batches that share keys then lock them in the same order.
	rows := b.rows(everyMember)
	slices.SortFunc(rows, func(a, b *batchRow) int { return bytes.Compare(a.key, b.key) })

	claimed := rowStatus{state: Pending, unknown: true, holder: b.token, leaseMillis: sqldb.Millis(db.Lease)}
	claim := b.sql.insert(rows, claimed)
	b.hasIntents = slices.ContainsFunc(b.members, func(m *batchMember) bool { return m.op.Flags&idempotent.ClaimDurably != 0 })
	if b.hasIntents {
		intent := b.sql.insert(rows, rowStatus{state: Failed, holder: intentToken(b.token)})
		if err := b.execForAll(ctx, db.Autocommit(), db.Bind, intent, len(rows)); err != nil {
			return err
		}
		claim = b.sql.update(rows, intentToken(b.token), claimed)
	}

	tx, err := db.Begin(ctx, sqldb.TxOptions{Token: b.token, AtTimeLimit: func(rollback func()) {
		rollback()
		b.removeIntents(ctx)
	}})
	if err != nil {
		return err
	}
	b.tx = tx
	err = b.lock(ctx, rows)
	if err == nil {
		err = b.execForAll(ctx, tx, tx.Bind, claim, len(rows))
	}
	if err != nil {
		_ = tx.Rollback(context.WithoutCancel(ctx)) // No effect has run, so there is nothing to find.
	}
	return err
}

func (b *batch) lock(ctx context.Context, rows []*batchRow) error {
	query := b.sql.lock(rows)
	if query.Query == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, b.store.db.Timeout)
	defer cancel()
	var granted bool
	err := b.tx.Query(ctx, func(r driver.Row) error { return r.Scan(&granted) }, b.tx.Bind(query.Query), query.Args...)
	if err == nil && !granted {
		return errBatchConflict
	}
	return err
}

// execForAll runs a statement that must affect that many rows.
func (b *batch) execForAll(ctx context.Context, x driver.Executor, bind func(string) string, statement driver.Statement, rows int) error {
	ctx, cancel := context.WithTimeout(ctx, b.store.db.Timeout)
	defer cancel()
	affected, err := x.Exec(ctx, bind(statement.Query), statement.Args...)
	if err == nil && affected != int64(rows) {
		return errBatchConflict
	}
	return err
}

// run calls the effects and ends the transaction, also if an effect panics.
func (b *batch) run(ctx context.Context) error {
	detached := context.WithoutCancel(ctx)
	stop := b.tx.LimitTo(ctx)
	defer stop()
	returned := false
	defer func() {
		if !returned {
			b.cleanUp(detached, b.tx.Rollback(detached))
		}
	}()
	err := b.runEffects(ctx)
	returned = true

	if err == nil {
		err = b.settleExceptions(ctx)
	}
	if err != nil {
		b.cleanUp(detached, b.tx.Rollback(detached))
		return fmt.Errorf("sqlstore: the batch was rolled back: %w", err)
	}
	if err := b.tx.Commit(detached, b.fence()); err != nil {
		b.cleanUp(detached, err)
		return commitError(err)
	}
	b.store.db.NoteConfirmed(b.token)
	return nil
}

// The ways in which a member's row is settled. One whose outcome is unknown stays as it was claimed.

func (m *batchMember) succeeded() bool { return m.call.Err == nil }
func (m *batchMember) hasValue() bool  { return m.succeeded() && len(m.call.Result.Value) > 0 }
func (m *batchMember) isHeld() bool    { return errors.Is(m.call.Err, idempotent.ErrOutcomeUnknown) }
func (m *batchMember) isLeftOut() bool {
	return errors.Is(m.call.Err, idempotent.ErrNotClaimed) && !m.isHeld()
}
func (m *batchMember) hasFailed() bool { return !m.succeeded() && !m.isHeld() && !m.isLeftOut() }

// settleExceptions writes all that the fence does not.
func (b *batch) settleExceptions(ctx context.Context) error {
	var statements []driver.Statement
	if failed := b.rows((*batchMember).hasFailed); len(failed) > 0 {
		statements = append(statements, b.sql.update(failed, b.token, rowStatus{state: Failed, holder: b.token, leaseMillis: 1}))
	}
	if leftOut := b.rows((*batchMember).isLeftOut); len(leftOut) > 0 {
		statements = append(statements, deleteBatchRows(b.store.db.Dialect, leftOut, b.token))
	}
	for _, m := range b.members {
		if m.hasValue() {
			statements = append(statements, driver.Statement{Query: "UPDATE belay_idempotency SET value = ? WHERE op_key = ?", Args: []any{m.call.Result.Value, m.key}})
		}
	}
	if len(statements) == 0 {
		return nil
	}
	return b.tx.Last(ctx, func(ctx context.Context) error {
		for _, statement := range statements {
			if _, err := b.tx.Exec(ctx, b.tx.Bind(statement.Query), statement.Args...); err != nil {
				return err
			}
		}
		return nil
	})
}

// fence completes the rows of the effects that succeeded.
func (b *batch) fence() dialect.Fence {
	rows := b.rows((*batchMember).succeeded)
	if len(rows) == 0 {
		return dialect.Fence{}
	}
	complete := b.sql.update(rows, b.token, rowStatus{state: Success, holder: b.token, leaseMillis: 1})
	complete.Query = b.tx.Bind(complete.Query)
	return dialect.Fence{Statement: complete, Rows: int64(len(rows))}
}

// cleanUp puts the rows right after a transaction that did not commit, and ended with cause.
func (b *batch) cleanUp(ctx context.Context, cause error) {
	// If an effect ended the transaction, any that ran may have had its writes committed.
	ended := errors.Is(cause, ErrTxEnded)
	for _, m := range b.members {
		if m.ran && (ended || m.isHeld()) {
			h := newHolder(ctx, b.store, m.op)
			h.op.Flags = 0
			h.token = b.token
			h.single = true
			_ = h.hold(ctx) // It fails only if the database is away.
		}
	}
	if unrun := b.rows(func(m *batchMember) bool { return !m.ran }); ended && len(unrun) > 0 {
		remove := deleteBatchRows(b.store.db.Dialect, unrun, b.token)
		_, _ = b.store.db.Exec(ctx, remove.Query, remove.Args...) // At worst they stay held.
	}
	b.removeIntents(ctx)
}

// removeIntents deletes the intents that a rollback has brought back, since there was no crash.
func (b *batch) removeIntents(ctx context.Context) {
	if !b.hasIntents {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), intentCleanupTime)
	defer cancel()
	remove := deleteBatchRows(b.store.db.Dialect, b.rows(everyMember), intentToken(b.token))
	_, _ = b.store.db.Exec(ctx, remove.Query, remove.Args...)
}
