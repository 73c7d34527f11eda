package webtests

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/internal/testenv"
)

// ledger is a real database, with a table for handlers to write to.
type ledger struct {
	testenv.Database
	db    *sql.DB
	store *sqlstore.Store
}

func newLedger(t *testing.T, d testenv.Database) ledger {
	db := d.Migrated(t)
	if _, err := db.ExecContext(t.Context(), "CREATE TABLE ledger (n INT)"); err != nil {
		t.Fatal(err)
	}
	return ledger{d, db, sqlstore.New(db, d.Dialect)}
}

func eachLedger(t *testing.T, test func(*testing.T, frameworks.Framework, ledger)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		l := newLedger(t, d)
		frameworks.Each(t, func(t *testing.T, f frameworks.Framework) { test(t, f, l) })
	})
}

// guard returns the Idempotent middleware, with keys that no other test shares.
func (l ledger) guard(t *testing.T, opts ...web.IdempotentOption) frameworks.Middleware {
	return frameworks.Idempotent(l.store, append(opts, web.WithKeyScope(func(*http.Request) string { return t.Name() }))...)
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

// wantRows empties the ledger, and requires that it had n rows.
func (l ledger) wantRows(t *testing.T, n int64) {
	t.Helper()
	result, err := l.db.ExecContext(t.Context(), "DELETE FROM ledger")
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := result.RowsAffected(); got != n {
		t.Errorf("the ledger has %d rows, want %d", got, n)
	}
}

// ending is one way for a handler to end, and what must come of it.
type ending struct {
	choose func(context.Context)
	writes int // a status, or zero for nothing
	err    error
	panics bool

	status  int // that the client sees
	outcome string
}

var errHandler = errors.New("the handler's error")

var endings = map[string]ending{
	"201":                      {writes: 201, status: 201, outcome: "stored"},
	"400":                      {writes: 400, status: 400, outcome: "released"},
	"not a status":             {writes: 42, status: 500, outcome: "released"},
	"panic after a 201":        {writes: 201, panics: true, status: 500, outcome: "released"},
	"error":                    {err: errHandler, status: 500, outcome: "released"},
	"error after a 201":        {writes: 201, err: errHandler, status: 500, outcome: "released"},
	"error of unknown outcome": {err: fmt.Errorf("charge: %w", idempotent.ErrOutcomeUnknown), status: 500, outcome: "held"},
	"keep a 402":               {choose: web.KeepResponse, writes: 402, status: 402, outcome: "stored"},
	"keep an error":            {choose: web.KeepResponse, err: errHandler, status: 500, outcome: "stored"},
	"keep, then panic":         {choose: web.KeepResponse, panics: true, status: 500, outcome: "held"},
	"release a 200":            {choose: web.ReleaseKey, writes: 200, status: 200, outcome: "released"},
	"hold a 504":               {choose: web.HoldKey, writes: 504, status: 504, outcome: "held"},
}

func (e ending) handle(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
	if e.choose != nil {
		e.choose(ctx)
	}
	if e.writes != 0 {
		_ = write(w, e.writes, "written")
	}
	if e.panics {
		panic("the handler's panic")
	}
	return e.err
}

func TestTheTransactionCommitsOnlyWithAStoredResponse(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		for name, e := range endings {
			if e.err != nil && f.Name == "nethttp" {
				continue
			}
			t.Run(name, func(t *testing.T) {
				s := start(t, f, writing(t, e.handle), l.guard(t))
				s.want("k", e.status, e.outcome)
				switch e.outcome {
				case "stored":
					s.want("k", e.status, "replayed")
					l.wantRows(t, 1)
				case "held":
					s.want("k", 409, "held")
					l.wantRows(t, 0)
				default:
					s.want("k", e.status, "released")
					l.wantRows(t, 0)
				}
			})
		}
	})
}

func TestAHandlerThatEndsItsTransactionIsNotRunAgain(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		for _, c := range []struct {
			end             func(*sql.Tx) error
			answers, status int
			rows            int64
		}{
			{(*sql.Tx).Commit, 201, 500, 1},
			{(*sql.Tx).Commit, 500, 500, 1},
			{(*sql.Tx).Rollback, 400, 400, 0},
		} {
			s := start(t, f, writing(t, func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
				tx, _ := sqlstore.Tx(ctx)
				defer c.end(tx) //nolint:errcheck // A handler's deferred call is the case under test.
				return write(w, c.answers, "own")
			}), l.guard(t))
			key := fmt.Sprint(c.answers)
			if cause := fmt.Sprint(s.want(key, c.status, "held")["idempotency_error"]); !strings.Contains(cause, sqlstore.ErrTxEnded.Error()) {
				t.Errorf("after a %d, the cause is %s", c.answers, cause)
			}
			s.want(key, 409, "held")
			l.wantRows(t, c.rows)
		}
	})
}

func TestWithTheDatabaseGoneTheHandlerDoesNotRun(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		l.db.Close()
		start(t, f, func(context.Context, http.ResponseWriter, *http.Request) error {
			t.Error("the handler ran")
			return nil
		}, l.guard(t)).want("k", 503, "unavailable")
	})
}
