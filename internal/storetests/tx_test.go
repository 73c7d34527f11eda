package storetests

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

func TestWritesCommitWithTheKeyOrNotAtAll(t *testing.T) {
	each(t, allBackends, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			_, err := s.Do(t.Context(), op("a"), f.post("a", errDeclined))
			wantError(t, err, errDeclined)
			_, err = s.Do(t.Context(), op("b"), f.post("b", idempotent.ErrOutcomeUnknown))
			wantError(t, err, idempotent.ErrOutcomeUnknown)
			func() {
				defer func() { _ = recover() }()
				_, _ = s.Do(t.Context(), op("a"), func(ctx context.Context) ([]byte, error) {
					_, err := f.post("a", nil)(ctx)
					panic(fmt.Sprint("after the write: ", err))
				})
			}()
			f.wantRows(t, "ledger", 0)

			ctx, leave := context.WithCancel(t.Context())
			_, err = s.Do(ctx, op("a"), func(ctx context.Context) ([]byte, error) {
				defer leave() // The transaction outlives the caller.
				return f.post("a", nil)(ctx)
			})
			must(t, err)
			wantResult(t, s, op("a"), f.post("a", nil), "a", true)
			_, err = s.Do(t.Context(), op("b"), f.post("b", nil))
			wantError(t, err, idempotent.ErrOutcomeUnknown)
			f.wantRows(t, "ledger", 1)
			f.wantRows(t, "belay_idempotency WHERE state = 'success' AND attempts = 3", 1)
		})
	})
}

func TestWaitingDuplicatesNeverSlipPastAnUnknownOutcome(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		a, b := f.store(t, sqlstore.WithSingleTx()), f.store(t, sqlstore.WithSingleTx())
		for i := range 3 {
			o := op(fmt.Sprint(i))
			finish := hold(t, a, o, f.post("first", idempotent.ErrOutcomeUnknown))
			var wg sync.WaitGroup
			for range 3 {
				wg.Go(func() {
					_, err := b.Do(t.Context(), o, f.post("duplicate", nil))
					wantError(t, err, idempotent.ErrOutcomeUnknown)
				})
			}
			time.Sleep(50 * time.Millisecond)
			wantError(t, finish(), idempotent.ErrOutcomeUnknown)
			wg.Wait()
		}
		f.wantRows(t, "ledger", 0)
		if f.Dialect == sqlstore.Postgres {
			f.wantRows(t, "pg_locks l JOIN pg_database d ON d.oid = l.database WHERE locktype = 'advisory' AND datname = current_database()", 0)
		}
	})
}

func TestSingleTxStopsWaitingAtTheTimeout(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		finish := hold(t, f.store(t, sqlstore.WithSingleTx()), op("k"), f.post("k", nil))
		impatient := f.store(t, sqlstore.WithSingleTx(), sqlstore.WithTimeout(200*time.Millisecond))
		eventually(t, func() error { // On a busy machine, the time can run out before it has a connection.
			_, err := impatient.Do(t.Context(), op("k"), f.post("k", nil))
			return is(err, idempotent.ErrInFlight)
		})
		must(t, finish())
		f.wantRows(t, "ledger", 1)
	})
}

func TestEffectThatEndsItsTransactionIsDetected(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		end := func(ctx context.Context, commit bool) error {
			if f.native {
				tx, _ := pgxstore.Tx(ctx)
				return map[bool]func(context.Context) error{true: tx.Commit, false: tx.Rollback}[commit](ctx)
			}
			tx, _ := sqlstore.Tx(ctx)
			return map[bool]func() error{true: tx.Commit, false: tx.Rollback}[commit]()
		}
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			for _, commit := range []bool{true, false} {
				for _, outcome := range []error{nil, errDeclined} {
					o := op(fmt.Sprint(commit, outcome))
					_, err := s.Do(t.Context(), o, func(ctx context.Context) ([]byte, error) {
						_, err := f.post("k", nil)(ctx)
						must(t, err)
						must(t, end(ctx, commit))
						return nil, outcome
					})
					wantError(t, err, sqlstore.ErrTxEnded, idempotent.ErrOutcomeUnknown)
					_, err = s.Do(t.Context(), o, f.post("again", nil))
					wantError(t, err, idempotent.ErrOutcomeUnknown)
				}
			}
			f.wantRows(t, "ledger", 2)
		})
	})
}

