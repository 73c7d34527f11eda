package consumertests

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// serviceVariable makes the test binary a service that consumes a list of messages. It holds
// that service, as JSON.
const serviceVariable = "BELAY_CONSUMERTEST_SERVICE"

// crashStatus is the exit status of a service whose handler killed it.
const crashStatus = 42

// service is a process that is given all of its messages again at each start. The handler
// kills it at each message whose ID has "poison".
type service struct {
	Database testenv.Database
	SingleTx bool
	// RedisAddr, if it is set, makes Redis the store. Entries are then written outside any transaction.
	RedisAddr, RedisPrefix string

	IDs      []string
	Attempts int
	Batch    int
	// Neighbours is how long the other messages take, so that they are running at a crash.
	Neighbours time.Duration
	// Mended is true once the handler no longer kills the process.
	Mended bool
	// Via is "Run", "Process" or "Redeliver".
	Via string
}

func TestMain(m *testing.M) {
	text := os.Getenv(serviceVariable)
	if text == "" {
		_ = flag.Set("test.parallel", "5") // Most tests wait for a server or a time limit. The flag exists.
		m.Run()
		return
	}
	var s service
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		log.Fatal(err)
	}
	if err := s.serve(); err != nil {
		log.Fatal(err)
	}
}

func (s service) serve() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	db, err := sql.Open(s.Database.Driver, s.Database.DSN)
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(6)
	db.SetMaxIdleConns(6)
	const lease = 300 * time.Millisecond
	opts := []sqlstore.Option{sqlstore.WithLease(lease)}
	if s.SingleTx {
		// No lease can run out within the test, so none is waited for.
		opts = []sqlstore.Option{sqlstore.WithSingleTx(), sqlstore.WithLease(time.Hour)}
	}
	inSQL := sqlstore.New(db, s.Database.Dialect, opts...)
	store, book := idempotent.Store(inSQL), execInTx
	if s.RedisAddr != "" {
		store = redisstore.New(redis.NewClient(&redis.Options{Addr: s.RedisAddr}), redisstore.WithPrefix(s.RedisPrefix), redisstore.WithLease(lease))
		book = func(ctx context.Context, statement string) error {
			_, err := db.ExecContext(ctx, statement)
			return err
		}
	}

	letters := sqlstore.NewDeadLetters(inSQL, nil)
	consumer := idempotent.NewConsumer(store, idempotent.MessageID, func(ctx context.Context, m message) error {
		if strings.Contains(m.ID, "poison") && !s.Mended {
			time.Sleep(s.Neighbours / 2)
			os.Exit(crashStatus)
		}
		time.Sleep(s.Neighbours)
		return book(ctx, insertEntry(m))
	}, idempotent.WithName("ledger"), idempotent.WithLanes(4), idempotent.WithBatch(max(s.Batch, 1)),
		idempotent.WithRetry(s.Attempts, idempotent.Backoff{}), idempotent.WithDeadLetter(letters.Add), idempotent.WithLogger(slog.New(slog.DiscardHandler)))

	switch s.Via {
	case "Process":
		for _, m := range keyed(s.IDs...) {
			err = errors.Join(err, consumer.Process(ctx, m))
		}
		return err
	case "Redeliver":
		go func() { log.Fatal(letters.Redeliver(ctx, consumer)) }()
		for waiting := 1; err == nil && waiting > 0; time.Sleep(10 * time.Millisecond) {
			err = db.QueryRowContext(ctx, "SELECT COUNT(*) FROM belay_dead_letters WHERE state = 'retry'").Scan(&waiting)
		}
		return err
	}
	return consumer.Run(ctx, deliveriesOf(keyed(s.IDs...)), func(m message, err error) {
		if err != nil {
			log.Fatalf("%s was returned: %v", m.ID, err)
		}
	})
}

// crashes starts the service until it gets through its messages, and returns how often it died.
func (s service) crashes(t *testing.T) int {
	t.Helper()
	config, err := json.Marshal(s)
	check(t, err)
	self, err := os.Executable()
	check(t, err)
	for crashes := range 20 {
		cmd := exec.CommandContext(t.Context(), self)
		cmd.Env = append(os.Environ(), serviceVariable+"="+string(config))
		output, err := cmd.CombinedOutput()
		if err == nil {
			return crashes
		}
		if cmd.ProcessState.ExitCode() != crashStatus {
			t.Fatalf("the service failed: %v\n%s", err, output)
		}
	}
	t.Fatal("the service crashes at every start")
	return 0
}

func (f *fixture) service(b backend, ids ...string) service {
	return service{Database: f.database, SingleTx: b.singleTx, IDs: ids, Attempts: 3}
}

