package consumertests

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
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

type (
	message = idempotent.Message
	handler = func(context.Context, message) error
)

var errDeclined = errors.New("declined")

// fixture is a database with a table of entries, a store in it, and a record of what the
// consumers on that store did.
type fixture struct {
	t        *testing.T
	database testenv.Database
	db       *sql.DB
	store    *sqlstore.Store
	// exec runs a statement in the transaction of the effect that ctx belongs to.
	exec func(ctx context.Context, statement string) error
	// largestBatch is the most calls that the store was given at once.
	largestBatch atomic.Int64

	mu      sync.Mutex
	steps   map[string][]string // by message ID, without the delays
	runs    map[string]int      // of the handler
	letters map[string]error
	acks    []message
}

// backend is a database, a client library and a mode of the store.
type backend struct {
	name     string
	create   func(testenv.T) testenv.Database
	pgx      bool
	singleTx bool
	onlyFull bool
}

var backends = []backend{
	{name: "postgres", create: testenv.Postgres},
	{name: "postgres, single", create: testenv.Postgres, singleTx: true, onlyFull: true},
	{name: "pgx, single", create: testenv.Postgres, pgx: true, singleTx: true},
	{name: "mysql", create: testenv.MySQL, onlyFull: true},
	{name: "mysql, single", create: testenv.MySQL, singleTx: true},
	{name: "sqlite", create: testenv.SQLite},
	{name: "sqlite, single", create: testenv.SQLite, singleTx: true, onlyFull: true},
}

var full = flag.Bool("full", false, "run each test on every backend")

// eachBackend leaves out some modes unless -full is given. A batch claims in the same way in both.
func eachBackend(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	for _, b := range backends {
		if b.onlyFull && !*full {
			continue
		}
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(t, newFixture(t, b))
		})
	}
}

func newFixture(t *testing.T, b backend) *fixture {
	f := &fixture{t: t, database: b.create(t), exec: execInTx}
	f.forget()
	f.db = f.database.Migrated(t)
	serial := map[sqlstore.Dialect]string{sqlstore.Postgres: "bigserial", sqlstore.MySQL: "BIGINT AUTO_INCREMENT", sqlstore.SQLite: "INTEGER"}[f.database.Dialect]
	f.mustExec("CREATE TABLE entries (seq " + serial + " PRIMARY KEY, id VARCHAR(64) NOT NULL)")

	var opts []sqlstore.Option
	if b.singleTx {
		opts = append(opts, sqlstore.WithSingleTx())
	}
	f.store = sqlstore.New(f.db, f.database.Dialect, opts...)
	if b.pgx {
		config, err := pgxpool.ParseConfig(f.database.DSN)
		check(t, err)
		config.MaxConns = 8
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		check(t, err)
		t.Cleanup(pool.Close)
		f.store, f.exec = pgxstore.New(pool, opts...), execInPgxTx
	}
	return f
}

// forget empties the record of what the consumers did.
func (f *fixture) forget() {
	f.steps, f.runs, f.letters, f.acks = make(map[string][]string), make(map[string]int), make(map[string]error), nil
}

func execInTx(ctx context.Context, statement string) error {
	tx, err := sqlstore.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, statement)
	}
	return err
}

func execInPgxTx(ctx context.Context, statement string) error {
	tx, err := pgxstore.Tx(ctx)
	if err == nil {
		_, err = tx.Exec(ctx, statement)
	}
	return err
}

func (f *fixture) mustExec(statement string) {
	f.t.Helper()
	_, err := f.db.ExecContext(f.t.Context(), statement)
	check(f.t, err)
}

func (f *fixture) count(query string) (n int) {
	f.t.Helper()
	check(f.t, f.db.QueryRowContext(f.t.Context(), query).Scan(&n))
	return n
}

// Do and DoBatch make the fixture a wrapper around its store.
func (f *fixture) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	return f.store.Do(ctx, op, effect)
}

func (f *fixture) DoBatch(ctx context.Context, calls []*idempotent.BatchCall) error {
	f.largestBatch.Store(max(f.largestBatch.Load(), int64(len(calls))))
	return f.store.DoBatch(ctx, calls)
}

func insertEntry(m message) string {
	return fmt.Sprintf("INSERT INTO entries (id) VALUES ('%s')", m.ID)
}

// book is a handler that writes an entry.
func (f *fixture) book(ctx context.Context, m message) error { return f.exec(ctx, insertEntry(m)) }

// bookThen is a handler that writes an entry, and then calls after for the messages with these IDs.
func (f *fixture) bookThen(after handler, ids ...string) handler {
	return func(ctx context.Context, m message) error {
		if err := f.book(ctx, m); err != nil {
			return err
		}
		if slices.Contains(ids, m.ID) {
			return after(ctx, m)
		}
		return nil
	}
}

