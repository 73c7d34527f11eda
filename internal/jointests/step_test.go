package jointests

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	belayotel "github.com/belay/belay/contrib/otel"
	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

// eachStore runs test on every kind of store.
func eachStore(t *testing.T, test func(*testing.T, idempotent.Store)) {
	run := func(t *testing.T, name string, store idempotent.Store) {
		t.Run(name, func(t *testing.T) { test(t, store) })
	}
	redis := func(t *testing.T) idempotent.Store {
		client, prefix := testenv.Redis(t)
		return redisstore.New(client, redisstore.WithPrefix(prefix))
	}
	run(t, "memory", idempotent.NewMemoryStore())
	t.Run("redis", func(t *testing.T) { test(t, redis(t)) })
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		db := database.Migrated(t)
		store := sqlstore.New(db, database.Dialect)
		run(t, "default", store)
		run(t, "one transaction", sqlstore.New(db, database.Dialect, sqlstore.WithSingleTx()))
		if database.Dialect != sqlstore.Postgres {
			return
		}
		pool, poolErr := pgxpool.New(t.Context(), database.DSN)
		telemetry, telemetryErr := belayotel.New()
		if poolErr != nil || telemetryErr != nil {
			t.Fatal(poolErr, telemetryErr)
		}
		defer pool.Close()
		run(t, "pgx", pgxstore.New(pool))
		run(t, "pgx with one transaction", pgxstore.New(pool, sqlstore.WithSingleTx()))
		tiers := idempotent.NewTiered(telemetry.Store("sql", store), idempotent.WithFront(redis(t)), idempotent.WithLocalCache(1<<20))
		run(t, "tiered and measured", telemetry.Store("tiers", tiers))
	})
}

// saga is the attempts at one operation, and a record of the steps that they ran.
type saga struct {
	*testing.T
	store idempotent.Store
	op    idempotent.Op
	ran   []string
	keys  map[string][]string // by the step's name
}

func newSaga(t *testing.T, store idempotent.Store) *saga {
	op := idempotent.Op{Key: rand.Text(), Fingerprint: []byte("amount=5")}
	return &saga{T: t, store: store, op: op, keys: map[string][]string{}}
}

// attempt runs effect, and checks its error. A panic counts as errLater.
func (s *saga) attempt(want error, effect func(context.Context) error) {
	s.Helper()
	err := errLater
	func() {
		defer func() { _ = recover() }()
		err = attempt(s.Context(), s.store, s.op, effect)
	}()
	if !errors.Is(err, want) {
		s.Errorf("the attempt returned %v, want %v", err, want)
	}
}

// step runs a step that ends with outcome.
func (s *saga) step(ctx context.Context, name string, outcome error) error {
	got, err := idempotent.Step(ctx, name, func(ctx context.Context) (string, error) {
		s.ran = append(s.ran, fmt.Sprint(name, idempotent.Attempt(ctx)))
		s.keys[name] = append(s.keys[name], idempotent.ScopedKey(ctx))
		return "the " + name, outcome
	})
	if err == nil && got != "the "+name {
		s.Errorf("the step %s returned %q", name, got)
	}
	return err
}

func (s *saga) wantRan(steps string) {
	s.Helper()
	if !slices.Equal(s.ran, strings.Fields(steps)) {
		s.Errorf("the steps ran as %q, want %q", s.ran, steps)
	}
}

func dieInStep(ctx context.Context, name string) error {
	_, err := idempotent.Step(ctx, name, func(context.Context) (string, error) { panic("the process dies") })
	return err
}

