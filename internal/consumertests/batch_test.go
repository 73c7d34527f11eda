package consumertests

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func without(messages []message, ids ...string) []message {
	return slices.DeleteFunc(slices.Clone(messages), func(m message) bool { return slices.Contains(ids, m.ID) })
}

func TestABatchCommitsTogetherAndIsRemembered(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		messages := numbered(20, 3)
		f.runTogether(func(ctx context.Context, m message) error {
			if key := idempotent.ScopedKey(ctx); key != idempotent.Key("msg.ledger", m.ID) || idempotent.Attempt(ctx) != 1 {
				t.Errorf("%s runs as %q, in attempt %d", m.ID, key, idempotent.Attempt(ctx))
			}
			if m.ID == "k0/00003" && len(f.entries()) > 0 {
				t.Error("the message before it in the batch has committed by itself")
			}
			return f.book(ctx, m)
		}, messages)
		f.wantEntries(messages)

		// Old and new messages are mixed, and one comes twice.
		more := slices.Concat(messages[10:], keyed("k0/a", "k0/a", "k0/b"))
		f.runTogether(f.book, more)
		f.run(f.consumer(f.book), more)
		f.wantEntries(slices.Concat(messages, keyed("k0/a", "k0/b")))
		f.wantSteps("k0/00012", "applied duplicate duplicate")
		f.wantSteps("k0/a", "applied duplicate duplicate duplicate")
		if open := f.count("SELECT COUNT(*) FROM belay_idempotency WHERE state <> 'success'"); open > 0 {
			t.Errorf("%d records are not completed", open)
		}
	})
}

func TestAFailingMessageIsSetAsideFromItsBatch(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		for name, fail := range map[string]handler{
			"an error":        func(context.Context, message) error { return errDeclined },
			"a panic":         func(context.Context, message) error { panic("a bug") },
			"a bad statement": func(ctx context.Context, _ message) error { return f.exec(ctx, "INSERT INTO missing VALUES (1)") },
		} {
			f.forget()
			f.mustExec("DELETE FROM entries")
			messages := keyed("a/1", "a/2", "b/1", "b/2", "b/3", "c/1", "d/1", "e/1")
			f.runTogether(f.bookThen(fail, "b/2", "d/1"), messages, f.keepLetters(), idempotent.WithName(name))
			f.wantEntries(without(messages, "b/2", "d/1"))
			for _, m := range without(messages, "b/2", "d/1") {
				f.wantSteps(m.ID, "applied")
			}
			f.wantSteps("b/2", "retried retried dead_lettered")
			if f.runs["b/2"] != 3 || f.runs["b/3"] != 1 || f.runs["a/1"] > 2 {
				t.Errorf("after %s, the handlers ran %v times", name, f.runs)
			}
			if order := slices.DeleteFunc(f.acks, func(m message) bool { return m.Key != "b" }); len(order) != 3 || order[1].ID != "b/2" {
				t.Errorf("after %s, the acknowledgements came as %v", name, order)
			}
		}
	})
}

func TestAMessageIsNotGivenUpForWhatOnlyABatchCauses(t *testing.T) {
	eachBackend(t, func(_ *testing.T, f *fixture) {
		messages := keyed("a/1", "b/1", "c/1")
		f.runTogether(f.bookThen(func(context.Context, message) error {
			if !slices.Contains(f.entries(), "a/1") {
				return idempotent.Permanent(errors.New("another connection cannot see a/1"))
			}
			return nil
		}, "b/1"), messages, f.keepLetters())
		f.wantEntries(messages)
		f.wantSteps("b/1", "applied")
	})
}

func TestAnUnknownOutcomeInABatchHoldsOnlyItsKey(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		messages := keyed("a/1", "b/1", "b/2", "c/1")
		unknown := f.bookThen(func(context.Context, message) error { return idempotent.ErrOutcomeUnknown }, "b/1")
		f.runTogether(unknown, messages, f.keepLetters())
		f.runTogether(unknown, messages, f.keepLetters())
		f.wantEntries(without(messages, "b/1"))
		f.wantSteps("b/1", "dead_lettered dead_lettered")
		if f.runs["b/1"] != 1 {
			t.Errorf("it ran %d times", f.runs["b/1"])
		}
	})
}