// wantOnlyPoisonGivenUp checks that the poison is dead-lettered, and that all else took effect.
func (f *fixture) wantOnlyPoisonGivenUp(s service) {
	f.t.Helper()
	var poison, letters []string
	for _, id := range s.IDs {
		if strings.Contains(id, "poison") {
			poison = append(poison, id)
		}
	}
	for letter, err := range sqlstore.NewDeadLetters(f.store, nil).All(f.t.Context(), "") {
		check(f.t, err)
		letters = append(letters, letter.Message.ID)
		if !strings.Contains(letter.Cause, "process died") || letter.Attempts != max(s.Attempts, 2) {
			f.t.Errorf("%s was given up after %d attempts, for %q", letter.Message.ID, letter.Attempts, letter.Cause)
		}
	}
	if !slices.Equal(slices.Sorted(slices.Values(letters)), poison) {
		f.t.Errorf("the dead letters are %v", letters)
	}
	f.wantEntries(without(keyed(s.IDs...), poison...))
}

func eachSQLBackend(t *testing.T, test func(*testing.T, *fixture, backend)) {
	t.Parallel()
	for _, b := range backends {
		if !b.pgx {
			t.Run(b.name, func(t *testing.T) {
				t.Parallel()
				test(t, newFixture(t, b), b)
			})
		}
	}
}

func TestAMessageThatKillsTheProcessIsDeadLetteredAndItsNeighboursAreNot(t *testing.T) {
	eachSQLBackend(t, func(t *testing.T, f *fixture, b backend) {
		s := f.service(b, "a/1", "b/1-poison", "c/1", "d/1", "a/2", "b/2", "e/1")
		s.Neighbours = 40 * time.Millisecond
		if crashes := s.crashes(t); crashes != 3 {
			t.Errorf("it crashed %d times", crashes)
		}
		f.wantOnlyPoisonGivenUp(s)
		if crashes := s.crashes(t); crashes != 0 {
			t.Errorf("when the broker repeated it, it crashed %d more times", crashes)
		}
	})
}

func TestCrashesAreCountedInEveryKindOfRun(t *testing.T) {
	t.Parallel()
	var deep []string
	for _, m := range numbered(300, 4) {
		deep = append(deep, m.ID)
	}
	for name, test := range map[string]struct {
		change      func(*service)
		least, most int
	}{
		"in batches":          {func(s *service) { s.Batch, s.IDs = 32, slices.Insert(deep[:60:60], 40, "p/poison") }, 3, 3},
		"pushed":              {func(s *service) { s.Via = "Process" }, 3, 3},
		"with one attempt":    {func(s *service) { s.Attempts, s.Neighbours = 1, 40*time.Millisecond }, 2, 2},
		"long after a start":  {func(s *service) { s.IDs = slices.Concat(deep, []string{"k0/poison"}) }, 3, 4},
		"among other killers": {func(s *service) { s.IDs, s.Neighbours = append(s.IDs, "e/poison", "f/poison"), 40*time.Millisecond }, 7, 9},
	} {
		for _, b := range backends[:2] {
			t.Run(name+"/"+b.name, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, b)
				s := f.service(b, "a/1", "b/poison", "c/1", "d/1")
				test.change(&s)
				if crashes := s.crashes(t); crashes < test.least || crashes > test.most {
					t.Errorf("it crashed %d times", crashes)
				}
				f.wantOnlyPoisonGivenUp(s)
			})
		}
	}
}

func TestCrashesAreCountedOnRedis(t *testing.T) {
	t.Parallel()
	b := backend{create: testenv.SQLite}
	f := newFixture(t, b)
	s := f.service(b, "a/1-poison", "a/2")
	client, prefix := testenv.Redis(t)
	s.RedisAddr, s.RedisPrefix = client.Options().Addr, prefix
	if crashes := s.crashes(t); crashes != 3 {
		t.Errorf("it crashed %d times", crashes)
	}
	f.wantOnlyPoisonGivenUp(s)
}

func TestADeadLetterThatKilledTheProcessCanBeRetried(t *testing.T) {
	t.Parallel()
	b := backends[0]
	f := newFixture(t, b)
	s := f.service(b, "a/poison")
	s.Attempts = 2
	s.crashes(t)

	s.Via = "Redeliver"
	f.mustExec("UPDATE belay_dead_letters SET state = 'retry'")
	if crashes := s.crashes(t); crashes < 1 || crashes > 2 {
		t.Errorf("before it was mended, a retry crashed %d times", crashes)
	}
	f.wantOnlyPoisonGivenUp(s)

	s.Mended = true
	f.mustExec("UPDATE belay_dead_letters SET state = 'retry'")
	s.crashes(t)
	f.wantEntries(keyed("a/poison"))
}

func TestCountingCrashesCostsACommitOnlyWhereOneIsSuspected(t *testing.T) {
	t.Parallel()
	f := newFixture(t, backend{create: testenv.Postgres, singleTx: true})
	messages := numbered(200, 1)
	messages[190].Redelivered = true
	var traced []int
	f.run(f.consumer(func(ctx context.Context, m message) error {
		// Another connection sees the key only if something has committed it.
		if _, err := f.store.Lookup(ctx, idempotent.ScopedKey(ctx)); err == nil {
			traced = append(traced, slices.IndexFunc(messages, func(other message) bool { return other.ID == m.ID }))
		}
		return nil
	}), messages)
	if len(traced) != 129 || fmt.Sprint(traced[127:]) != "[127 190]" {
		t.Errorf("these messages left a trace: %v", traced)
	}
}
