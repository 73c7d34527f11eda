package jointests

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/sqlstore/driver"
	"github.com/belay/belay/internal/testenv"
)

func stepThat(ctx context.Context, name string, do func(context.Context) error) error {
	_, err := idempotent.Step(ctx, name, func(ctx context.Context) (string, error) { return "the " + name, do(ctx) })
	return err
}

// endLeases does to every holder what a long pause would.
func (f *fixture) endLeases() {
	f.must(exec(f.Context(), f.pool, "UPDATE belay_idempotency SET lease_until = 0"))
	f.must(exec(f.Context(), f.pool, "DELETE FROM belay_leases"))
}

func TestTheWritesOfAStep(t *testing.T) {
	t.Parallel()
	runCases(t, map[string]func(*fixture){
		"they commit with its result, or not at all": func(f *fixture) {
			s := newSaga(f.T, f.store)
			for _, outcome := range []error{errLater, nil} {
				s.attempt(outcome, func(ctx context.Context) error {
					f.must(stepThat(ctx, "reserve", func(ctx context.Context) error {
						tx, err := sqlstore.Tx(ctx)
						f.must(err)
						return errors.Join(add(ctx, tx, "a"), add(ctx, f.db, "b"))
					}))
					err := stepThat(ctx, "charge", func(ctx context.Context) error { return errors.Join(add(ctx, f.db, "c"), outcome) })
					return errors.Join(err, add(ctx, f.db, "d"))
				})
				if outcome != nil {
					f.wantItems("a b")
				}
			}
			f.wantItems("a b c d")
		},

		"a read before a step does not get in its way": func(f *fixture) {
			err := f.do(func(ctx context.Context) error {
				f.items(ctx, f.db)
				if err := stepThat(ctx, "reserve", func(ctx context.Context) error { return add(ctx, f.db, "a") }); err != nil {
					return err
				}
				return add(ctx, f.db, "b")
			})
			f.must(err)
			f.wantItems("a b")
		},
	})
}

func TestAStepAfterTheEffectHasWritten(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		shared := newFixture(t, database)
		for _, single := range []bool{false, true} {
			f := shared.with(t)
			if single {
				f = shared.with(t, sqlstore.WithSingleTx())
			}
			refused, s := single || f.is(sqlstore.SQLite), newSaga(t, f.store)
			for _, outcome := range []error{errLater, nil} {
				want := outcome
				if refused {
					want = idempotent.ErrNoSteps
				}
				s.attempt(want, func(ctx context.Context) error {
					tx, err := sqlstore.Tx(ctx)
					f.must(err)
					f.must(add(ctx, tx, "a"))
					err = stepThat(ctx, "reserve", func(ctx context.Context) error { return add(ctx, f.db, "b") })
					return errors.Join(err, outcome)
				})
			}
			if refused {
				f.wantItems("")
			} else {
				f.wantItems("a b")
			}
		}
	})
}

// In each case a step writes to a transaction that is not its own, which is then rolled back.
func TestAStepWhoseWritesWereRolledBackIsNotSkipped(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		f := newFixture(t, database)
		cases := map[string]func(context.Context) error{
			"the effect's context": func(outer context.Context) error {
				return stepThat(outer, "s", func(context.Context) error { return add(outer, f.db, "a") })
			},
			"Tx on the effect's context": func(outer context.Context) error {
				return stepThat(outer, "s", func(ctx context.Context) error {
					tx, err := sqlstore.Tx(outer)
					f.must(err)
					return add(ctx, tx, "a")
				})
			},
			"a Tx from before the step": func(outer context.Context) error {
				tx, err := sqlstore.Tx(outer)
				f.must(err)
				return stepThat(outer, "s", func(ctx context.Context) error { return add(ctx, tx, "a") })
			},
			"a joined transaction from before the step": func(outer context.Context) error {
				tx := f.begin(outer)
				return errors.Join(stepThat(outer, "s", func(ctx context.Context) error { return add(ctx, tx, "a") }), tx.Commit())
			},
		}
		for name, effect := range cases {
			for _, store := range []idempotent.Store{f.store, idempotent.NewMemoryStore()} {
				s := newSaga(t, store)
				s.attempt(errLater, func(ctx context.Context) error {
					return errors.Join(errLater, f.store.InTx(ctx, func(ctx context.Context) error { return errors.Join(effect(ctx), errLater) }))
				})
				f.wantItems("")
				_ = attempt(t.Context(), store, s.op, func(ctx context.Context) error {
					if _, finished, _ := idempotent.StepResult[string](ctx, "s"); finished {
						t.Errorf("with %s, on %T, the step would be skipped", name, store)
					}
					return nil
				})
			}
		}
	})
}

