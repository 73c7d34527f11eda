package outboxtests

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestMain(m *testing.M) {
	_ = mysql.SetLogger(&mysql.NopLogger{}) // It would log every fault that the tests cause.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = flag.Set("test.parallel", "5") // Most tests wait for a server or a time limit. The flag exists.
	m.Run()
}

type (
	message   = idempotent.Message
	publisher = func(context.Context, message) error
)

const card = "4111111111111111"

var errRefused = errors.New("refused the card " + card)

type backend struct {
	name   string
	create func(testenv.T) testenv.Database
}

var (
	servers  = []backend{{"postgres", testenv.Postgres}, {"pgxstore", testenv.Postgres}, {"mysql", testenv.MySQL}}
	sqlite   = []backend{{"sqlite", testenv.SQLite}}
	backends = slices.Concat(servers, sqlite)
	// dialects is for tests in which the kind of pool plays no part.
	dialects = []backend{servers[0], servers[2], sqlite[0]}
)

// each runs test on a new database of each backend, with Belay's tables and a ledger.
// They mostly wait, so all run at once, which t.Parallel would not allow on few cores.
func each(t *testing.T, on []backend, test func(*testing.T, *fixture)) {
	t.Parallel()
	var all sync.WaitGroup
	defer all.Wait()
	for _, b := range on {
		all.Go(func() {
			t.Run(b.name, func(t *testing.T) {
				databases <- struct{}{}
				t.Cleanup(func() { <-databases })
				f := &fixture{Database: b.create(t), create: b.create, t: t, native: b.name == "pgxstore"}
				f.db = f.Migrated(t)
				f.exec("CREATE TABLE ledger (entry VARCHAR(100) NOT NULL)")
				test(t, f)
			})
		})
	}
}

// databases limits how many are in use, to keep well within a server's connections.
var databases = make(chan struct{}, 8)

type fixture struct {
	testenv.Database
	create func(testenv.T) testenv.Database // makes another of its kind
	t      *testing.T
	native bool    // whether stores are on pgxpool
	db     *sql.DB // for the test's own statements
}

// store has a pool of its own, as another instance's would.
func (f *fixture) store(opts ...sqlstore.Option) *sqlstore.Store {
	if f.native {
		return pgxstore.New(f.pgxPool(), opts...)
	}
	db := f.Open(f.t)
	db.SetMaxOpenConns(4)
	return sqlstore.New(db, f.Dialect, opts...)
}

func (f *fixture) pgxPool() *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(f.DSN)
	must(f.t, err)
	config.MaxConns = 4
	pool, err := pgxpool.NewWithConfig(f.t.Context(), config)
	must(f.t, err)
	f.t.Cleanup(pool.Close)
	return pool
}

func newOutbox(s *sqlstore.Store, opts ...sqlstore.OutboxOption) *sqlstore.Outbox {
	return sqlstore.NewOutbox(s, append(opts, sqlstore.WithRelayInterval(10*time.Millisecond))...)
}

// begin enqueues messages in a transaction of the caller's own, and leaves it open.
func (f *fixture) begin(o *sqlstore.Outbox, messages ...message) (commit, rollback func()) {
	t, ctx := f.t, f.t.Context()
	t.Helper()
	if f.native {
		pool := f.pgxPool()
		tx, err := pool.Begin(ctx)
		must(t, err)
		t.Cleanup(func() { _ = tx.Rollback(context.WithoutCancel(ctx)) })
		must(t, pgxstore.EnqueueTx(ctx, o, tx, messages...))
		endWith := func(end func(context.Context) error) func() {
			return func() {
				must(t, end(ctx))
				pool.Close()
			}
		}
		return endWith(tx.Commit), endWith(tx.Rollback)
	}
	tx, err := f.db.BeginTx(ctx, nil)
	must(t, err)
	must(t, o.EnqueueTx(ctx, tx, messages...))
	return func() { must(t, tx.Commit()) }, func() { must(t, tx.Rollback()) }
}

