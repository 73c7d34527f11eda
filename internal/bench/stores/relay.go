package main

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
)

var heldRows = flag.Int("held", 1_000_000, "how many rows wait behind the relay's refused key")

func relays(env *environment) (tables []bench.Table) {
	for _, server := range []struct {
		name   string
		create func(testenv.T) testenv.Database
	}{{"PostgreSQL", testenv.Postgres}, {"MySQL", testenv.MySQL}} {
		var runs []*relayRun // They take long to fill, so both tables use the same ones.
		for _, delay := range []time.Duration{5 * time.Millisecond, 0} {
			title := fmt.Sprintf("Relay on %s, publishing in %v: time for each healthy message; throughput is 1/ratio", server.name, delay)
			tables = append(tables, env.table(title, 5, func() (entries []bench.Entry) {
				if runs == nil {
					runs = disturbances(env.lasting, server.create)
				}
				for _, r := range runs {
					r.delay = delay
					entries = append(entries, bench.Entry{Name: r.name, Measure: r.measure})
				}
				return entries
			}))
		}
		tables = append(tables, env.table("Idle relay on "+server.name+": median from commit to publish", 3, func() []bench.Entry {
			env.lasting.close()
			return wakeUps(env, server.create(env))
		}))
	}
	return tables
}

func disturbances(env *environment, create func(testenv.T) testenv.Database) []*relayRun {
	entry := func(name string, disturb func(*relayRun)) *relayRun {
		r := &relayRun{Database: create(env), name: name}
		r.db = r.Migrated(env)
		disturb(r)
		return r
	}
	return []*relayRun{
		entry("undisturbed", func(*relayRun) {}),
		entry("one publish in 200 times out", func(r *relayRun) { r.hangs = true }),
		entry("a hot key", func(r *relayRun) { r.fill("hot", 100_000, 1) }),
		entry(fmt.Sprint(*heldRows, " held rows"), func(r *relayRun) { r.fill("refused", *heldRows, 1) }),
	}
}

// relayRun is an outbox with a disturbance in it, and a broker that takes delay over a message.
type relayRun struct {
	testenv.Database
	name  string
	db    *sql.DB
	delay time.Duration
	hangs bool
}

// fill adds messages, which take turns among that many keys.
func (r *relayRun) fill(topic string, count, keys int) {
	numbers, cast := fmt.Sprintf("generate_series(1, %d) n", count), "::bytea"
	if r.Dialect == sqlstore.MySQL {
		digit := "(SELECT 0 AS d" + strings.Repeat(" UNION ALL SELECT 0", 9) + ") d"
		var digits []string
		for place := 1; place < count; place *= 10 {
			digits = append(digits, digit+strconv.Itoa(place))
		}
		numbers, cast = fmt.Sprintf("(SELECT ROW_NUMBER() OVER () AS n FROM %s LIMIT %d) numbers", strings.Join(digits, ", "), count), ""
	}
	key := fmt.Sprintf("CONCAT('%s', n %% %d)", topic, keys)
	bench.Must(r.db.Exec(fmt.Sprintf(`INSERT INTO belay_outbox (format, lane, message_id, topic, order_key, headers, value, created_at, attempts)
		SELECT 1, CONCAT('lane:', MD5(%[1]s))%[2]s, 'id', '%[3]s', %[1]s%[2]s, '', REPEAT('v', 100)%[2]s, 0, 0 FROM %[4]s`, key, cast, topic, numbers)))
}

// measure starts a relay, and times it until it has published 99% of some new messages. Each
// has a key of its own. The last 1% leaves room for those whose publish hangs.
func (r *relayRun) measure() time.Duration {
	const healthy, enough = 5000, 4950
	var before int64
	bench.Check(r.db.QueryRow("SELECT COALESCE(MAX(seq), 0) FROM belay_outbox").Scan(&before))
	r.fill("healthy", healthy, healthy)

	var calls, published atomic.Int64
	done := make(chan time.Time, 1)
	start := time.Now()
	stop := startRelay(sqlstore.New(r.db, r.Dialect), func(ctx context.Context, m idempotent.Message) error {
		if r.hangs && calls.Add(1)%200 == 0 {
			<-ctx.Done()
			return ctx.Err()
		}
		time.Sleep(r.delay)
		if m.Topic == "refused" {
			return errors.New("refused")
		}
		if m.Topic == "healthy" && published.Add(1) == enough {
			done <- time.Now()
		}
		return nil
	})
	took := (<-done).Sub(start)
	stop()
	bench.Must(r.db.Exec(fmt.Sprint("DELETE FROM belay_outbox WHERE seq > ", before)))
	return took / enough
}