func TestAStepThatWaitsForItsOwnEffectsLockEnds(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		if database.Dialect == sqlstore.MySQL {
			database.DSN += "?innodb_lock_wait_timeout=1"
		}
		f := newFixture(t, database).with(t, sqlstore.WithTimeout(time.Second))
		err := f.do(func(ctx context.Context) error {
			f.must(add(ctx, f.db, "a"))
			return stepThat(ctx, "s", func(ctx context.Context) error { return add(ctx, f.db, "a") })
		})
		if err == nil {
			t.Error("the effect succeeded")
		}
	})
}

func TestAHolderThatLostItsKeyCommitsNoStep(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		f := newFixture(t, database)
		s := newSaga(t, f.store)
		s.attempt(idempotent.ErrLeaseLost, func(ctx context.Context) error {
			return stepThat(ctx, "reserve", func(ctx context.Context) error {
				f.endLeases()
				s.attempt(errLater, func(ctx context.Context) error {
					notFound := func(context.Context) (string, bool, error) { return "", false, nil }
					f.must(idempotent.RecoverStep(ctx, "reserve", notFound))
					f.must(stepThat(ctx, "reserve", func(ctx context.Context) error { return add(ctx, f.db, "new") }))
					return errLater
				})
				return add(ctx, f.db, "old")
			})
		})
		f.wantItems("new")
	})
}

func TestAReconcilerSeesTheSteps(t *testing.T) {
	t.Parallel()
	nothing := func(context.Context) error { return nil }
	// abandon leaves a key whose first two steps have finished, and whose third may have.
	abandon := func(f *fixture) *saga {
		f.must(exec(f.Context(), f.pool, "DELETE FROM belay_idempotency"))
		s := newSaga(f.T, f.store)
		s.attempt(errLater, func(ctx context.Context) error {
			f.must(stepThat(ctx, "reserve", func(ctx context.Context) error { return add(ctx, f.db, "seat") }))
			f.must(stepThat(ctx, "charge", nothing))
			return dieInStep(ctx, "ship")
		})
		f.endLeases()
		return s
	}
	retry := func(s *saga, wantRan string) {
		s.attempt(nil, func(ctx context.Context) error {
			return errors.Join(s.step(ctx, "reserve", nil), s.step(ctx, "charge", nil), s.step(ctx, "ship", nil))
		})
		s.wantRan(wantRan)
	}
	reconcile := func(f *fixture, want sqlstore.Reconciled, resolve func(context.Context, sqlstore.Record) (sqlstore.Resolution, error)) {
		f.Helper()
		if got, err := f.store.Reconcile(f.Context(), resolve); got != want || err != nil {
			f.Errorf("Reconcile returned %+v, %v", got, err)
		}
	}
	notFound := func(context.Context) (string, bool, error) { return "", false, nil }

	runCases(t, map[string]func(*fixture){
		"it undoes them in reverse": func(f *fixture) {
			s := abandon(f)
			var undone []string
			reconcile(f, sqlstore.Reconciled{Freed: 1}, func(ctx context.Context, r sqlstore.Record) (sqlstore.Resolution, error) {
				err := idempotent.RecoverStep(ctx, "ship", notFound)
				for _, step := range slices.Backward(r.Steps) {
					err = errors.Join(err, idempotent.UndoStep(ctx, step.Name, func(ctx context.Context, result string) error {
						undone = append(undone, result)
						return exec(ctx, f.db, "DELETE FROM items")
					}))
				}
				return sqlstore.Free(), err
			})
			if got := strings.Join(undone, ", "); got != "the charge, the reserve" {
				f.Errorf("it undid %s", got)
			}
			f.wantItems("")
			retry(s, "reserve1 charge1 ship2")
		},

		"it completes the work": func(f *fixture) {
			s := abandon(f)
			reconcile(f, sqlstore.Reconciled{Completed: 1}, func(ctx context.Context, _ sqlstore.Record) (sqlstore.Resolution, error) {
				err := errors.Join(idempotent.RecoverStep(ctx, "ship", notFound), s.step(ctx, "charge", nil), s.step(ctx, "ship", nil))
				return sqlstore.Complete(nil), errors.Join(err, add(ctx, f.db, "done"))
			})
			f.wantItems("done seat")
			retry(s, "ship2")
		},

		"Free keeps the steps that were not undone": func(f *fixture) {
			s := abandon(f)
			reconcile(f, sqlstore.Reconciled{Left: 1}, func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) {
				return sqlstore.Resolution{}, nil
			})
			reconcile(f, sqlstore.Reconciled{Freed: 1}, func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) {
				return sqlstore.Free(), nil
			})
			f.wantError(attempt(f.Context(), f.store, idempotent.Op{Key: s.op.Key}, nothing), idempotent.ErrMismatch)
			retry(s, "ship2")
		},

		"Undone forgets them": func(f *fixture) {
			s := abandon(f)
			reconcile(f, sqlstore.Reconciled{Freed: 1}, func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) {
				return sqlstore.Undone(), nil
			})
			retry(s, "reserve1 charge1 ship1")
		},
	})
}

