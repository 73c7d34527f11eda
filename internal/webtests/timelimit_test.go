package webtests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/internal/testenv"
)

// These tests mostly wait, so they run side by side, each on a database of its own. The
// frameworks take turns, since the conformance suite holds all three to the same answers.
func inParallel(t *testing.T, test func(*testing.T, frameworks.Framework, ledger)) {
	t.Parallel()
	var turn atomic.Int32
	testenv.EachDatabase(t, func(t *testing.T, d testenv.Database) {
		all := frameworks.All()
		f := all[int(turn.Add(1))%len(all)]
		t.Run(f.Name, func(t *testing.T) { test(t, f, newLedger(t, d)) })
	})
}

var oneSecond = web.WithHandlerTimeout(time.Second)

const overrun = "a handler has passed its time limit"

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	testenv.Eventually(t, what, func() error {
		if !done() {
			return errors.New("not yet")
		}
		return nil
	})
}

func TestAHandlerThatWaitsOnItsOwnLockIsRolledBack(t *testing.T) {
	inParallel(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		if _, err := l.db.ExecContext(t.Context(), "INSERT INTO ledger VALUES (0)"); err != nil {
			t.Fatal(err)
		}
		s := start(t, f, func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
			tx, err := sqlstore.Tx(ctx)
			if err != nil {
				return err
			}
			if _, err := tx.Exec("UPDATE ledger SET n = n + 10"); err != nil {
				return err
			}
			if _, err := l.db.Exec("UPDATE ledger SET n = n + 1"); err != nil { // The mistake: this waits for tx.
				return err
			}
			return write(w, 201, "paid")
		}, l.guard(t, oneSecond))

		s.want("k", 503, "released")
		var n int
		err := l.db.QueryRowContext(t.Context(), "SELECT n FROM ledger").Scan(&n)
		if err != nil || n != 1 || strings.Count(s.logs.String(), overrun) != 1 {
			t.Errorf("the row has %d, %v; the log is:\n%s", n, err, &s.logs)
		}
	})
}

func TestNoRetryRunsBesideAHandlerThatWasRolledBack(t *testing.T) {
	inParallel(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		resume := make(chan struct{})
		s := start(t, f, writing(t, func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			<-resume
			return write(w, 201, "paid")
		}), l.guard(t, oneSecond))
		first := make(chan int)
		go func() { first <- s.send(payment("k")).Code }()

		eventually(t, "the overrun was logged", func() bool { return strings.Contains(s.logs.String(), overrun) })
		eventually(t, "the connection was given back", func() bool { return l.db.Stats().InUse == 0 })
		s.want("k", 409, "in_flight")
		close(resume)
		if status := <-first; status != 503 {
			t.Errorf("the late success reached the client as %d", status)
		}
		s.want("k", 201, "stored")
		l.wantRows(t, 1)
	})
}

func TestAHandlerCanHoldItsKeyAtTheLimit(t *testing.T) {
	inParallel(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		s := start(t, f, writing(t, func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
			<-r.Context().Done()
			web.HoldKey(ctx)
			return write(w, 504, "unknown")
		}), l.guard(t, oneSecond))
		s.want("k", 504, "held")
		s.want("k", 409, "held")
		l.wantRows(t, 0)
	})
}

func TestClientsThatStopReadingCannotKeepTransactionsOpen(t *testing.T) {
	inParallel(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		stalled := 3
		if l.Dialect == sqlstore.SQLite {
			stalled = 1 // It has one transaction at a time.
		}
		l.db.SetMaxOpenConns(4)
		l.store = sqlstore.New(l.db, l.Dialect)
		event := []byte("data: " + strings.Repeat("x", 64<<10) + "\n\n")
		s := start(t, f, writing(t, func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
			w.Header().Set("Content-Type", "text/event-stream")
			for r.Header.Get("Stream") != "" && r.Context().Err() == nil {
				_, _ = w.Write(event)
				_ = http.NewResponseController(w).Flush()
			}
			return write(w, 200, "")
		}), l.guard(t, oneSecond))
		server := httptest.NewServer(s)
		defer server.Close()

		for i := range stalled {
			conn, err := net.Dial("tcp", server.Listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if err := payment(fmt.Sprint("stalled", i), "Stream", "yes").Write(conn); err != nil {
				t.Fatal(err)
			}
		}
		eventually(t, "the handlers returned", func() bool { return strings.Count(s.logs.String(), `"msg":"request"`) == stalled })
		if got := strings.Count(s.logs.String(), overrun); got != stalled {
			t.Errorf("%d overruns were logged:\n%s", got, &s.logs)
		}
		s.want("other", 200, "stored")
		l.wantRows(t, 1)
	})
}

func TestARequestThatGetsNoTransactionIsToldWhenToRetry(t *testing.T) {
	inParallel(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		if l.Dialect == sqlstore.SQLite {
			t.Skip("on SQLite the claim itself waits, so the handler never asks for a transaction")
		}
		l.db.SetMaxOpenConns(2)
		l.store = sqlstore.New(l.db, l.Dialect, sqlstore.WithTimeout(time.Second))
		busy, resume := make(chan struct{}), make(chan struct{})
		s := start(t, f, func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
			if _, err := sqlstore.Tx(ctx); err != nil {
				return err
			}
			if r.Header.Get("Slow") != "" {
				close(busy)
				<-resume
			}
			return write(w, 201, "paid")
		}, l.guard(t))
		var slow sync.WaitGroup
		slow.Go(func() { s.send(payment("slow", "Slow", "yes")) })
		<-busy

		w := s.send(payment("k"))
		close(resume)
		slow.Wait()
		if w.Code != 503 || w.Header().Get("Retry-After") == "" || !strings.Contains(w.Body.String(), `"code":"store_unavailable"`) {
			t.Errorf("got %d %v %s", w.Code, w.Header(), w.Body)
		}
		s.want("k", 201, "stored")
	})
}
