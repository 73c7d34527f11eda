package storetests

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/lib/pq"
	_ "github.com/mattn/go-sqlite3"
	"github.com/redis/go-redis/v9/logging"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestMain(m *testing.M) {
	// The clients would log every fault that the tests cause.
	logging.Disable()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = mysql.SetLogger(&mysql.NopLogger{})
	_ = flag.Set("test.parallel", "8") // Most tests wait for a lease or a time limit. The flag exists.
	m.Run()
}

// backend is one driver's way to one kind of database.
type backend struct {
	name    string
	dialect sqlstore.Dialect
	create  func(testenv.T) testenv.Database
}

var (
	pgxStdlib = backend{"pgx", sqlstore.Postgres, testenv.Postgres}
	pgxNative = backend{"pgxpool", sqlstore.Postgres, testenv.Postgres}
	libPQ     = backend{"pq", sqlstore.Postgres, func(t testenv.T) testenv.Database {
		return testenv.Postgres(t).WithLibPQ()
	}}
	mariaDB = backend{"mysql", sqlstore.MySQL, testenv.MySQL}
	// Counts of rows, the way arguments travel and the session's zone all differ.
	mariaDBTuned = backend{"mysql-tuned", sqlstore.MySQL, func(t testenv.T) testenv.Database {
		d := testenv.MySQL(t)
		d.DSN += map[bool]string{true: "&", false: "?"}[strings.Contains(d.DSN, "?")] + "clientFoundRows=true&interpolateParams=true&time_zone=%27-08%3A00%27"
		return d
	}}
	modernc = backend{"modernc", sqlstore.SQLite, testenv.SQLite}
	// With no settings at all: a rollback journal, and no busy time-out.
	moderncBare = backend{"modernc-bare", sqlstore.SQLite, func(t testenv.T) testenv.Database {
		d := testenv.SQLite(t)
		d.DSN, _, _ = strings.Cut(d.DSN, "?")
		return d
	}}
	mattn = backend{"mattn", sqlstore.SQLite, func(t testenv.T) testenv.Database {
		d := moderncBare.create(t)
		d.Driver, d.DSN = "sqlite3", d.DSN+"?_journal_mode=WAL"
		if err := d.Open(t).Ping(); err != nil {
			testenv.Absent(t, "cgo", err)
		}
		return d
	}}

	postgreses  = []backend{pgxStdlib, pgxNative}
	servers     = []backend{pgxStdlib, pgxNative, mariaDB}
	dialects    = []backend{pgxStdlib, pgxNative, mariaDB, modernc}
	allBackends = slices.Concat(dialects, []backend{libPQ, mariaDBTuned, moderncBare, mattn})
)

// together runs subtests at once. They mostly wait, so t.Parallel's limit of one for
// each core would make them slow.
type together struct {
	t  *testing.T
	wg sync.WaitGroup
}

func (g *together) run(name string, test func(*testing.T)) { g.wg.Go(func() { g.t.Run(name, test) }) }

// databases limits how many are in use on each server, to keep well within its connections.
var databases = map[sqlstore.Dialect]chan struct{}{
	sqlstore.Postgres: make(chan struct{}, 5),
	sqlstore.MySQL:    make(chan struct{}, 5),
	sqlstore.SQLite:   make(chan struct{}, 4),
}

// each runs test on a new database of each backend, with Belay's tables and a ledger.
func each(t *testing.T, backends []backend, test func(*testing.T, *fixture)) {
	t.Parallel()
	onEach(t, backends, test)
}

// eachAlone is [each] for a test whose short leases must be renewed in time. On a machine that is
// busy with other tests, the store would be right to give them up. So no other test of this package
// runs beside it, and it is skipped with -short, with which the Makefile runs several packages at once.
func eachAlone(t *testing.T, backends []backend, test func(*testing.T, *fixture)) {
	if testing.Short() {
		t.Skip("it needs the machine to itself; make test-slow runs it")
	}
	onEach(t, backends, test)
}

func onEach(t *testing.T, backends []backend, test func(*testing.T, *fixture)) {
	g := together{t: t}
	defer g.wg.Wait()
	for _, b := range backends {
		g.run(b.name, func(t *testing.T) {
			databases[b.dialect] <- struct{}{}
			t.Cleanup(func() { <-databases[b.dialect] })
			f := &fixture{Database: b.create(t), native: b.name == pgxNative.name, conns: 4}
			f.db = f.Migrated(t)
			f.db.SetMaxOpenConns(3)
			f.exec(t, "CREATE TABLE ledger (op VARCHAR(100) NOT NULL, serial INTEGER UNIQUE)")
			test(t, f)
		})
	}
}