// A holder whose lease has run out saves a step just as another claims the key: after the claim has read
// the record, and before it writes.
func TestAClaimDoesNotOverwriteAStepThatItDidNotSee(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	s := newSaga(t, f.store)
	s.op.Source = "test"
	s.attempt(errLater, func(ctx context.Context) error { return errors.Join(s.step(ctx, "reserve", nil), errLater) })
	var before, after []byte
	f.must(f.pool.QueryRowContext(t.Context(), "SELECT value FROM belay_idempotency").Scan(&before))
	s.attempt(errLater, func(ctx context.Context) error { return errors.Join(s.step(ctx, "charge", nil), errLater) })
	f.must(f.pool.QueryRowContext(t.Context(), "SELECT value FROM belay_idempotency").Scan(&after))
	setValue := func(value []byte) {
		_, err := f.pool.ExecContext(t.Context(), "UPDATE belay_idempotency SET value = ?, lease_until = 0", value)
		f.must(err)
	}

	setValue(before)
	s.store = sqlstore.NewWithDriver(interceptedPool{sqlstore.DriverPool(f.store), sync.OnceFunc(func() { setValue(after) })}, sqlstore.SQLite)
	s.attempt(nil, func(ctx context.Context) error { return s.step(ctx, "charge", nil) })
	s.wantRan("reserve1 charge1")
}

// interceptedPool calls beforeWrite before each statement that is not a query.
type interceptedPool struct {
	driver.Pool
	beforeWrite func()
}

func (p interceptedPool) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	p.beforeWrite()
	return p.Pool.Exec(ctx, query, args...)
}

// With WithSingleTx a claim has no lease, until a step makes it commit.
func TestAClaimThatAStepCommittedIsRenewed(t *testing.T) {
	t.Parallel()
	const lease = 300 * time.Millisecond
	f := newFixture(t, testenv.SQLite(t), sqlstore.WithSingleTx(), sqlstore.WithLease(lease))
	s := newSaga(t, f.store)
	s.attempt(nil, func(ctx context.Context) error {
		return stepThat(ctx, "slow", func(context.Context) error {
			testenv.Eventually(t, "a renewal", func() error {
				r, err := f.store.Lookup(t.Context(), s.op.Key)
				if err == nil && r.LeaseUntil.Sub(r.Created) < 2*lease {
					return errors.New("not yet")
				}
				return err
			})
			return nil
		})
	})
}