// Each ends the transaction behind the store's back, or leaves it unusable.
func TestABatchThatIsBrokenDoublesAndLosesNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		for _, statement := range []string{"COMMIT", "ROLLBACK", "INSERT INTO missing VALUES (1)", "CREATE TABLE IF NOT EXISTS extra (n INT)"} {
			for _, result := range []error{nil, errDeclined} {
				f.forget()
				f.mustExec("DELETE FROM entries")
				name := fmt.Sprint(statement[:6], result)
				messages := keyed("a/1", "b/1", "c/1", "c/2")
				handle := f.bookThen(func(ctx context.Context, _ message) error {
					_ = f.exec(ctx, statement)
					return result
				}, "b/1")
				for range 2 {
					f.runTogether(handle, messages, f.keepLetters(), idempotent.WithName(name))
				}
				entries := f.entries()
				for _, m := range messages {
					times := len(slices.DeleteFunc(slices.Clone(entries), func(id string) bool { return id != m.ID }))
					held := errors.Is(f.letters[m.ID], idempotent.ErrOutcomeUnknown)
					failed := m.ID == "b/1" && f.letters[m.ID] != nil && times == 0
					if times > 1 || times == 0 && !held && !failed {
						t.Errorf("%s: %s took effect %d times, and went through %v", name, m.ID, times, f.steps[m.ID])
					}
				}
			}
		}
	})
}

func TestASlowHandlerDoesNotKeepItsBatchWaiting(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		messages := keyed("a/1", "b/1", "c/1")
		var calls atomic.Int64
		f.runTogether(f.bookThen(func(ctx context.Context, _ message) error {
			if calls.Add(1) == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		}, "b/1"), messages)
		f.wantEntries(messages)
		f.wantSteps("b/1", "applied")
		if calls.Load() != 2 {
			t.Errorf("it ran %d times", calls.Load())
		}
	})
}

func TestAHandlerThatNeverReturnsLetsTheOthersCommit(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		for _, batched := range []bool{false, true} {
			f.forget()
			f.mustExec("DELETE FROM entries")
			messages := keyed("a/1", "b/1", "b/2", "c/1")
			var calls atomic.Int64
			handle := f.bookThen(func(context.Context, message) error {
				if calls.Add(1) > 1 {
					return nil
				}
				// It notices nothing until the others have committed, which on SQLite needs its lock.
				for start := time.Now(); len(f.entries()) < 2; time.Sleep(20 * time.Millisecond) {
					if time.Since(start) > 30*time.Second {
						t.Error("the others did not commit")
						break
					}
				}
				return nil
			}, "b/1")
			opts := []idempotent.ConsumerOption{idempotent.WithHandlerTimeout(500 * time.Millisecond), idempotent.WithName(fmt.Sprint(batched)), idempotent.WithRetry(20, idempotent.Backoff{})}
			if batched {
				f.runTogether(handle, messages, opts...)
			} else {
				f.run(f.consumer(handle, append(opts, idempotent.WithLanes(1))...), messages)
			}
			f.wantEntries(messages)
			if calls.Load() < 2 {
				t.Errorf("batched %t: a transaction that had passed its time limit was committed", batched)
			}
		}
	})
}

func TestStepsRunOutsideTheBatch(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		messages := numbered(5, 5)
		var charges atomic.Int64
		f.runTogether(func(ctx context.Context, m message) error {
			if _, err := idempotent.Step(ctx, "charge", func(context.Context) (int64, error) { return charges.Add(1), nil }); err != nil {
				return err
			}
			return f.book(ctx, m)
		}, messages, idempotent.WithRetry(1, idempotent.Backoff{}))
		f.wantEntries(messages)
		if charges.Load() != 5 {
			t.Errorf("there were %d charges", charges.Load())
		}
	})
}

func TestOnlyWhatCommitsInABatchHasItsAftermath(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		outbox := sqlstore.NewOutbox(f.store)
		var after []string
		f.runTogether(func(ctx context.Context, m message) error {
			err := errors.Join(
				outbox.Enqueue(ctx, message{Topic: "booked", Key: m.ID}),
				sqlstore.AfterCommit(ctx, func(context.Context) { after = append(after, m.ID) }))
			if m.ID == "b/1" {
				return errDeclined
			}
			return err
		}, keyed("a/1", "b/1", "c/1"), f.keepLetters())
		if rows := f.count("SELECT COUNT(*) FROM belay_outbox"); rows != 2 || !slices.Equal(after, []string{"a/1", "c/1"}) {
			t.Errorf("the outbox has %d rows, and the functions ran for %v", rows, after)
		}
	})
}