type fixture struct {
	testenv.Database
	native bool    // whether stores are on pgxpool
	conns  int     // the size of each store's pool
	db     *sql.DB // for the test's own statements
}

// store returns a store with a pool of its own, as another server would have.
func (f *fixture) store(t *testing.T, opts ...sqlstore.Option) *sqlstore.Store {
	t.Helper()
	return f.instance(t, opts...).Store
}

// instance is a store and its pool.
type instance struct {
	*sqlstore.Store
	// onPool runs a statement on the pool, outside any transaction.
	onPool func(ctx context.Context, query string) error
	// inUse and limit describe the pool.
	inUse, limit func() int
}

func (f *fixture) instance(t *testing.T, opts ...sqlstore.Option) instance {
	t.Helper()
	if !f.native {
		db := f.Open(t)
		db.SetMaxOpenConns(f.conns)
		return instance{
			Store: sqlstore.New(db, f.Dialect, opts...),
			onPool: func(ctx context.Context, query string) error {
				_, err := db.ExecContext(ctx, query)
				return err
			},
			inUse: func() int { return db.Stats().InUse },
			limit: func() int { return db.Stats().MaxOpenConnections },
		}
	}
	config, err := pgxpool.ParseConfig(f.DSN)
	must(t, err)
	config.MaxConns = int32(f.conns)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return instance{
		Store: pgxstore.New(pool, opts...),
		onPool: func(ctx context.Context, query string) error {
			_, err := pool.Exec(ctx, query)
			return err
		},
		inUse: func() int { return int(pool.Stat().AcquiredConns()) },
		limit: func() int { return int(pool.Stat().MaxConns()) },
	}
}

// sleep returns a statement that takes d on the server.
func (f *fixture) sleep(d time.Duration) string {
	if f.Dialect == sqlstore.Postgres {
		return fmt.Sprintf("SELECT pg_sleep(%f)", d.Seconds())
	}
	return fmt.Sprintf("SELECT SLEEP(%f)", d.Seconds())
}

// statements returns an effect that runs each statement, ignores its error, and returns outcome.
func (f *fixture) statements(outcome error, queries ...string) effect {
	return func(ctx context.Context) ([]byte, error) {
		for _, query := range queries {
			_ = f.inTx(ctx, query)
		}
		return []byte("done"), outcome
	}
}

// entry returns the statement that adds a row to the ledger.
func entry(op string) string { return "INSERT INTO ledger (op) VALUES ('" + op + "')" }

// inTx runs a statement in the effect's transaction, as a handler would.
func (f *fixture) inTx(ctx context.Context, query string) error {
	return testenv.ExecInEffect(ctx, f.native, query)
}

type effect = func(context.Context) ([]byte, error)

var errDeclined = errors.New("declined")

// post returns an effect that adds a row to the ledger, and then returns outcome.
func (f *fixture) post(op string, outcome error) effect {
	return func(ctx context.Context) ([]byte, error) {
		if err := f.inTx(ctx, entry(op)); err != nil {
			return nil, err
		}
		return []byte(op), outcome
	}
}

func (f *fixture) exec(t *testing.T, query string) {
	t.Helper()
	_, err := f.db.ExecContext(t.Context(), query)
	must(t, err)
}

// wantRows checks how many rows there are in from, which can have a WHERE.
func (f *fixture) wantRows(t *testing.T, from string, want int) {
	t.Helper()
	var got int
	must(t, f.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+from).Scan(&got))
	if got != want {
		t.Errorf("%s has %d rows, want %d", from, got, want)
	}
}

// modes runs test with a claim that commits first, and with WithSingleTx, on empty tables.
func (f *fixture) modes(t *testing.T, test func(t *testing.T, mode ...sqlstore.Option)) {
	t.Run("lease", func(t *testing.T) { test(t) })
	f.exec(t, "DELETE FROM ledger")
	f.exec(t, "DELETE FROM belay_idempotency")
	t.Run("single", func(t *testing.T) { test(t, sqlstore.WithSingleTx()) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