var stepCases = map[string]func(*saga){
	"a retry resumes at the step that failed": func(s *saga) {
		s.attempt(errLater, func(ctx context.Context) error {
			return errors.Join(s.step(ctx, "reserve", nil), s.step(ctx, "charge", errLater))
		})
		s.attempt(errLater, func(context.Context) error { return errLater }) // It fails before any step.
		for range 2 {
			s.attempt(nil, func(ctx context.Context) error {
				return errors.Join(s.step(ctx, "reserve", nil), s.step(ctx, "charge", nil), s.step(ctx, "ship", nil))
			})
		}
		s.wantRan("reserve1 charge1 charge2 ship1")
		if charge := s.keys["charge"]; charge[0] != charge[1] || charge[0] == s.keys["reserve"][0] || charge[0] == s.op.Key {
			s.Errorf("the keys are %v", s.keys)
		}
	},

	"steps bind the key until they are undone": func(s *saga) {
		first, other := s.op.Fingerprint, []byte("amount=50")
		reserve := func(ctx context.Context) error { return errors.Join(s.step(ctx, "reserve", nil), errLater) }
		undo := func(ctx context.Context) error {
			return errors.Join(errLater, idempotent.UndoStep(ctx, "reserve", func(_ context.Context, result string) error {
				s.ran = append(s.ran, strings.ReplaceAll("undo "+result, " ", "-"))
				return nil
			}))
		}
		s.attempt(errLater, reserve)
		s.op.Fingerprint = other
		s.attempt(idempotent.ErrMismatch, reserve)
		s.op.Fingerprint = first
		for _, effect := range []func(context.Context) error{undo, undo, reserve, undo} {
			s.attempt(errLater, effect)
		}
		s.op.Fingerprint = other
		s.attempt(errLater, reserve)
		s.wantRan("reserve1 undo-the-reserve reserve1 undo-the-reserve reserve1")
		if keys := slices.Compact(slices.Sorted(slices.Values(s.keys["reserve"]))); len(keys) != 3 {
			s.Errorf("a step that was undone kept its key: %v", s.keys)
		}
	},

	"an unknown outcome holds the key": func(s *saga) {
		for range 2 {
			s.attempt(idempotent.ErrOutcomeUnknown, func(ctx context.Context) error {
				_ = s.step(ctx, "charge", context.DeadlineExceeded)
				return errLater
			})
		}
		s.wantRan("charge1")
	},

	"a step that was cut short is not run again": func(s *saga) {
		s.attempt(errLater, func(ctx context.Context) error { return dieInStep(ctx, "charge") })
		s.attempt(idempotent.ErrOutcomeUnknown, func(ctx context.Context) error { return s.step(ctx, "charge", nil) })
		s.wantRan("")
	},

	"RecoverStep gets past it": func(s *saga) {
		recoverAndRun := func(ctx context.Context, name string, acted bool) error {
			find := func(context.Context) (string, bool, error) { return "the " + name, acted, nil }
			return errors.Join(idempotent.RecoverStep(ctx, name, find), s.step(ctx, name, nil))
		}
		s.attempt(errLater, func(ctx context.Context) error { return dieInStep(ctx, "charge") })
		s.attempt(context.DeadlineExceeded, func(ctx context.Context) error { // It does not hold the key.
			return idempotent.RecoverStep(ctx, "charge", func(context.Context) (string, bool, error) { return "", false, context.DeadlineExceeded })
		})
		s.attempt(errLater, func(ctx context.Context) error {
			return errors.Join(recoverAndRun(ctx, "charge", true), dieInStep(ctx, "ship"))
		})
		s.attempt(nil, func(ctx context.Context) error {
			return errors.Join(recoverAndRun(ctx, "charge", false), recoverAndRun(ctx, "ship", false))
		})
		s.wantRan("ship2")
	},

	"steps that run together are all kept": func(s *saga) {
		for _, want := range []error{errLater, nil} {
			s.attempt(want, func(ctx context.Context) error {
				var group errgroup.Group
				for i := range 6 {
					group.Go(func() error {
						got, err := idempotent.Step(ctx, fmt.Sprint(i), func(context.Context) (bool, error) { return want != nil, nil })
						if !got {
							s.Errorf("step %d ran again, or failed with %v", i, err)
						}
						return err
					})
				}
				return errors.Join(group.Wait(), want)
			})
		}
	},

	"a consumer resumes too": func(s *saga) {
		applied := false
		consumer := idempotent.NewConsumer(s.store, idempotent.MessageID, func(ctx context.Context, _ idempotent.Message) error {
			err := s.step(ctx, "mail", nil)
			if err == nil && idempotent.Attempt(ctx) < 4 {
				return errLater
			}
			applied = err == nil
			return err
		}, idempotent.WithName("mailer"), idempotent.WithRetry(5, idempotent.Backoff{}), idempotent.WithBatch(4))
		messages := make(chan idempotent.Message, 1)
		messages <- idempotent.Message{ID: rand.Text()}
		close(messages)
		if err := consumer.Run(s.Context(), messages, func(idempotent.Message, error) {}); err != nil || !applied {
			s.Errorf("Run returned %v, and applied is %v", err, applied)
		}
		s.wantRan("mail1")
	},
}

func TestStepsOnEveryStore(t *testing.T) {
	t.Parallel()
	eachStore(t, func(t *testing.T, store idempotent.Store) {
		for name, test := range stepCases {
			t.Run(name, func(t *testing.T) { test(newSaga(t, store)) })
		}
	})
}

// The holder of a key in Redis pauses inside a step, and another takes the key.
func TestAHolderThatLostItsKeyStartsNoStepInRedis(t *testing.T) {
	t.Parallel()
	client, prefix := testenv.Redis(t)
	s := newSaga(t, redisstore.New(client, redisstore.WithPrefix(prefix)))
	s.attempt(idempotent.ErrLeaseLost, func(ctx context.Context) error {
		if err := client.HSet(ctx, prefix+"idem:"+s.op.Key, "lease_until", 0).Err(); err != nil {
			t.Error(err)
		}
		s.attempt(errLater, func(ctx context.Context) error { return errors.Join(s.step(ctx, "charge", nil), errLater) })
		if format := client.HGet(ctx, prefix+"idem:"+s.op.Key, "format").Val(); format != "2" {
			t.Errorf("a record with steps has the format %q, which an earlier release would run", format)
		}
		return s.step(ctx, "charge", nil)
	})
	s.attempt(nil, func(ctx context.Context) error { return s.step(ctx, "charge", nil) })
	s.wantRan("charge1")
	if record := client.HGetAll(t.Context(), prefix+"idem:"+s.op.Key).Val(); record["format"] != "1" || record["steps"] != "" {
		t.Errorf("the completed record is %v", record)
	}
}