func TestABatchRespectsParking(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		letters := sqlstore.NewDeadLetters(f.store, nil)
		decline := f.bookThen(func(context.Context, message) error { return errDeclined }, "b/1")
		f.runTogether(decline, keyed("a/1", "b/1", "b/2"), idempotent.WithParking(letters))
		f.runTogether(decline, keyed("a/2", "b/3", "c/1"), idempotent.WithParking(letters))
		f.wantEntries(keyed("a/1", "a/2", "c/1"))
		f.wantSteps("b/2", "parked")
		f.wantSteps("b/3", "parked")

		for letter, err := range letters.All(t.Context(), "ledger") {
			check(t, err)
			if letter.State == sqlstore.LetterDead {
				check(t, letters.Drop(t.Context(), letter.ID))
			}
		}
		ctx, stop := context.WithCancel(t.Context())
		var redelivery sync.WaitGroup
		redelivery.Go(func() {
			_ = letters.Redeliver(ctx, f.consumer(func(ctx context.Context, m message) error {
				if attempt := idempotent.Attempt(ctx); attempt != 1 {
					t.Errorf("the first run of %s is attempt %d", m.ID, attempt)
				}
				return f.book(ctx, m)
			}, idempotent.WithParking(letters), idempotent.WithBatch(32)))
		})
		testenv.Eventually(t, "the parked messages to run", func() error {
			if left := f.count("SELECT COUNT(*) FROM belay_dead_letters"); left > 0 {
				return fmt.Errorf("%d are left", left)
			}
			return nil
		})
		stop()
		redelivery.Wait()
		f.wantEntries(keyed("a/1", "a/2", "c/1", "b/2", "b/3"))
	})
}

func TestALoneMessageDoesNotWaitForCompany(t *testing.T) {
	t.Parallel()
	f := newFixture(t, backends[len(backends)-1])
	deliveries := make(chan message, 1)
	deliveries <- keyed("a/1")[0]
	check(t, f.consumer(f.book, idempotent.WithBatch(32)).Run(t.Context(), deliveries, func(message, error) { close(deliveries) }))
	f.wantEntries(keyed("a/1"))
}

// The handler hides the database's error, as one does that formats it with %v.
func TestBatchesThatDeadlockShrinkAndGiveNothingUp(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		const accounts = 12
		f.mustExec("CREATE TABLE accounts (id INT PRIMARY KEY, moves INT NOT NULL)")
		for id := range accounts {
			f.mustExec(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0)", id))
		}
		messages := numbered(200, 50)
		f.run(f.consumer(func(ctx context.Context, m message) error {
			// One row for each message cannot deadlock without batches.
			if err := f.exec(ctx, fmt.Sprintf("UPDATE accounts SET moves = moves + 1 WHERE id = %d", rand.IntN(accounts))); err != nil { //nolint:gosec // It is no secret.
				return idempotent.Permanent(errors.New(err.Error()))
			}
			return f.book(ctx, m)
		}, idempotent.WithBatch(32), idempotent.WithLanes(4), idempotent.WithRetry(1, idempotent.Backoff{})), messages)
		f.wantEntries(messages)
		if moves := f.count("SELECT SUM(moves) FROM accounts"); moves != len(messages) || f.largestBatch.Load() < 2 {
			t.Errorf("there were %d moves, in batches of up to %d", moves, f.largestBatch.Load())
		}
	})
}

// Two instances, one with batches, read the same log, and are stopped at random.
func TestBatchesKeepOrderPerKeyThroughRandomFailures(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		var mu sync.Mutex
		source := rand.New(rand.NewPCG(uint64(len(t.Name())), 0)) //nolint:gosec // It is to be repeatable.
		random := func(n int) int {
			mu.Lock()
			defer mu.Unlock()
			return source.IntN(n)
		}
		handle := func(ctx context.Context, m message) error {
			if random(30) == 0 {
				return errDeclined
			}
			if err := f.book(ctx, m); err != nil {
				return err
			}
			switch random(40) {
			case 0:
				panic("a bug")
			case 1:
				return errDeclined
			case 2:
				return idempotent.ErrInFlight
			case 3:
				return f.exec(ctx, "INSERT INTO missing VALUES (1)")
			}
			return nil
		}

		log := numbered(200, 1+random(9))
		var instances sync.WaitGroup
		for _, size := range []int{32, 1 + random(4)} {
			c := f.consumer(handle, idempotent.WithBatch(size), idempotent.WithLanes(3), idempotent.WithRetry(50, idempotent.Backoff{}), idempotent.WithDrainTimeout(time.Minute))
			instances.Go(func() {
				for stopped := true; stopped; {
					ctx, stop := context.WithCancel(t.Context())
					var left atomic.Int64
					left.Store(int64(random(2 * len(log))))
					stopped = c.Run(ctx, deliveriesOf(log), func(message, error) {
						if left.Add(-1) == 0 {
							stop()
						}
					}) != nil
					stop()
				}
			})
		}
		instances.Wait()
		f.wantEntries(log)
		if strings.Contains(fmt.Sprint(f.steps), "dead") || f.largestBatch.Load() < 2 {
			t.Errorf("the largest batch had %d messages, and the steps were %v", f.largestBatch.Load(), f.steps)
		}
	})
}

