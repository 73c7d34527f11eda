package storetests

import (
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

func TestInstancesMigrateTogether(t *testing.T) {
	t.Parallel()
	g := together{t: t}
	defer g.wg.Wait()
	for _, b := range []backend{pgxStdlib, pgxNative, libPQ, mariaDB, moderncBare, mattn} {
		g.run(b.name, func(t *testing.T) {
			f := &fixture{Database: b.create(t), native: b.name == pgxNative.name, conns: 1}
			var wg sync.WaitGroup
			for range 5 {
				db := f.Open(t)
				db.SetMaxOpenConns(1)
				migrate := func() error { return sqlstore.Migrate(t.Context(), db, f.Dialect) }
				f.db = db
				if f.native {
					pool, err := pgxpool.New(t.Context(), f.DSN)
					must(t, err)
					t.Cleanup(pool.Close)
					migrate = func() error { return pgxstore.Migrate(t.Context(), pool) }
				}
				wg.Go(func() {
					if err := migrate(); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			files, err := fs.ReadDir(sqlstore.Migrations(f.Dialect), ".")
			must(t, err)
			f.wantRows(t, "belay_migrations", len(files))
			wantResult(t, f.store(t), op("k"), returning("v"), "v", false)

			// As after a team's own tool has run the files, or a crash between two of them.
			f.exec(t, "DELETE FROM belay_migrations")
			f.exec(t, "INSERT INTO belay_migrations VALUES ('9999_from_a_later_release.sql', 0)")
			must(t, sqlstore.Migrate(t.Context(), f.db, f.Dialect))
			f.wantRows(t, "belay_migrations", len(files)+1)
			wantResult(t, f.store(t), op("k"), nil, "v", true)
		})
	}
}

func TestMissingTablesAreNamed(t *testing.T) {
	t.Parallel()
	d := modernc.create(t)
	_, err := sqlstore.New(d.Open(t), d.Dialect).Do(t.Context(), op("k"), nil)
	wantError(t, err, idempotent.ErrUnavailable)
	if !strings.Contains(err.Error(), "belay_idempotency") {
		t.Errorf("%q does not name the table", err)
	}
}

// golden is how format 1 keeps each kind of record. Rows like these are in users'
// databases, so this must never change.
var golden = []struct {
	key, state, value string
	unknown           bool
	outcome           error
}{
	{"done", "success", "the value", false, nil},
	{"declined", "failed", "", false, errDeclined},
	{"timed out", "pending", "", true, idempotent.ErrOutcomeUnknown},
}

func (f *fixture) blob(s string) string {
	if f.Dialect == sqlstore.Postgres {
		return fmt.Sprintf(`'\x%x'`, s)
	}
	return fmt.Sprintf("X'%x'", s)
}

func TestGoldenRowsAreWritten(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			for _, g := range golden {
				o := idempotent.Op{Key: g.key, Fingerprint: []byte{0, 255}, TraceID: "trace"}
				_, _ = s.Do(t.Context(), o, func(context.Context) ([]byte, error) { return []byte("the value"), g.outcome })
				value := "IS NULL"
				if g.value != "" {
					value = "= " + f.blob(g.value)
				}
				f.wantRows(t, fmt.Sprintf(`belay_idempotency WHERE op_key = %s AND format = 1 AND state = '%s' AND outcome_unknown = %t
					AND fingerprint = %s AND value %s AND attempts = 1 AND trace_id = 'trace' AND ABS(created_at - %d) < 3600000
					AND lease_until - created_at BETWEEN 30000 AND 30010 AND expires_at - created_at BETWEEN 86400000 AND 86500000`,
					f.blob(g.key), g.state, g.unknown, f.blob("\x00\xff"), value, time.Now().UnixMilli()), 1)
			}
		})
	})
}

const (
	goldenID = "019b76da-a800-7000-8000-0123456789ab"
	past     = 1767225600000 // 2026
	future   = 7258118400000 // 2200
)

func (f *fixture) insertRow(t *testing.T, key, state, value string, unknown bool, format, holder, leaseUntil, expires int64) {
	t.Helper()
	f.exec(t, fmt.Sprintf(`INSERT INTO belay_idempotency
		(op_key, id, format, state, outcome_unknown, fingerprint, value, attempts, trace_id, holder, created_at, lease_until, expires_at)
		VALUES (%s, '%s', %d, '%s', %t, %s, %s, 4, 'trace', %d, %d, %d, %d)`,
		f.blob(key), goldenID, format, state, unknown, f.blob("print"), f.blob(value), holder, int64(past), leaseUntil, expires))
}