func (f *fixture) consumer(handle handler, opts ...idempotent.ConsumerOption) *idempotent.Consumer {
	defaults := []idempotent.ConsumerOption{
		idempotent.WithName("ledger"),
		idempotent.WithRetry(3, idempotent.Backoff{}),
		idempotent.WithLogger(slog.New(slog.DiscardHandler)),
		idempotent.WithMessageHook(func(_ context.Context, e idempotent.MessageEvent) {
			f.mu.Lock()
			defer f.mu.Unlock()
			if e.Step != idempotent.MessageDelayed {
				f.steps[e.Message.ID] = append(f.steps[e.Message.ID], string(e.Step))
			}
		}),
	}
	return idempotent.NewConsumer(idempotent.NewTiered(f), idempotent.MessageID, func(ctx context.Context, m message) error {
		f.mu.Lock()
		f.runs[m.ID]++
		f.mu.Unlock()
		return handle(ctx, m)
	}, append(defaults, opts...)...)
}

func (f *fixture) keepLetters() idempotent.ConsumerOption {
	return idempotent.WithDeadLetter(func(_ context.Context, m message, cause error) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.letters[m.ID] = cause
		return nil
	})
}

func (f *fixture) ack(m message, err error) {
	if err != nil {
		f.t.Errorf("%s was returned: %v", m.ID, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.acks = append(f.acks, m)
}

// keyed makes a message of each ID. What precedes a "/" is its key.
func keyed(ids ...string) (messages []message) {
	for _, id := range ids {
		key, _, _ := strings.Cut(id, "/")
		messages = append(messages, message{ID: id, Key: key})
	}
	return messages
}

// numbered makes n messages that take turns among that many keys.
func numbered(n, keys int) (messages []message) {
	for i := range n {
		messages = append(messages, keyed(fmt.Sprintf("k%d/%05d", i%keys, i))...)
	}
	return messages
}

func deliveriesOf(messages []message) <-chan message {
	deliveries := make(chan message, len(messages))
	for _, m := range messages {
		deliveries <- m
	}
	close(deliveries)
	return deliveries
}

func (f *fixture) run(c *idempotent.Consumer, messages []message) {
	if err := c.Run(f.t.Context(), deliveriesOf(messages), f.ack); err != nil {
		f.t.Errorf("Run: %v", err)
	}
}

// runTogether gives a consumer with one lane all the messages while that lane is busy, so that
// they form one batch.
func (f *fixture) runTogether(handle handler, messages []message, opts ...idempotent.ConsumerOption) {
	deliveries, busy, queued := make(chan message), make(chan struct{}), make(chan struct{})
	const first, last = "(first)", "(last)"
	opts = append(opts, idempotent.WithLanes(1), idempotent.WithBatch(32), idempotent.WithMessageContext(func(ctx context.Context, m message) context.Context {
		if m.ID == first {
			close(busy)
			<-queued
		}
		return ctx
	}))
	c := f.consumer(func(ctx context.Context, m message) error {
		if m.ID == first || m.ID == last {
			return nil
		}
		return handle(ctx, m)
	}, opts...)
	go func() {
		defer close(deliveries)
		deliveries <- message{ID: first}
		<-busy
		for _, m := range messages {
			deliveries <- m
		}
		deliveries <- message{ID: last} // Once this is received, the others are in the queue.
		close(queued)
	}()
	if err := c.Run(f.t.Context(), deliveries, f.ack); err != nil {
		f.t.Errorf("Run: %v", err)
	}
}

// entries returns the IDs that have taken effect, in order.
func (f *fixture) entries() (ids []string) {
	rows, err := f.db.QueryContext(f.t.Context(), "SELECT id FROM entries ORDER BY seq")
	check(f.t, err)
	defer rows.Close()
	for rows.Next() {
		var id string
		check(f.t, rows.Scan(&id))
		ids = append(ids, id)
	}
	check(f.t, rows.Err())
	return ids
}

// wantEntries checks that exactly these messages took effect, each once, and that the IDs of each
// key were written in rising order.
func (f *fixture) wantEntries(want []message) {
	f.t.Helper()
	missing := make(map[string]bool)
	for _, m := range want {
		missing[m.ID] = true
	}
	last := make(map[string]string)
	for _, m := range keyed(f.entries()...) {
		if !missing[m.ID] || m.ID <= last[m.Key] {
			f.t.Fatalf("%s took effect, which is unwanted, repeated, or after %s", m.ID, last[m.Key])
		}
		delete(missing, m.ID)
		last[m.Key] = m.ID
	}
	if len(missing) > 0 {
		f.t.Errorf("these took no effect: %v", missing)
	}
}

func (f *fixture) wantSteps(id, steps string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got := strings.Join(f.steps[id], " "); got != steps {
		f.t.Errorf("%s went through %q, want %q; its letter is %v", id, got, steps, f.letters[id])
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