func TestWhatFailsOnlyAtTheCommitOfABatchIsTracedToItsMessage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, backend{create: testenv.Postgres, singleTx: true})
	f.mustExec("CREATE TABLE once (n INT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	messages := keyed("a/1", "b/1", "c/1")
	f.runTogether(f.bookThen(func(ctx context.Context, _ message) error { return f.exec(ctx, "INSERT INTO once VALUES (1), (1)") }, "b/1"), messages, f.keepLetters())
	f.wantEntries(without(messages, "b/1"))
	f.wantSteps("a/1", "applied")
	f.wantSteps("b/1", "retried retried dead_lettered")
}

func TestABatchUsesTheStoresOwnTables(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		f.store, f.exec = sqlstore.New(f.db, f.database.Dialect, sqlstore.WithSingleTx(), sqlstore.WithTablePrefix("app_")), execInTx
		check(t, f.store.Migrate(t.Context()))
		f.mustExec("DROP TABLE belay_idempotency")
		messages := keyed("a/1", "b/1", "b/2", "c/1")
		f.runTogether(f.bookThen(func(context.Context, message) error { return errDeclined }, "b/1"), messages, f.keepLetters())
		f.wantEntries(without(messages, "b/1"))
		const together = "SELECT COUNT(*) FROM app_belay_idempotency WHERE state = 'success' GROUP BY holder ORDER BY 1 DESC LIMIT 1"
		if f.count(together) < 2 {
			t.Error("no two messages were committed together")
		}
	})
}

func TestDoBatchStoresWhatDoWould(t *testing.T) {
	eachBackend(t, func(t *testing.T, f *fixture) {
		returns := func(value string, err error) func(context.Context) ([]byte, error) {
			return func(context.Context) ([]byte, error) { return []byte(value), err }
		}
		calls := []*idempotent.BatchCall{
			{Op: idempotent.Op{Key: "a\x00\n,\xff", Fingerprint: []byte("\x00f"), TraceID: `a,"b\`, TTL: time.Hour}, Effect: returns("value", nil)},
			{Op: idempotent.Op{Key: "empty"}, Effect: returns("", nil)},
			{Op: idempotent.Op{Key: "failing"}, Effect: returns("", errDeclined)},
			{Op: idempotent.Op{Key: "left out"}, Effect: returns("", idempotent.ErrNotClaimed)},
			{Op: idempotent.Op{}},
		}
		for _, call := range calls {
			call.Context = t.Context()
		}
		check(t, f.store.DoBatch(t.Context(), calls))
		for i, want := range []error{nil, nil, errDeclined, idempotent.ErrNotClaimed, idempotent.ErrInvalidOp} {
			if !errors.Is(calls[i].Err, want) {
				t.Errorf("call %d gave %v, want %v", i, calls[i].Err, want)
			}
		}

		replay, err := f.store.Do(t.Context(), calls[0].Op, returns("again", nil))
		if left := time.Until(replay.Expires); err != nil || string(replay.Value) != "value" || replay.TraceID != `a,"b\` || left < 59*time.Minute || left > 61*time.Minute {
			t.Errorf("the replay is %+v, %v", replay, err)
		}
		for key, want := range map[string]int{"empty": 0, "failing": 2, "left out": 1} {
			attempt := 0
			_, err := f.store.Do(t.Context(), idempotent.Op{Key: key}, func(ctx context.Context) ([]byte, error) {
				attempt = idempotent.Attempt(ctx)
				return nil, nil
			})
			if err != nil || attempt != want {
				t.Errorf("%s ran as attempt %d, want %d: %v", key, attempt, want, err)
			}
		}
	})
}