// ginLike answers only for string keys, as a *gin.Context does.
type ginLike struct{ context.Context }

func (g ginLike) Value(key any) any {
	if key == web.ContextKey {
		return g.Context
	}
	return nil
}

func TestTxIsOnlyForItsEffect(t *testing.T) {
	each(t, []backend{pgxStdlib, pgxNative}, func(t *testing.T, f *fixture) {
		wantError(t, f.inTx(t.Context(), "SELECT 1"), sqlstore.ErrNoTx)
		var kept context.Context
		wantResult(t, f.store(t), op("k"), func(ctx context.Context) ([]byte, error) {
			kept = context.WithoutCancel(ctx)
			wantError(t, (&fixture{native: !f.native}).inTx(ctx, "SELECT 1"), sqlstore.ErrNoTx)
			return f.post(idempotent.ScopedKey(ginLike{ctx}), nil)(ginLike{ctx})
		}, "k", false)
		wantError(t, f.inTx(kept, "SELECT 1"), sqlstore.ErrNoTx)
		f.wantRows(t, "ledger", 1)
	})
}

// watchedContext counts the values that it is asked for.
type watchedContext struct {
	context.Context
	lookups atomic.Int64
}

func (w *watchedContext) Value(key any) any {
	w.lookups.Add(1)
	return w.Context.Value(key)
}

// The context of a statement can be derived from a framework's, which other goroutines must not read.
func TestTheHeartbeatDoesNotUseTheContextOfAStatement(t *testing.T) {
	const lease = 3 * time.Second // The heartbeat comes once a second.
	each(t, []backend{pgxNative}, func(t *testing.T, f *fixture) {
		wantResult(t, f.store(t, sqlstore.WithLease(lease)), op("k"), func(ctx context.Context) ([]byte, error) {
			watched := &watchedContext{Context: context.WithoutCancel(ctx)}
			err := f.inTx(watched, "SELECT 1")
			before := watched.lookups.Load()
			time.Sleep(lease / 2)
			if n := watched.lookups.Load() - before; n > 0 {
				t.Errorf("the context was asked for %d values after its statement had returned", n)
			}
			return []byte("v"), err
		}, "v", false)
	})
}

func TestEffectWithoutTxHoldsNoConnection(t *testing.T) {
	each(t, []backend{pgxStdlib, modernc}, func(t *testing.T, f *fixture) {
		db := f.Open(t)
		finish := hold(t, sqlstore.New(db, f.Dialect, sqlstore.WithLease(time.Hour)), op("k"), returning("v"))
		if n := db.Stats().InUse; n != 0 {
			t.Errorf("%d connections are in use", n)
		}
		must(t, finish())
	})
}

func TestIsolationLevel(t *testing.T) {
	each(t, postgreses, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, append(mode, sqlstore.WithIsolation(sql.LevelSerializable))...)
			wantResult(t, s, op("k"), func(ctx context.Context) ([]byte, error) {
				return nil, f.inTx(ctx, "INSERT INTO ledger (op) VALUES (current_setting('transaction_isolation'))")
			}, "", false)
			f.wantRows(t, "ledger WHERE op = 'serializable'", 1)
		})
	})
}