func TestGoldenRowsAreRead(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		for _, g := range golden {
			f.insertRow(t, g.key, g.state, g.value, g.unknown, 1, 1, past, future)
		}
		f.insertRow(t, "crashed", "pending", "", false, 1, 2, past, future)
		f.insertRow(t, "running", "pending", "", false, 1, 3, future, future)
		f.insertRow(t, "renewed", "pending", "", false, 1, 4, past, past)
		f.exec(t, fmt.Sprintf("INSERT INTO belay_leases (holder, lease_until) VALUES (4, %d)", int64(future)))
		f.insertRow(t, "expired", "success", "old", false, 1, 5, past, past)
		f.insertRow(t, "later", "failed", "", false, 2, 6, past, future)

		s := f.store(t)
		r, err := s.Lookup(t.Context(), "done")
		must(t, err)
		want := sqlstore.Record{
			ID: goldenID, Key: "done", State: sqlstore.Success, Fingerprint: []byte("print"), Value: []byte("the value"), Attempts: 4,
			TraceID: "trace", Created: time.UnixMilli(past), LeaseUntil: time.UnixMilli(past), Expires: time.UnixMilli(future),
		}
		if fmt.Sprint(r) != fmt.Sprint(want) {
			t.Errorf("Lookup = %+v\nwant %+v", r, want)
		}
		_, err = s.Lookup(t.Context(), "DONE")
		wantError(t, err, sqlstore.ErrNotFound)

		attempt := func(ctx context.Context) ([]byte, error) { return fmt.Append(nil, idempotent.Attempt(ctx)), nil }
		_, err = s.Do(t.Context(), idempotent.Op{Key: "crashed"}, attempt)
		wantError(t, err, idempotent.ErrMismatch)
		for key, want := range map[string]error{
			"timed out": idempotent.ErrOutcomeUnknown, "running": idempotent.ErrInFlight, "renewed": idempotent.ErrInFlight, "later": idempotent.ErrUnavailable,
		} {
			_, err := s.Do(t.Context(), op(key), attempt)
			wantError(t, err, want)
		}
		wantResult(t, s, op("done"), attempt, "the value", true)
		wantResult(t, s, op("declined"), attempt, "5", false)
		wantResult(t, s, op("crashed"), attempt, "5", false)
		wantResult(t, s, op("expired"), attempt, "1", false)

		// An operation keeps its ID through its attempts, and a new one gets its own.
		if r, err := s.Lookup(t.Context(), "crashed"); r.ID != goldenID {
			t.Errorf("the ID became %q (error %v)", r.ID, err)
		}
		r, err = s.Lookup(t.Context(), "expired")
		must(t, err)
		var high, low int64
		_, _ = fmt.Sscanf(r.ID, "%x-%x", &high, &low)
		v7 := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
		if !v7.MatchString(r.ID) || r.ID == goldenID || time.Since(time.UnixMilli(high<<16|low)).Abs() > time.Hour {
			t.Errorf("%q is not a new UUIDv7", r.ID)
		}
	})
}

func TestPurge(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		const expired = 1100 // More than two batches.
		rows := make([]string, expired)
		for i := range rows {
			rows[i] = fmt.Sprintf("(%s, '%s', 1, '%s', FALSE, %[1]s, NULL, 1, '', 0, 0, 0, %[4]d)", f.blob(fmt.Sprint(i)), goldenID, golden[i%3].state, i)
		}
		f.exec(t, "INSERT INTO belay_idempotency VALUES "+strings.Join(rows, ", "))
		f.insertRow(t, "kept", "success", "v", false, 1, 1, past, future)
		f.insertRow(t, "renewed", "pending", "", false, 1, 2, past, past)
		f.exec(t, fmt.Sprintf("INSERT INTO belay_leases VALUES (2, %d), (3, %d)", int64(future), int64(past)))

		// Beside it: another Purge, keys that come back to life, and an open transaction.
		const revived = 30
		s, finish := f.store(t, sqlstore.WithTimeout(time.Minute)), func() error { return nil }
		if f.Dialect != sqlstore.SQLite {
			finish = hold(t, f.store(t, sqlstore.WithSingleTx()), op("open"), f.post("open", nil))
		}
		var wg sync.WaitGroup
		var deleted [2]int64
		for i := range deleted {
			wg.Go(func() {
				var err error
				deleted[i], err = s.Purge(t.Context())
				if err != nil {
					t.Error(err)
				}
			})
		}
		for i := range revived {
			wg.Go(func() { wantResult(t, s, op(fmt.Sprint(i*35)), returning("new"), "new", false) })
		}
		wg.Wait()

		if n := deleted[0] + deleted[1]; n < expired-revived || n > expired {
			t.Errorf("deleted %d records, want about %d", n, expired)
		}
		f.wantRows(t, "belay_idempotency", revived+2)
		f.wantRows(t, "belay_leases WHERE holder IN (2, 3)", 1)
		must(t, finish())
	})
}

func TestPurgeSparesAKeyClaimedSinceItLooked(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		f.insertRow(t, "k", "success", "old", false, 1, 1, past, past)
		s := f.store(t, sqlstore.WithSingleTx(), sqlstore.WithTimeout(time.Minute))
		finish, purged := hold(t, s, op("k"), returning("new")), make(chan error)
		go func() {
			_, err := s.Purge(t.Context())
			purged <- err
		}()
		time.Sleep(200 * time.Millisecond) // It has seen the old row, and waits for the lock.
		must(t, finish())
		must(t, <-purged)
		wantResult(t, s, op("k"), returning("again"), "new", true)
	})
}
