package outboxtests

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// These tests compare what a job reads from a table of one size, and of ten times that size.
// PostgreSQL counts pages. MySQL counts pages only for the whole server, so there the tests
// count the rows that the sessions read, and merely log the pages.

var full = flag.Bool("full", false, "measure costs on large tables, of up to three million rows")

var measurable = []backend{{"postgres", testenv.Postgres}, {"mysql", testenv.MySQL}}

// atTwoSizes fails if the cost at ten times the size is half as much again.
func atTwoSizes(t *testing.T, size, fullSize int, cost func(size int) float64) {
	t.Helper()
	if *full {
		size = fullSize
	}
	small, large := cost(size), cost(10*size)
	t.Logf("the cost is %.1f at %d rows, and %.1f at %d", small, size, large, 10*size)
	if small <= 0 || large > 1.5*small {
		t.Error("the cost follows the size of the table")
	}
}

// fill inserts count rows. Its values can use n, which counts from 0, and {bytes}, which
// makes the text before it fit a binary column.
func (f *fixture) fill(into, values string, count int) {
	f.t.Helper()
	f.exec("CREATE TABLE IF NOT EXISTS digits (d INT)")
	f.exec("DELETE FROM digits")
	f.exec("INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)")
	var tables, terms []string
	for place := 1; place < count; place *= 10 {
		tables = append(tables, fmt.Sprintf("(SELECT d FROM digits WHERE d * %d < %d) d%[1]d", place, count))
		terms = append(terms, fmt.Sprintf("d%d.d * %[1]d", place))
	}
	cast := map[sqlstore.Dialect]string{sqlstore.Postgres: "::bytea"}[f.Dialect]
	f.exec(fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT %s AS n FROM %s) numbers WHERE n < %d ORDER BY n",
		into, strings.ReplaceAll(values, "{bytes}", cast), strings.Join(terms, " + "), strings.Join(tables, ", "), count))
}

// fillOutbox adds messages, which take turns among that many keys. The keys start with topic.
func (f *fixture) fillOutbox(topic string, count, keys int) {
	f.t.Helper()
	key := fmt.Sprintf("CONCAT('%s', n %% %d)", topic, keys)
	f.fill("belay_outbox (format, lane, message_id, topic, order_key, headers, created_at, attempts)",
		fmt.Sprintf("1, CONCAT('lane:', MD5(%[1]s)){bytes}, 'id', '%[2]s', %[1]s{bytes}, '', 0, 0", key, topic), count)
}

// empty deletes a table's rows, and tells the planner. So a job begins as it does in
// production, with statistics that do not know of the backlog.
func (f *fixture) empty(table string) {
	f.exec("TRUNCATE TABLE " + table)
	if f.Dialect == sqlstore.MySQL {
		f.exec("ANALYZE TABLE " + table)
		return
	}
	f.exec("ALTER TABLE " + table + " SET (autovacuum_enabled = off)")
	f.exec("VACUUM ANALYZE " + table)
}

// cost returns what the server reads of a table, from when work starts until it returns. work
// gets a store with a pool of its own, and returns a function that stops what it has started.
func (f *fixture) cost(table string, work func(*sqlstore.Store) (stop func())) float64 {
	t := f.t
	db := f.Open(t)
	db.SetMaxOpenConns(1)
	store := sqlstore.New(db, f.Dialect, sqlstore.WithTimeout(time.Minute)) // A time-out would end the session.
	if f.Dialect == sqlstore.MySQL {
		db.SetMaxOpenConns(sessions)
		db.SetMaxIdleConns(sessions)
		rowsBefore, pagesBefore := readSoFar(t, db)
		defer work(store)()
		rows, pages := readSoFar(t, db)
		t.Logf("the whole server read %d pages", pages-pagesBefore)
		return float64(rows - rowsBefore)
	}

	if f.Pooled() {
		t.Skip("a pooler's sessions do not end, and so do not report their counts")
	}
	f.db.SetMaxIdleConns(0)
	pagesRead := func() (pages int) {
		// A session reports its counts as it ends.
		f.awaitCount("pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'", 1)
		const query = "SELECT heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit FROM pg_statio_user_tables WHERE relname = $1"
		must(t, f.db.QueryRowContext(t.Context(), query, table).Scan(&pages))
		return pages
	}
	before := pagesRead()
	stop := work(store)
	stop()
	db.Close()
	return float64(pagesRead() - before)
}

// sessions is the size of a pool on MySQL. With fewer, a slow store would open a spare
// connection, whose counts are lost when it closes.
const sessions = 4

// readSoFar returns the rows that all the pool's sessions have read, and the whole server's pages.
func readSoFar(t *testing.T, db *sql.DB) (rows, pages int) {
	for range sessions {
		conn, err := db.Conn(t.Context())
		must(t, err)
		defer conn.Close() // Until then, the pool must hand out another.
		rows += sumOfStatus(t, conn, "SHOW SESSION STATUS LIKE 'Handler_read%'")
		pages = sumOfStatus(t, conn, "SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_read_requests'")
	}
	return rows, pages
}

