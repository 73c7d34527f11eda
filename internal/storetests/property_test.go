package storetests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/sqlstore"
)

var (
	seed = flag.Uint64("seed", 1, "the seed of the property test")
	full = flag.Bool("full", false, "give the property test 400 keys for each database and mode, and not 16")
)

// mishap is something that an effect does between its writes. Its error is ignored.
type mishap struct {
	name  string
	cause func(ctx context.Context) error
}

// mishaps returns those that leave the transaction open, and those that can end it.
func (f *fixture) mishaps() (harmless, endings []mishap) {
	run := func(queries ...string) mishap {
		return mishap{strings.Join(queries, "; "), func(ctx context.Context) error {
			_, err := f.statements(nil, queries...)(ctx)
			return err
		}}
	}
	harmless = []mishap{
		run("SELECT 1"),
		run("SAVEPOINT a", "SELECT no_such_column", "ROLLBACK TO SAVEPOINT a"),
	}
	endings = []mishap{
		run("SELECT no_such_column"), run("COMMIT"), run("ROLLBACK"), run("COMMIT", "BEGIN"), run("ROLLBACK", "BEGIN"),
		{"the method Rollback", func(ctx context.Context) error {
			if tx, err := pgxstore.Tx(ctx); err == nil {
				return tx.Rollback(ctx)
			}
			tx, err := sqlstore.Tx(ctx)
			if err != nil {
				return err
			}
			return tx.Rollback()
		}},
		{"hang", func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			time.Sleep(time.Until(deadline) + 400*time.Millisecond)
			return nil
		}},
	}
	if f.Dialect != sqlstore.SQLite {
		endings = append(endings, mishap{"a cancelled statement", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			defer cancel()
			return f.inTx(ctx, f.sleep(time.Second))
		}})
	}
	switch f.Dialect {
	case sqlstore.Postgres:
		const kill = "SELECT pg_terminate_backend(pg_backend_pid())"
		endings = append(endings, run(kill), run("COMMIT AND CHAIN"), run("COMMIT", kill), run("COMMIT", "BEGIN", "SELECT no_such_column"))
	case sqlstore.MySQL:
		endings = append(endings, run("KILL CONNECTION_ID()"), run("CREATE TABLE IF NOT EXISTS ledger (n INTEGER)"),
			run("COMMIT", "KILL CONNECTION_ID()"), run("COMMIT AND CHAIN"), run("ROLLBACK AND CHAIN"),
			run("ROLLBACK", entry("stray"), "COMMIT"))
	case sqlstore.SQLite:
		endings = append(endings, run("INSERT OR ROLLBACK INTO ledger VALUES (NULL, 1)"), run("ROLLBACK", entry("stray"), "COMMIT"))
	}
	return harmless, endings
}

// Whatever an effect does, a success has all its writes exactly once, and a key that can run
// again has none.
func TestSuccessHasAllItsWritesAndAFreedKeyNone(t *testing.T) {
	const writes = 3
	keys := 16
	if *full {
		keys = 400
	}
	each(t, []backend{pgxStdlib, pgxNative, mariaDB, modernc, mattn}, func(t *testing.T, f *fixture) {
		harmless, endings := f.mishaps()
		f.conns = 6
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			write := func(ctx context.Context, key string, between func(i int)) {
				// A driver does not send a statement whose context has ended. The transaction is then
				// still whole, and only the effect can know that it lacks a write.
				ctx = context.WithoutCancel(ctx)
				for i := range writes {
					_ = f.inTx(ctx, entry(key))
					between(i)
				}
			}
			check := func(n int) {
				random := rand.New(rand.NewPCG(*seed, uint64(n+1000*len(mode)))) //nolint:gosec // It is seeded.
				key, ending, at := fmt.Sprint("key", n), endings[random.IntN(len(endings))], random.IntN(writes+1)
				fails := random.IntN(3) == 0
				first := guarded(s, time.Second, func(ctx context.Context) error {
					if err := f.inTx(ctx, "SELECT 1"); err != nil {
						return err // An effect that ignored this would have no transaction at all.
					}
					write(ctx, key, func(i int) {
						_ = harmless[random.IntN(len(harmless))].cause(ctx)
						if i == at {
							_ = ending.cause(ctx)
						}
					})
					if fails {
						return errDeclined
					}
					return nil
				})(key)

				rows := func() (n int) {
					if err := f.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM ledger WHERE op = '"+key+"'").Scan(&n); err != nil {
						t.Error(err)
					}
					return n
				}
				before, ranAgain := rows(), false
				retry := guarded(s, time.Minute, func(ctx context.Context) error {
					ranAgain = true
					if err := f.inTx(ctx, "SELECT 1"); err != nil {
						return err
					}
					write(ctx, key, func(int) {})
					return nil
				})(key)
				var broken error
				switch {
				case first.Code == http.StatusCreated && (ranAgain || before != writes):
					broken = errors.New("a success lacks writes, or ran again")
				case ranAgain && before != 0:
					broken = errors.New("a freed key has writes")
				case retry.Code == http.StatusCreated && rows() != writes:
					broken = errors.New("the retry's success does not have its writes once")
				case at == writes && retry.Code == http.StatusConflict:
					broken = errors.New("a key is held although its effect ended nothing")
				}
				if broken != nil {
					t.Errorf("seed %d, %s, %q after write %d, fails %t: %v: got %d with %d rows, and then %d with %d",
						*seed, key, ending.name, at, fails, broken, first.Code, before, retry.Code, rows())
				}
			}
			workers := f.conns - 1
			if f.Dialect == sqlstore.SQLite {
				workers = 1 // Otherwise one that hangs uses up the others' time.
			}
			var wg sync.WaitGroup
			for worker := range workers {
				wg.Go(func() {
					for n := worker; n < keys; n += workers {
						check(n)
					}
				})
			}
			wg.Wait()
			f.wantRows(t, "ledger WHERE op = 'stray'", 0)
		})
	})
}
