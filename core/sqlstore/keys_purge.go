package sqlstore

import (
	"context"
	"fmt"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// purgeBatch keeps each DELETE short, and under every dialect's limit on parameters.
const purgeBatch = 500

// Purge deletes the records that have expired, and returns how many, also when it
// fails part of the way. Nothing else deletes them, so call it from time to time.
//
// It works in batches of 500, and locks only the rows that it deletes. It is safe
// beside live traffic, and on several instances at once.
func (s *Store) Purge(ctx context.Context) (int64, error) {
	const abandoned = ` AND (state <> 'pending' OR NOT EXISTS
		(SELECT 1 FROM belay_leases l WHERE l.holder = t.holder AND l.lease_until >= {now}))`
	deleted, err := purge[[]byte](ctx, s, "belay_idempotency", "op_key", "expires_at", abandoned)
	if err == nil {
		_, err = purge[int64](ctx, s, "belay_leases", "holder", "lease_until", "")
	}
	if err != nil {
		return deleted, sqldb.Unavailable(err)
	}
	return deleted, nil
}

// purge deletes the rows of table whose time in the column until has passed, and which
// meet a further condition. It reads their keys first, without locks, because a DELETE
// over a range makes InnoDB lock rows and gaps that are in use.
func purge[K any](ctx context.Context, s *Store, table, key, until, condition string) (deleted int64, err error) {
	find := s.db.Bind(fmt.Sprintf("SELECT %[2]s FROM %[1]s t WHERE %[3]s < {now}%[4]s ORDER BY %[3]s LIMIT %[5]d", table, key, until, condition, purgeBatch))
	remove := s.db.Dialect.DeleteByKey(table)
	for found := purgeBatch; found == purgeBatch && err == nil; {
		err = s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
			var keys []any
			err := s.db.Pool.Query(ctx, func(r driver.Row) error {
				var k K
				err := r.Scan(&k)
				keys = append(keys, k)
				return err
			}, find)
			found = len(keys)
			if err != nil || found == 0 {
				return err
			}
			// The time is checked again, as a key may have been claimed since.
			query := fmt.Sprintf("%s WHERE %s IN %s AND %s < {now}", remove, key, dialect.Placeholders(found), until)
			n, err := s.db.Autocommit().Exec(ctx, s.db.Bind(query), keys...)
			deleted += n
			return err
		})
	}
	return deleted, err
}
