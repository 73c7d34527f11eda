package jointests

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestJoin(t *testing.T) {
	t.Parallel()
	runCases(t, map[string]func(*fixture){
		"writes commit or roll back with the effect": func(f *fixture) {
			f.wantError(f.do(func(ctx context.Context) error { return errors.Join(add(ctx, f.db, "a"), errLater) }), errLater)
			f.must(f.do(func(ctx context.Context) error { return add(ctx, f.db, "b") }))
			f.must(add(f.Context(), f.db, "c"))
			f.wantItems("b c")
		},

		"a context that has outlived its effect is refused": func(f *fixture) {
			for _, outcome := range []error{nil, errLater} {
				var leaked context.Context
				f.wantError(f.do(func(ctx context.Context) error {
					leaked = context.WithoutCancel(ctx)
					return outcome
				}), outcome)
				f.wantError(add(leaked, f.db, "late"), sqlstore.ErrNoTx)
				_, err := f.db.BeginTx(leaked, nil)
				f.wantError(err, sqlstore.ErrNoTx)
			}
			f.wantItems("")
		},

		"transactions end in any order": func(f *fixture) {
			f.must(f.do(func(ctx context.Context) error {
				first, second, reader := f.begin(ctx), f.begin(ctx), f.begin(ctx)
				f.must(reader.QueryRowContext(ctx, "SELECT COUNT(*) FROM items").Scan(new(int)))
				f.must(errors.Join(add(ctx, first, "a"), add(ctx, second, "undone"), first.Commit(), second.Rollback()))
				return errors.Join(add(ctx, f.db, "b"), reader.Rollback())
			}))
			f.wantItems("a b")
		},

		"a rollback of another's write fails the effect": func(f *fixture) {
			for _, rollBack := range []string{"", "ROLLBACK TO SAVEPOINT s"} {
				f.wantError(f.do(func(ctx context.Context) error {
					tx := f.begin(ctx)
					f.must(errors.Join(exec(ctx, tx, "SAVEPOINT s"), add(ctx, tx, "mine"), add(ctx, f.db, "theirs")))
					if rollBack == "" {
						f.wantError(tx.Rollback(), sqlstore.ErrJoin)
					} else {
						f.wantError(errors.Join(exec(ctx, tx, rollBack), tx.Commit()), sqlstore.ErrJoin)
					}
					return nil
				}), sqlstore.ErrJoin)
			}
			f.wantItems("")
		},

		"a transaction that is left open fails the effect": func(f *fixture) {
			f.wantError(f.do(func(ctx context.Context) error { return add(ctx, f.begin(context.WithoutCancel(ctx)), "a") }), sqlstore.ErrJoin)
			f.wantItems("")
		},

		"SQL that ends the transaction fails the effect": func(f *fixture) {
			f.wantError(f.do(func(ctx context.Context) error {
				f.must(add(ctx, f.db, "a"))
				f.wantError(exec(ctx, f.db, "commit"), sqlstore.ErrJoin)
				return nil
			}), sqlstore.ErrJoin)
			f.wantItems("")
		},

		"a transaction begun with no context fails the effect": func(f *fixture) {
			f.wantError(f.do(func(ctx context.Context) error {
				tx := f.begin(context.Background())
				f.wantError(add(ctx, tx, "a"), sqlstore.ErrJoin)
				return tx.Commit()
			}), sqlstore.ErrJoin)
			f.wantItems("")
		},

		"a statement with no context stays in its transaction": func(f *fixture) {
			f.wantError(f.do(func(ctx context.Context) error {
				tx := f.begin(ctx)
				return errors.Join(add(context.Background(), tx, "a"), tx.Commit(), errLater)
			}), errLater)
			f.wantItems("")
		},

		"a stricter isolation level is refused": func(f *fixture) {
			err := f.do(func(ctx context.Context) error {
				tx, err := f.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
				if err == nil {
					f.must(tx.Commit())
				}
				return nil
			})
			if refused := errors.Is(err, sqlstore.ErrJoin); refused == f.is(sqlstore.SQLite) {
				f.Errorf("got %v", err)
			}
		},

		"a read-only transaction cannot write": func(f *fixture) {
			f.must(f.do(func(ctx context.Context) error {
				tx, err := f.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
				f.must(err)
				if add(ctx, tx, "a") == nil {
					f.Error("it wrote")
				}
				return tx.Commit()
			}))
			f.wantItems("")
		},

		"a failed statement is outlived by a rollback": func(f *fixture) {
			f.must(f.do(func(ctx context.Context) error {
				f.must(add(ctx, f.db, "a"))
				tx := f.begin(ctx)
				if err := add(ctx, tx, "a"); !sqlstore.IsUniqueViolation(err) {
					f.Errorf("got %v", err)
				}
				return errors.Join(tx.Rollback(), add(ctx, f.db, "b"))
			}))
			f.wantItems("a b")
		},

		"Outside survives a rollback": func(f *fixture) {
			var auditErr error
			began := time.Now()
			f.wantError(f.do(func(ctx context.Context) error {
				f.must(add(ctx, f.db, "a"))
				auditErr = add(sqlstore.Outside(ctx), f.db, "audit")
				_, err := sqlstore.Tx(sqlstore.Outside(ctx))
				f.wantError(err, sqlstore.ErrNoTx)
				return errLater
			}), errLater)
			if !f.is(sqlstore.SQLite) {
				f.must(auditErr)
				f.wantItems("audit")
			} else if auditErr == nil || !strings.Contains(auditErr.Error(), "one writer") {
				f.Errorf("after %v, the write got %v", time.Since(began), auditErr)
			}
		},
	})
}