func (f *fixture) enqueue(o *sqlstore.Outbox, messages ...message) {
	f.t.Helper()
	commit, _ := f.begin(o, messages...)
	commit()
}

// post adds an entry to the ledger in the effect's transaction, as a handler would.
func (f *fixture) post(ctx context.Context, entry string) error {
	query := "INSERT INTO ledger (entry) VALUES ('" + entry + "')"
	return testenv.ExecInEffect(ctx, f.native, query)
}

func (f *fixture) exec(query string) {
	f.t.Helper()
	_, err := f.db.ExecContext(f.t.Context(), query)
	must(f.t, err)
}

// rows returns a query's rows, each as its quoted columns.
func (f *fixture) rows(query string) (all []string) {
	f.t.Helper()
	rows, err := f.db.QueryContext(f.t.Context(), query)
	must(f.t, err)
	defer rows.Close()
	names, err := rows.Columns()
	must(f.t, err)
	for rows.Next() {
		columns, into, texts := make([]sql.NullString, len(names)), []any{}, []any{}
		for i := range columns {
			into = append(into, &columns[i])
		}
		must(f.t, rows.Scan(into...))
		for _, c := range columns {
			texts = append(texts, map[bool]string{true: fmt.Sprintf("%+q", c.String), false: "NULL"}[c.Valid])
		}
		line := fmt.Sprintln(texts...)
		all = append(all, line[:len(line)-1])
	}
	must(f.t, rows.Err())
	return all
}

// count returns how many rows there are in from, which can have a WHERE.
func (f *fixture) count(from string) (n int) {
	f.t.Helper()
	must(f.t, f.db.QueryRowContext(f.t.Context(), "SELECT COUNT(*) FROM "+from).Scan(&n))
	return n
}

func (f *fixture) awaitCount(from string, want int) {
	f.t.Helper()
	await(f.t, "the rows of "+from, func() int { return f.count(from) }, want)
}

func (f *fixture) wantLedger(entries ...string) {
	f.t.Helper()
	var quoted []string
	for _, e := range entries {
		quoted = append(quoted, fmt.Sprintf("%q", e))
	}
	equal(f.t, "the ledger", f.rows("SELECT entry FROM ledger ORDER BY entry"), quoted)
}

// background runs job until stop is called or the test ends.
func background(t *testing.T, job func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- job(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("a job ended with %v, and not by being cancelled", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func relay(t *testing.T, o *sqlstore.Outbox, publish publisher) (stop func()) {
	return background(t, func(ctx context.Context) error { return o.Relay(ctx, publish) })
}

// broker remembers the messages that it is given.
type broker struct {
	mu  sync.Mutex
	got []message
}

func (b *broker) publish(_ context.Context, m message) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.got = append(b.got, m)
	return nil
}

func (b *broker) messages() []message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.got)
}

func (b *broker) ids() (ids []string) {
	for _, m := range b.messages() {
		ids = append(ids, m.ID)
	}
	return ids
}

// events returns a message for each ID. Its key is the ID's first letter.
func events(ids ...string) (messages []message) {
	for _, id := range ids {
		messages = append(messages, message{Topic: "events", ID: id, Key: id[:1], Value: []byte(id)})
	}
	return messages
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}

func differ[T any](got, want T) error {
	if g, w := fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want); g != w {
		return fmt.Errorf("\n got %s\nwant %s", g, w)
	}
	return nil
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if err := differ(got, want); err != nil {
		t.Errorf("%s:%v", what, err)
	}
}

func await[T any](t *testing.T, what string, get func() T, want T) {
	t.Helper()
	testenv.Eventually(t, what, func() error { return differ(get(), want) })
}

// behindProxy returns a fixture whose stores reach f's database over a line that can fail.
func (f *fixture) behindProxy() (*fixture, *testenv.Line) {
	via := *f
	var line *testenv.Line
	via.Database, line = f.OverLine(f.t)
	return &via, line
}