func startRelay(s *sqlstore.Store, publish func(context.Context, idempotent.Message) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		err := sqlstore.NewOutbox(s, sqlstore.WithRelayLogger(slog.New(slog.DiscardHandler))).Relay(ctx, publish)
		if !errors.Is(err, context.Canceled) {
			bench.Check(err)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// wakeUps compares the ways in which a relay learns of a commit. Each is a function that
// commits one message, and returns the time at which the commit returned.
func wakeUps(env *environment, d testenv.Database) []bench.Entry {
	ctx := context.Background()
	db := d.Migrated(env)
	store := sqlstore.New(db, d.Dialect)
	outbox := sqlstore.NewOutbox(store)
	entry := func(name string, relayOn *sqlstore.Store, commit func() time.Time) bench.Entry {
		return bench.Entry{Name: name, Measure: func() time.Duration { return medianDelay(relayOn, commit) }}
	}
	entries := []bench.Entry{
		entry("no wake-up: plain SQL", store, func() time.Time {
			(&relayRun{Database: d, db: db}).fill("events", 2, 1)
			return time.Now()
		}),
		entry("Enqueue", store, func() time.Time { return enqueueInEffect(store, outbox) }),
		entry("EnqueueTx", store, func() time.Time {
			tx := bench.Must(db.Begin())
			bench.Check(outbox.EnqueueTx(ctx, tx, idempotent.Message{Topic: "events"}))
			bench.Check(tx.Commit())
			return time.Now()
		}),
	}
	if d.Dialect != sqlstore.Postgres {
		return entries
	}
	pool := bench.Must(pgxpool.New(ctx, d.DSN))
	env.Cleanup(pool.Close)
	return append(entries, entry("Enqueue in another process, pgxstore", pgxstore.New(pool), startProducer(env, d)))
}

func medianDelay(s *sqlstore.Store, commit func() time.Time) time.Duration {
	published := make(chan time.Time, 2)
	defer startRelay(s, func(context.Context, idempotent.Message) error {
		published <- time.Now()
		return nil
	})()
	delays := make([]time.Duration, 15)
	for i := range delays {
		time.Sleep(20*time.Millisecond + rand.N(80*time.Millisecond)) //nolint:gosec // The commit falls anywhere between two polls.
		for len(published) > 0 {
			<-published
		}
		committed := commit()
		delays[i] = (<-published).Sub(committed)
	}
	slices.Sort(delays)
	return delays[len(delays)/2]
}

func enqueueInEffect(s *sqlstore.Store, o *sqlstore.Outbox) time.Time {
	op := idempotent.Op{Key: fmt.Sprint(os.Getpid(), "-", serial.Add(1))}
	bench.Must(s.Do(context.Background(), op, func(ctx context.Context) ([]byte, error) {
		return nil, o.Enqueue(ctx, idempotent.Message{Topic: "events"})
	}))
	return time.Now()
}

// producerVariable, set to a DSN, makes this program run [produce] and nothing else.
const producerVariable = "BELAY_BENCH_PRODUCER"

// produce commits a message for each line of input, and prints the time of each commit.
func produce(dsn string) {
	store := pgxstore.New(bench.Must(pgxpool.New(context.Background(), dsn)))
	outbox := sqlstore.NewOutbox(store)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(enqueueInEffect(store, outbox).UnixNano())
	}
}

func startProducer(env *environment, d testenv.Database) (commit func() time.Time) {
	cmd := exec.Command(bench.Must(os.Executable())) //nolint:gosec // It is this program.
	cmd.Env = append(os.Environ(), producerVariable+"="+d.DSN)
	requests, answers := bench.Must(cmd.StdinPipe()), bench.Must(cmd.StdoutPipe())
	bench.Check(cmd.Start())
	env.Cleanup(func() {
		requests.Close()
		bench.Check(cmd.Wait())
	})
	return func() time.Time {
		var committed int64
		bench.Must(fmt.Fprintln(requests))
		bench.Must(fmt.Fscanln(answers, &committed))
		return time.Unix(0, committed)
	}
}