func TestJoinLeavesTheEffectsOfOtherStoresAlone(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t, testenv.SQLite(t)), newFixture(t, testenv.SQLite(t))
	f.wantError(other.do(func(ctx context.Context) error { return errors.Join(add(ctx, f.db, "pool"), errLater) }), errLater)
	f.wantError(f.do(func(ctx context.Context) error {
		f.must(other.store.InTx(ctx, func(ctx context.Context) error {
			return errors.Join(add(ctx, f.db, "outer"), add(ctx, other.db, "inner"))
		}))
		return errLater
	}), errLater)
	f.wantItems("pool")
	other.wantItems("inner")
}

func TestAFailedStatementOnPostgres(t *testing.T) {
	t.Parallel()
	shared := newFixture(t, testenv.Postgres(t))
	ignoreDuplicate := func(f *fixture) error {
		return f.do(func(ctx context.Context) error {
			f.must(add(ctx, f.db, "a"))
			_ = add(ctx, f.db, "a")
			_ = add(ctx, f.db, "b")
			return nil
		})
	}
	if ignoreDuplicate(shared) == nil {
		t.Error("an aborted transaction passed for a success")
	}
	shared.wantItems("")

	f := shared.with(t, sqlstore.WithStatementSavepoints())
	f.must(ignoreDuplicate(f))
	f.wantItems("a b")
}

func TestACancelledStatementFailsTheEffect(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		f := newFixture(t, database)
		slow := map[sqlstore.Dialect]string{
			sqlstore.Postgres: "SELECT pg_sleep(2)",
			sqlstore.MySQL:    "SELECT SLEEP(2)",
			sqlstore.SQLite:   "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n",
		}[database.Dialect]
		err := f.do(func(ctx context.Context) error {
			f.must(add(ctx, f.db, "a"))
			limited, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			_ = exec(limited, f.db, slow)
			_ = add(ctx, f.db, "b")
			return nil
		})
		if err == nil {
			t.Error("the effect succeeded")
		}
		f.wantItems("")
	})
}