func sumOfStatus(t *testing.T, conn *sql.Conn, query string) (total int) {
	rows, err := conn.QueryContext(t.Context(), query)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var name string
		var n int
		must(t, rows.Scan(&name, &n))
		total += n
	}
	must(t, rows.Err())
	return total
}

// relayCost returns the cost for each message of publishing that many. The broker refuses the
// topic "refused".
func (f *fixture) relayCost(messages int) float64 {
	return f.cost("belay_outbox", func(s *sqlstore.Store) func() {
		var published atomic.Int64
		stop := relay(f.t, sqlstore.NewOutbox(s), func(_ context.Context, m message) error {
			if m.Topic == "refused" {
				return errRefused
			}
			published.Add(1)
			return nil
		})
		await(f.t, "published", published.Load, int64(messages))
		if f.Dialect == sqlstore.MySQL { // Its counts are read before the relay stops and deletes.
			f.awaitCount("belay_outbox WHERE topic = 'events'", 0)
		}
		return stop
	}) / float64(messages)
}

func TestTheCostOfARowIsFlat(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		for _, keys := range []int{1, 100, 1 << 30} {
			t.Logf("with up to %d keys:", keys)
			atTwoSizes(t, 500, 5000, func(size int) float64 {
				f.empty("belay_outbox")
				f.fillOutbox("events", size, keys)
				return f.relayCost(size)
			})
		}
	})
}

func TestRowsBehindARefusedKeyCostNothing(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		const healthy = 1000
		for _, keys := range []int{1, 20} {
			t.Logf("with %d refused keys:", keys)
			atTwoSizes(t, 3000, 10_000, func(size int) float64 {
				f.empty("belay_outbox")
				f.fillOutbox("refused", size, keys)
				f.fillOutbox("events", healthy, healthy)
				return f.relayCost(healthy)
			})
		}
	})
}

// PostgreSQL keeps a statement's plan after five runs, and these runs meet an empty table.
func TestPlansForAnEmptyOutboxServeAFullOne(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		const backlog = 3000
		f.empty("belay_outbox")
		perRow := f.cost("belay_outbox", func(s *sqlstore.Store) func() {
			var b broker
			stop := relay(t, newOutbox(s), b.publish)
			for range 8 {
				f.fillOutbox("events", 2, 2)
				f.awaitCount("belay_outbox", 0)
			}
			f.fillOutbox("events", backlog, 1000)
			await(t, "published", func() int { return len(b.messages()) }, 16+backlog)
			return stop
		}) / backlog
		t.Logf("each message cost %.1f", perRow)
		if perRow > 30 { // On PostgreSQL, the inserts count too.
			t.Error("some statement scans the table")
		}
	})
}

func TestReconcileReadsOnlyPendingRecords(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		atTwoSizes(t, 3000, 300_000, func(size int) float64 {
			f.empty("belay_idempotency")
			f.fill("belay_idempotency (op_key, id, format, state, outcome_unknown, fingerprint, attempts, trace_id, holder, created_at, lease_until, expires_at)",
				fmt.Sprintf(`CONCAT('http:', LPAD(CONCAT(n, ''), 32, '0')){bytes}, '00000000-0000-7000-8000-000000000000', 1,
					CASE WHEN n %% %d = 0 THEN 'pending' ELSE 'success' END, FALSE, '', 1, '', n, 0, 0, 4000000000000 + n`, size/10), size)
			return f.cost("belay_idempotency", func(s *sqlstore.Store) func() {
				counts, err := s.Reconcile(t.Context(), func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) {
					return sqlstore.Free(), nil
				}, sqlstore.WithWorkers(1))
				must(t, err)
				equal(t, "reconciled", counts, sqlstore.Reconciled{Freed: 10})
				return func() {}
			})
		})
	})
}

func TestAnIdleRedeliveryReadsFewLetters(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		atTwoSizes(t, 2000, 30_000, func(size int) float64 {
			f.empty("belay_dead_letters")
			f.fill(`belay_dead_letters (format, consumer, op_key, lane, state, revision, message_id, topic, order_key, headers,
				from_partition, from_offset, attempts, cause, failed_at)`,
				`1, 'ledger', CONCAT('k', n){bytes}, CONCAT('lane', n % 10){bytes}, CASE WHEN n < 10 THEN 'dead' ELSE 'parked' END,
				1, 'id', 't', 'key', '', 0, 0, 0, '', 0`, size)
			return f.cost("belay_dead_letters", func(s *sqlstore.Store) func() {
				consumer := idempotent.NewConsumer(s, idempotent.MessageID, func(_ context.Context, m message) error {
					t.Errorf("a parked letter ran: %+v", m)
					return nil
				}, idempotent.WithName("ledger"))
				stop := background(t, func(ctx context.Context) error { return sqlstore.NewDeadLetters(s, nil).Redeliver(ctx, consumer) })
				f.awaitCount("belay_leaders WHERE lease_until > 0", 1)
				time.Sleep(time.Second)
				return stop
			})
		})
	})
}
