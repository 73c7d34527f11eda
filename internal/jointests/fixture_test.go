package jointests

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// TestMain drops the log, in which the faults that the tests cause would hide their failures.
func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = flag.Set("test.parallel", "4") // Much of the time goes in waiting for a server. The flag exists.
	m.Run()
}

var errLater = errors.New("the effect fails later")

// fixture is a store, and a table "items" that its effects write to.
type fixture struct {
	*testing.T
	database testenv.Database
	pool     *sql.DB
	store    *sqlstore.Store
	db       *sql.DB // joined
}

func newFixture(t *testing.T, database testenv.Database, opts ...sqlstore.Option) *fixture {
	f := &fixture{T: t, database: database, pool: database.Migrated(t)}
	f.must(exec(t.Context(), f.pool, "CREATE TABLE items (name VARCHAR(40) PRIMARY KEY)"))
	return f.with(t, opts...)
}

// with returns a fixture with an empty table and another store, in the same database.
func (f *fixture) with(t *testing.T, opts ...sqlstore.Option) *fixture {
	g := &fixture{T: t, database: f.database, pool: f.pool, store: sqlstore.New(f.pool, f.database.Dialect, opts...)}
	g.db = sqlstore.Join(g.store)
	t.Cleanup(func() { g.db.Close() })
	g.must(exec(t.Context(), g.pool, "DELETE FROM items"))
	return g
}

// runCases runs each case on each database, by default and with WithSingleTx. A database takes a while
// to make, so the cases share one.
func runCases(t *testing.T, cases map[string]func(*fixture)) {
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		shared := newFixture(t, database)
		for name, test := range cases {
			t.Run(name, func(t *testing.T) { test(shared.with(t)) })
			t.Run(name+" with one transaction", func(t *testing.T) { test(shared.with(t, sqlstore.WithSingleTx())) })
		}
	})
}

func (f *fixture) is(d sqlstore.Dialect) bool { return f.database.Dialect == d }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) wantError(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Errorf("got the error %v, want %v", err, want)
	}
}

// do runs effect under a new key.
func (f *fixture) do(effect func(context.Context) error) error {
	return attempt(f.Context(), f.store, idempotent.Op{Key: rand.Text()}, effect)
}

func attempt(ctx context.Context, store idempotent.Store, op idempotent.Op, effect func(context.Context) error) error {
	_, err := store.Do(ctx, op, func(ctx context.Context) ([]byte, error) { return nil, effect(ctx) })
	return err
}

type execer interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
}

func exec(ctx context.Context, on execer, statement string) error {
	_, err := on.ExecContext(ctx, statement)
	return err
}

func insert(name string) string { return "INSERT INTO items VALUES ('" + name + "')" }

func add(ctx context.Context, on execer, name string) error { return exec(ctx, on, insert(name)) }

func (f *fixture) begin(ctx context.Context) *sql.Tx {
	f.Helper()
	tx, err := f.db.BeginTx(ctx, nil)
	f.must(err)
	return tx
}

func (f *fixture) items(ctx context.Context, db *sql.DB) []string {
	f.Helper()
	rows, err := db.QueryContext(ctx, "SELECT name FROM items ORDER BY name")
	f.must(err)
	defer rows.Close()
	var names []string
	for rows.Next() {
		var name string
		f.must(rows.Scan(&name))
		names = append(names, name)
	}
	f.must(rows.Err())
	return names
}

// wantItems checks what has been committed. names are in order, with spaces between them.
func (f *fixture) wantItems(names string) {
	f.Helper()
	if got := f.items(f.Context(), f.pool); !slices.Equal(got, strings.Fields(names)) {
		f.Errorf("the table has %q, want %q", got, names)
	}
}

// elsewhere calls do on another goroutine, and waits for it.
func elsewhere(do func() error) error {
	done := make(chan error)
	go func() { done <- do() }()
	return <-done
}