func TestAResultHasALimitOnlyInsideAnEffect(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t), sqlstore.WithMaxResultSize(1000))
	for i := range 100 {
		f.must(add(f.Context(), f.db, fmt.Sprint(i)))
	}
	f.must(f.do(func(ctx context.Context) error {
		if err := f.db.QueryRowContext(ctx, "SELECT * FROM items").Err(); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("got %v", err)
		}
		if n := len(f.items(sqlstore.Outside(ctx), f.db)); n != 100 {
			t.Errorf("outside, there are %d rows", n)
		}
		return nil
	}))
	f.wantError(f.do(func(ctx context.Context) error {
		_ = f.db.QueryRowContext(ctx, "DELETE FROM items RETURNING name").Err()
		return nil
	}), sqlstore.ErrJoin)
}

func TestOutsideAnEffectAConnectionIsHeldAsLongAsThePoolWould(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Postgres(t))
	wantInUse := func(want int) {
		t.Helper()
		if got := f.pool.Stats().InUse; got != want {
			t.Errorf("%d connections are in use, want %d", got, want)
		}
	}
	conn, err := f.db.Conn(t.Context())
	f.must(err)
	f.must(exec(t.Context(), conn, "CREATE TEMPORARY TABLE mine (a int)"))
	f.must(add(t.Context(), f.db, "a"))
	f.must(exec(t.Context(), conn, "DROP TABLE mine"))
	wantInUse(1)
	f.must(conn.Close())
	wantInUse(0)

	tx := f.begin(t.Context())
	f.must(add(t.Context(), tx, "undone"))
	wantInUse(1)
	f.must(tx.Rollback())
	f.wantItems("a")
	f.items(t.Context(), f.db)
	wantInUse(0)

	f.must(f.db.Close())
	f.must(f.pool.PingContext(t.Context()))
}

// lib/pq has several result sets, and a COPY that lives in a prepared statement.
func TestWhatOnlySomeDriversDo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.Postgres(t).WithLibPQ())
	both := func(ctx context.Context, name string) error {
		tx := f.begin(ctx)
		copyIn, err := tx.PrepareContext(ctx, "COPY items (name) FROM STDIN")
		f.must(err)
		_, rowErr := copyIn.ExecContext(ctx, name)
		_, flushErr := copyIn.ExecContext(ctx)
		f.must(errors.Join(rowErr, flushErr, copyIn.Close(), tx.Commit()))

		var array []int64
		f.must(f.db.QueryRowContext(ctx, "SELECT $1::int[]", pq.Array([]int{7})).Scan(pq.Array(&array)))
		rows, err := f.db.QueryContext(ctx, "SELECT 1 UNION ALL SELECT 2; SELECT 3 WHERE false; SELECT 4")
		f.must(err)
		defer rows.Close()
		for more := true; more; more = rows.NextResultSet() {
			for rows.Next() {
				array = append(array, 0)
				f.must(rows.Scan(&array[len(array)-1]))
			}
		}
		if !slices.Equal(array, []int64{7, 1, 2, 4}) {
			t.Errorf("%s: got %v", name, array)
		}
		return rows.Err()
	}
	f.must(both(t.Context(), "outside"))
	f.must(f.do(func(ctx context.Context) error { return both(ctx, "inside") }))
	f.wantItems("inside outside")
}

// Several transactions write, fail, nest and end in a random order, and the effect ignores every error.
// If it succeeds, the table must hold just what a pool would have kept.
func TestASuccessHasExactlyTheWritesThatWereCommitted(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		shared, successes := newFixture(t, database), 0
		for seed := range uint64(60) {
			f, random := shared.with(t), rand.New(rand.NewPCG(seed, 15)) //nolint:gosec // The test is seeded.
			var kept []string
			err := f.do(func(ctx context.Context) error {
				kept = interleave(ctx, f, random)
				return nil
			})
			slices.Sort(kept)
			if err != nil {
				kept = nil
			} else {
				successes++
			}
			if got := f.items(t.Context(), f.pool); !slices.Equal(got, kept) {
				t.Fatalf("seed %d: the effect returned %v, and the table has %q, want %q", seed, err, got, kept)
			}
		}
		if successes < 10 {
			t.Errorf("only %d effects succeeded", successes)
		}
	})
}

