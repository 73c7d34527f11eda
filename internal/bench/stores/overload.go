package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/nethttpmw"
)

// The service can complete transactions/workTime requests a second, which is 8.
const (
	transactions = 4
	workTime     = 500 * time.Millisecond
	timeLimit    = 3 * time.Second
	// The first timeLimit of the load fills the queue, and is not counted.
	loadTime = timeLimit + 10*time.Second
)

func overloads(env *environment) (tables []bench.Table) {
	for _, factor := range []int{2, 10} {
		title := fmt.Sprintf("Overload on PostgreSQL at %d times capacity: time for each completed request", factor)
		tables = append(tables, env.table(title, 1, func() []bench.Entry {
			slog.SetDefault(slog.New(slog.DiscardHandler)) // Each refusal would be logged.
			log.SetOutput(os.Stderr)
			d := testenv.Postgres(env)
			createAccounts(d.Migrated(env), d.Dialect)
			pool := func(size int) *sql.DB {
				db := d.Open(env)
				db.SetMaxOpenConns(size)
				return db
			}
			entry := func(name string, h http.Handler) bench.Entry {
				return bench.Entry{Name: name, Measure: func() time.Duration { return offerLoad(name, h, factor) }}
			}
			// A store leaves one connection of its pool to other statements.
			return []bench.Entry{
				entry("plain database/sql", plainService(pool(transactions))),
				entry("claim first", guardedService(sqlstore.New(pool(transactions+1), d.Dialect))),
				entry("WithSingleTx", guardedService(sqlstore.New(pool(transactions+1), d.Dialect, sqlstore.WithSingleTx()))),
			}
		}))
	}
	return tables
}

// slowWork writes a row, and then waits as for another system.
func slowWork(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, "INSERT INTO ledger (account, amount) VALUES (1, 25)"); err != nil {
		return err
	}
	select {
	case <-time.After(workTime):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func plainService(db *sql.DB) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), timeLimit)
		defer cancel()
		tx, err := db.BeginTx(ctx, nil)
		if err != nil || slowWork(ctx, tx) != nil || tx.Commit() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

func guardedService(s *sqlstore.Store) http.Handler {
	return nethttpmw.Idempotent(s, web.WithHandlerTimeout(timeLimit))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tx, err := sqlstore.Tx(r.Context())
		if err != nil || slowWork(r.Context(), tx) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
}

// offerLoad sends requests at a steady rate, whatever becomes of them. It returns the time for each
// that completed, and prints what became of the others.
func offerLoad(name string, h http.Handler, factor int) time.Duration {
	var (
		mu        sync.Mutex
		completed int
		refusals  []time.Duration
		wg        sync.WaitGroup
		most      int
	)
	start := time.Now()
	ticker := time.NewTicker(workTime / time.Duration(transactions*factor))
	defer ticker.Stop()
	for time.Since(start) < loadTime {
		<-ticker.C
		most = max(most, runtime.NumGoroutine())
		wg.Go(func() {
			w, r, sent := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil), time.Now()
			r.Header.Set("Idempotency-Key", newOp().Key)
			h.ServeHTTP(w, r)
			mu.Lock()
			defer mu.Unlock()
			switch at := time.Since(start); {
			case w.Code == http.StatusServiceUnavailable:
				refusals = append(refusals, time.Since(sent))
			case w.Code == http.StatusOK && at > timeLimit && at <= loadTime:
				completed++
			}
		})
	}
	wg.Wait()
	counted := loadTime - timeLimit
	slices.Sort(refusals)
	fmt.Printf("  %s: %.1f completed a second; %d got 503, in a median of %v; at most %d goroutines\n",
		name, float64(completed)/counted.Seconds(), len(refusals), append(refusals, 0)[len(refusals)/2].Round(time.Millisecond), most)
	return counted / time.Duration(max(completed, 1))
}
