package idempotenttest

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"testing"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/internal/testenv"
)

// ledger is a real database, with a table for handlers to write to.
type ledger struct {
	db    *sql.DB
	store *sqlstore.Store
}

func eachLedger(t *testing.T, test func(*testing.T, frameworks.Framework, ledger)) {
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		db := d.Migrated(t)
		if _, err := db.ExecContext(t.Context(), "CREATE TABLE ledger (n INT)"); err != nil {
			t.Fatal(err)
		}
		frameworks.Each(t, func(t *testing.T, f frameworks.Framework) { test(t, f, ledger{db, sqlstore.New(db, d.Dialect)}) })
	})
}

// writing returns a handler that adds a row in the request's transaction, and then calls next.
func writing(t *testing.T, next frameworks.Handler) frameworks.Handler {
	return func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		tx, err := sqlstore.Tx(ctx)
		if err == nil {
			_, err = tx.ExecContext(r.Context(), "INSERT INTO ledger VALUES (1)")
		}
		if err != nil {
			t.Error(err)
		}
		return next(ctx, w, r)
	}
}

// take empties the ledger, and returns how many rows it had.
func (l ledger) take(t *testing.T) int64 {
	result, err := l.db.ExecContext(t.Context(), "DELETE FROM ledger")
	if err != nil {
		t.Fatal(err)
	}
	n, _ := result.RowsAffected()
	return n
}

func TestTheTransactionCommitsOnlyWithAStoredResponse(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		eachEnding(t, f, func(t *testing.T, e ending) {
			s := setup{store: l.store, options: e.options, handler: writing(t, e.handle)}.start(t, f)
			s.send(payment("Account", t.Name())).isFresh(e.status)
			s.send(payment("Account", t.Name()))
			if got, want := l.take(t), map[string]int64{"stored": 1}[e.outcome]; got != want {
				t.Errorf("a key that is %s left %d rows", e.outcome, got)
			}
			s.hadOutcomes(e.outcome, map[string]string{"stored": "replayed", "held": "held", "released": "released"}[e.outcome])
		})
	})
}

func TestAHandlerThatCommitsIsNotRunAgain(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		for _, status := range []int{201, 500} {
			s := setup{store: l.store, handler: writing(t, func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
				tx, _ := sqlstore.Tx(ctx)
				return write(w, status, fmt.Sprint(tx.Commit()))
			})}.start(t, f)
			account := fmt.Sprint(f.Name, status)
			s.send(payment("Account", account)).isFresh(500)
			s.send(payment("Account", account)).isProblem(409)
			if n := l.take(t); n != 1 {
				t.Errorf("after a %d, the ledger has %d rows", status, n)
			}
		}
	})
}

func TestWithTheDatabaseGoneTheHandlerDoesNotRun(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		l.db.Close()
		s := setup{store: l.store}.start(t, f)
		s.send(payment()).isProblem(503)
		s.ran(0)
	})
}