// interleave returns the names whose writes were reported as committed.
func interleave(ctx context.Context, f *fixture, random *rand.Rand) (kept []string) {
	type open struct {
		tx      *sql.Tx
		written []string
		mark    int // how many were written at the savepoint, or -1
	}
	var txs []*open
	end := func(i int, commit bool) {
		if o := txs[i]; !commit {
			_ = o.tx.Rollback()
		} else if o.tx.Commit() == nil {
			kept = append(kept, o.written...)
		}
		txs = slices.Delete(txs, i, i+1)
	}
	for n := range 14 {
		name, action := fmt.Sprintf("n%02d", n), random.IntN(12)
		if len(txs) == 0 || action < 2 {
			if tx, err := f.db.BeginTx(ctx, nil); err == nil {
				txs = append(txs, &open{tx: tx, mark: -1})
			}
			continue
		}
		i := random.IntN(len(txs))
		switch o := txs[i]; action {
		case 2:
			if add(ctx, f.db, name) == nil {
				kept = append(kept, name)
			}
		case 3, 4:
			end(i, action == 3)
		case 5:
			if exec(ctx, o.tx, "SAVEPOINT s") == nil {
				o.mark = len(o.written)
			}
		case 6:
			if o.mark >= 0 && exec(ctx, o.tx, "ROLLBACK TO SAVEPOINT s") == nil {
				o.written = o.written[:o.mark]
			}
		case 7:
			_ = exec(ctx, o.tx, "INSERT INTO missing VALUES (1)")
			end(i, false)
		default:
			if add(ctx, o.tx, name) == nil {
				o.written = append(o.written, name)
			}
		}
	}
	for len(txs) > 0 {
		end(0, true)
	}
	return kept
}

func TestTheIsolationLevelIsTheServersAndNotAGuess(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		if database.Dialect == sqlstore.Postgres { // The other two are that strict by default.
			if database.Pooled() {
				t.Skip("a pooler does not pass the setting on")
			}
			database.DSN += "&default_transaction_isolation=repeatable%20read"
		}
		f := newFixture(t, database)
		f.must(f.do(func(ctx context.Context) error {
			tx, err := f.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
			f.must(err)
			return tx.Commit()
		}))
	})
}

// It is not parallel, because it replaces the default logger.
func TestTwoStoresOnOnePoolAreWarnedOf(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	f := newFixture(t, testenv.SQLite(t))
	f.must(f.with(t).do(func(ctx context.Context) error { return errors.Join(add(ctx, f.db, "a"), add(ctx, f.db, "b")) }))
	if strings.Count(log.String(), "another store") != 1 {
		t.Errorf("the log has:\n%s", &log)
	}
}

// Two effects take two rows in opposite orders. The one that loses ignores the error.
func TestAnEffectThatLosesADeadlockFails(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, database testenv.Database) {
		if database.Dialect == sqlstore.SQLite {
			t.Skip("it has one writer, and so no deadlocks")
		}
		f := newFixture(t, database, sqlstore.WithStatementSavepoints())
		var first, both sync.WaitGroup
		var failures atomic.Int32
		first.Add(2)
		for _, names := range [][]string{{"a", "b"}, {"b", "a"}} {
			both.Go(func() {
				var lost error
				err := f.do(func(ctx context.Context) error {
					err := add(ctx, f.db, names[0])
					first.Done()
					first.Wait()
					lost = add(ctx, f.db, names[1])
					return err
				})
				if sqlstore.IsRetryable(lost) && err != nil {
					failures.Add(1)
				}
			})
		}
		both.Wait()
		if failures.Load() != 1 {
			t.Errorf("on %s, %d effects failed", database.Dialect, failures.Load())
		}
		f.wantItems("a b")
	})
}