func TestSerialisationFailureFreesTheKey(t *testing.T) {
	each(t, postgreses, func(t *testing.T, f *fixture) {
		s := f.store(t, sqlstore.WithIsolation(sql.LevelSerializable))
		ifEmpty := func(ctx context.Context) ([]byte, error) {
			return nil, f.inTx(ctx, "INSERT INTO ledger (op) SELECT 'only' WHERE NOT EXISTS (SELECT FROM ledger)")
		}
		first, second := hold(t, s, op("a"), ifEmpty), hold(t, s, op("b"), ifEmpty)
		must(t, first())
		err := second()
		wantError(t, err, idempotent.ErrUnavailable)
		if !sqlstore.IsRetryable(err) {
			t.Errorf("%v is not retryable", err)
		}
		wantResult(t, s, op("b"), ifEmpty, "", false)
		f.wantRows(t, "ledger", 1)
	})
}

// A consumer retries an outage for ever, so this must not look like one.
func TestTransactionThatCannotCommitIsTheEffectsFailure(t *testing.T) {
	each(t, postgreses, func(t *testing.T, f *fixture) {
		f.exec(t, "CREATE TABLE late (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			for _, statement := range []string{"INSERT INTO late VALUES (1), (1)", "SELECT 1/0"} {
				_, err := s.Do(t.Context(), op(statement), func(ctx context.Context) ([]byte, error) {
					_ = f.inTx(ctx, statement)
					return nil, nil
				})
				wantError(t, err)
				wantResult(t, s, op(statement), returning("free"), "free", false)
			}
		})
	})
}

func TestEffectsOwnUniqueViolationIsAConflict(t *testing.T) {
	each(t, allBackends, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			f.exec(t, "INSERT INTO ledger VALUES ('old', 1)")
			for statement, want := range map[string]int{
				"INSERT INTO ledger VALUES ('new', 1)":                    http.StatusConflict,
				"INSERT INTO belay_leases VALUES (1, 1), (1, 1)":          http.StatusConflict,
				"INSERT INTO ledger VALUES (NULL, 2)":                     http.StatusInternalServerError,
				"INSERT INTO unique_constraint_duplicate_key VALUES (42)": http.StatusInternalServerError,
			} {
				_, err := s.Do(t.Context(), op(statement), func(ctx context.Context) ([]byte, error) {
					return nil, fmt.Errorf("%w: %w", errDeclined, f.inTx(ctx, statement))
				})
				if got := sqlstore.HTTPStatus(err); got != want || sqlstore.IsUniqueViolation(err) != (want == http.StatusConflict) {
					t.Errorf("%s: status %d for %v, want %d", statement, got, err, want)
				}
				wantResult(t, s, op(statement), returning("free"), "free", false)
			}
		})
	})
}

func TestDeadlockOrBusyIsRetryable(t *testing.T) {
	each(t, []backend{pgxStdlib, libPQ, mariaDB, moderncBare, mattn}, func(t *testing.T, f *fixture) {
		f.exec(t, "INSERT INTO ledger VALUES ('a', 1), ('b', 2)")
		errs := make(chan error, 2)
		var first sync.WaitGroup
		first.Add(2)
		for i := range 2 {
			tx, err := f.db.BeginTx(t.Context(), nil)
			must(t, err)
			go func() {
				if f.Dialect == sqlstore.SQLite {
					_, _ = tx.Exec("PRAGMA busy_timeout = 0")
				}
				_, err := tx.Exec(fmt.Sprint("UPDATE ledger SET op = 'x' WHERE serial = ", 1+i))
				first.Done()
				first.Wait()
				if err == nil {
					_, err = tx.Exec(fmt.Sprint("UPDATE ledger SET op = 'y' WHERE serial = ", 2-i))
				}
				_ = tx.Rollback()
				errs <- err
			}()
		}
		err := fmt.Errorf("%w, %w", <-errs, <-errs)
		if !sqlstore.IsRetryable(err) || sqlstore.HTTPStatus(err) != http.StatusServiceUnavailable {
			t.Errorf("%v is not retryable", err)
		}
	})
}
