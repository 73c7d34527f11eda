package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Records returns the records whose keys start with prefix, in the order of their keys. It is for an
// operator's tools: it reads each record by itself, and is no snapshot. It stops after an error.
func (s *Store) Records(ctx context.Context, prefix string) iter.Seq2[Record, error] {
	return s.recordsWhere(ctx, prefix, "", func(Record) bool { return true })
}

// Stuck is [Store.Records] for the records that are stuck. It reads only the pending records.
func (s *Store) Stuck(ctx context.Context, prefix string) iter.Seq2[Record, error] {
	return s.recordsWhere(ctx, prefix, isPending, func(r Record) bool { return r.Stuck })
}

// Resolve is [Store.Reconcile] for one key. It does not wait for the lease of a record whose outcome is
// unknown, since the caller has looked into it.
//
// It returns [ErrNotFound] if the key has no record, and [idempotent.ErrInFlight] if its holder or another
// reconciler is alive. It is also an error if the record is not pending.
func (s *Store) Resolve(ctx context.Context, key string, resolve func(context.Context, Record) (Resolution, error)) error {
	if resolve == nil {
		return errors.New("sqlstore: Resolve: the resolve function is nil")
	}
	if _, err := (idempotent.Op{Key: key}).Normalize(); err != nil {
		return err
	}
	h, r, err := s.claimStuck(ctx, key, true)
	switch {
	case err != nil:
		return err
	case !r.found:
		return ErrNotFound
	case r.State != Pending:
		return fmt.Errorf("sqlstore: the key is not stuck: its state is %q", r.State)
	case h == nil:
		return idempotent.ErrInFlight
	}
	if err := h.run(ctx, resolve); !errors.Is(err, errLeftAlone) {
		return err
	}
	return nil
}

// isPending is a condition for [Store.keysWhere], which an index serves.
const isPending = " AND state = 'pending'"

func (s *Store) recordsWhere(ctx context.Context, prefix, condition string, wanted func(Record) bool) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		for key, err := range s.keysWhere(ctx, prefix, condition) {
			if err != nil {
				yield(Record{}, s.db.Diagnose(ctx, err))
				return
			}
			record, err := s.Lookup(ctx, key)
			switch {
			case errors.Is(err, ErrNotFound): // It has just been purged.
			case err != nil:
				yield(Record{}, fmt.Errorf("sqlstore: reading %q: %w", key, err))
				return
			case wanted(record) && !yield(record, nil):
				return
			}
		}
	}
}

// keysWhere returns, a page at a time, the keys that start with prefix and whose rows meet a further
// condition. Until the index of pending records has been built, a page can take long, so it has no time
// limit but ctx.
func (s *Store) keysWhere(ctx context.Context, prefix, condition string) iter.Seq2[string, error] {
	query := s.db.Bind("SELECT op_key FROM belay_idempotency WHERE op_key >= ? AND op_key <= ?" + condition + " ORDER BY op_key LIMIT 500")
	last := append([]byte(prefix), bytes.Repeat([]byte{0xff}, idempotent.MaxKeySize)...)
	return func(yield func(string, error) bool) {
		for from := []byte(prefix); ; {
			var page []string
			err := s.db.Pool.Query(ctx, func(row driver.Row) error {
				var key []byte
				err := row.Scan(&key)
				page = append(page, string(key))
				return err
			}, query, from, last)
			if err != nil {
				yield("", err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, key := range page {
				if !yield(key, nil) {
					return
				}
			}
			from = []byte(page[len(page)-1] + "\x00")
		}
	}
}
