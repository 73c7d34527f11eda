package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/bits"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

const (
	relayBatch = 512

	selectOutbox = "SELECT " + messageSelection + ", seq, attempts, {now} - created_at FROM belay_outbox o "

	// selectFresh has no cursor, so it finds a row whose transaction committed late. The
	// OFFSET keeps planners to one look-up for each row, where a join would read them all.
	selectFresh = selectOutbox + `WHERE NOT EXISTS
		(SELECT 1 FROM belay_outbox r WHERE r.held_lane = o.lane LIMIT 1 OFFSET 0) ORDER BY seq LIMIT ?`

	selectRefused = selectOutbox + "WHERE retry_at <= {now} ORDER BY retry_at LIMIT ?"
)

// outboxQueue is the rows of the outbox that one of those queries finds.
type outboxQueue struct {
	store *Store
	query string
	limit int // of the next batch
}

type outboxRow struct {
	message  idempotent.Message
	seq      int64
	enqueued time.Time // by this process's clock
	attempts int

	// If it has neither, it was not tried in this round.
	published bool
	failure   error
}

func scanOutboxRow(r driver.Row, row *outboxRow) (int, error) {
	var age int64
	size, err := scanMessage(r, &row.message, &row.seq, &row.attempts, &age)
	row.enqueued = time.Now().Add(-time.Duration(age) * time.Millisecond)
	return size, err
}

// next returns a batch. It asks for at most twice as many rows as it last got, since
// the database also sends those that do not fit in memory.
func (q *outboxQueue) next(ctx context.Context) (rows []outboxRow, err error) {
	err = q.byIndex(ctx, func(ctx context.Context, x driver.Executor) (err error) {
		rows, err = sqldb.ReadBatch(ctx, x, scanOutboxRow, q.store.db.Bind(q.query), q.limit)
		return err
	})
	if err != nil {
		q.limit = 1
		return nil, err
	}
	q.limit = min(max(2*len(rows), 16), relayBatch)
	return rows, nil
}

// On MySQL, a statement that scans the table waits for each row that is not yet
// committed. MariaDB ignores FORCE INDEX in a DELETE with a list, but not with a join.
func (q *outboxQueue) remove(ctx context.Context, seqs []int64) error {
	if q.store.db.Dialect == dialect.MySQL {
		return q.write(ctx, seqs, `DELETE o FROM (SELECT ? AS seq%s) d
			STRAIGHT_JOIN belay_outbox o FORCE INDEX (PRIMARY) ON o.seq = d.seq`, " UNION ALL SELECT ?")
	}
	return q.write(ctx, seqs, "DELETE FROM belay_outbox WHERE seq IN (?%s)", ", ?")
}

// refusal is what is noted of a message that could not be published.
type refusal struct {
	attempts int
	cause    string
}

// postpone takes the rows' lanes out of selectFresh, until the rows are removed.
func (q *outboxQueue) postpone(ctx context.Context, seqs []int64, why refusal) error {
	update := "UPDATE belay_outbox"
	if q.store.db.Dialect == dialect.MySQL {
		update += " FORCE INDEX (PRIMARY)"
	}
	return q.write(ctx, seqs, update+" SET held_lane = lane, attempts = ?, retry_at = {now} + ?, last_error = ? WHERE seq IN (?%s)", ", ?",
		why.attempts, sqldb.Millis(failureBackoff.Delay(why.attempts)), why.cause)
}

// write runs a statement that takes args and then seqs. Its %s becomes another for each
// of seqs after the first.
func (q *outboxQueue) write(ctx context.Context, seqs []int64, statement, another string, args ...any) error {
	if len(seqs) == 0 {
		return nil
	}
	// With a power of two, a driver has few statements to prepare and cache.
	n := 1 << bits.Len(uint(len(seqs)-1))
	for i := range n {
		args = append(args, seqs[i%len(seqs)])
	}
	statement = q.store.db.Bind(fmt.Sprintf(statement, strings.Repeat(another, n-1)))
	return q.byIndex(ctx, func(ctx context.Context, x driver.Executor) error {
		_, err := x.Exec(ctx, statement, args...)
		return err
	})
}

// byIndex is [Store.step] for a statement that must not read the whole table. An outbox
// is mostly empty, so PostgreSQL would plan to, and keep that plan as a backlog grew.
func (q *outboxQueue) byIndex(ctx context.Context, try func(context.Context, driver.Executor) error) error {
	s := q.store
	return s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		if s.db.Dialect != dialect.Postgres {
			return try(ctx, s.db.Autocommit())
		}
		tx, err := s.db.Pool.Begin(ctx, sql.LevelReadCommitted)
		if err != nil {
			return err
		}
		if _, err = tx.Exec(ctx, "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off"); err == nil {
			err = try(ctx, tx)
		}
		if err != nil {
			_ = tx.Rollback(ctx) // If this fails, so has the connection.
			return err
		}
		return tx.Commit(ctx)
	})
}
