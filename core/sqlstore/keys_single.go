package sqlstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
)

// claimInTx claims the key in a transaction, which it leaves open if it wins.
func (h *holder) claimInTx(ctx context.Context) (v verdict, err error) {
	s := h.store
	if s.db.Traits.SingleWriter { // A replay need not wait for the only writer.
		if v, err = h.peek(ctx); err != nil || v.attempt == 0 {
			return v, err
		}
	}
	if err := s.db.TakeTurn(ctx); err != nil {
		return verdict{}, err
	}
	begun := false
	err = s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		tx, err := s.begin(ctx)
		if begun = err == nil; !begun {
			return err
		}
		h.asked = time.Now()
		if v, err = h.claim(ctx, tx, true); err == nil && v.attempt > 0 {
			h.tx = tx
		} else {
			_ = tx.Rollback(ctx) // It has written nothing.
		}
		return err
	})
	if h.tx == nil {
		s.db.EndTurn(ctx)
	}
	if begun && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return verdict{refusal: idempotent.ErrInFlight}, nil // It was waiting for the key's row.
	}
	return v, err
}

// peek says what a claim would come to.
func (h *holder) peek(ctx context.Context) (v verdict, err error) {
	h.asked = time.Now()
	err = h.store.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		r, err := h.store.read(ctx, h.store.db.Pool, h.op.Key)
		v = h.judge(r)
		return err
	})
	return v, err
}

// mark notes where the effect's writes begin, for undo.
func (h *holder) mark(ctx context.Context) (err error) {
	if !h.store.locksKeys() {
		_, err = h.tx.Exec(ctx, "SAVEPOINT belay_effect")
	}
	h.marked = err == nil
	return err
}

// undo discards the effect's writes but keeps the key locked, so that a duplicate
// which is waiting cannot run before the record says that the outcome is unknown.
//
// On PostgreSQL a savepoint would cost every effect a round trip and a subtransaction.
// There the claim takes an advisory lock, and undo carries it into a new transaction.
func (h *holder) undo(ctx context.Context) error {
	if !h.store.locksKeys() {
		_, err := h.tx.Exec(ctx, "ROLLBACK TO SAVEPOINT belay_effect")
		return err
	}
	// In one message, so that the session's lock never outlives it, even behind a pooler.
	const restart = "SELECT pg_advisory_lock(%[1]d); ROLLBACK AND CHAIN; SELECT pg_advisory_xact_lock(%[1]d), pg_advisory_unlock(%[1]d)"
	if _, err := h.tx.Exec(ctx, fmt.Sprintf(restart, h.lockID())); err != nil {
		return err
	}
	_, err := h.claim(ctx, h.tx, true)
	return err
}

func (s *Store) locksKeys() bool { return s.db.SingleTx && s.db.Dialect == dialect.Postgres }

// lockID names the key's advisory lock. It is the same in every process.
func (h *holder) lockID() int64 {
	sum := sha256.Sum256(h.key)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}
