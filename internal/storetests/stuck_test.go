package storetests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

const touchRow = "UPDATE ledger SET op = 'touched' WHERE serial = 1"

// guarded returns a function that posts a key to handle, behind the middleware with a time limit.
func guarded(s idempotent.Store, limit time.Duration, handle func(context.Context) error) func(key string) *httptest.ResponseRecorder {
	handler := nethttpmw.Idempotent(s, web.WithHandlerTimeout(limit))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := handle(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusCreated)
	}))
	return func(key string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
		r.Header.Set("Idempotency-Key", key)
		handler.ServeHTTP(w, r)
		return w
	}
}

func TestHandlerThatWaitsOnItsOwnLockIsRolledBack(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			f.exec(t, "INSERT INTO ledger VALUES ('old', 1)")
			s := f.instance(t, mode...)
			var reached atomic.Bool
			post := guarded(s, time.Second, func(ctx context.Context) error {
				if err := errors.Join(f.inTx(ctx, entry("stuck")), f.inTx(ctx, touchRow)); err != nil {
					return err
				}
				reached.Store(true)
				return s.onPool(context.Background(), touchRow)
			})
			eventually(t, func() error { // A busy machine can use the limit up before the handler has its lock.
				if w := post("k"); w.Code != http.StatusServiceUnavailable || !reached.Load() {
					return fmt.Errorf("got %d %s", w.Code, w.Body)
				}
				return nil
			})
			f.wantRows(t, "ledger WHERE op = 'stuck'", 0)
			f.wantRows(t, "belay_idempotency WHERE state = 'failed'", 1)
		})
	})
}

func TestNoRetryRunsBesideAHandlerPastItsLimit(t *testing.T) {
	eachAlone(t, dialects, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			f.exec(t, "INSERT INTO ledger VALUES ('old', 1)")
			s := f.instance(t, mode...)
			locked, resume, answered := make(chan struct{}), make(chan struct{}), make(chan int)
			go func() {
				answered <- guarded(s, 2*time.Second, func(ctx context.Context) error {
					err := f.inTx(ctx, touchRow)
					close(locked)
					if f.Dialect != sqlstore.SQLite { // Its connection is busy, with no context to end that.
						_ = f.inTx(context.WithoutCancel(ctx), f.sleep(time.Minute))
					}
					<-resume
					return err
				})("k").Code
			}()
			select {
			case <-locked:
			case code := <-answered:
				t.Fatalf("the handler did not run, and the answer is %d", code)
			}

			// With WithSingleTx this retry is waiting for the key's row when the limit comes.
			write := func(ctx context.Context) error { return f.inTx(ctx, entry("retry")) }
			retry := guarded(f.store(t, mode...), time.Minute, write)
			earlyRetry := retry
			if f.Dialect == sqlstore.SQLite && len(mode) > 0 {
				earlyRetry = guarded(s, time.Minute, write) // SQLite has no queue in which to get ahead of another process.
			}
			if w := earlyRetry("k"); w.Code != http.StatusConflict {
				t.Errorf("a retry from before the limit got %d %s", w.Code, w.Body)
			}
			eventually(t, func() error { return s.onPool(t.Context(), "UPDATE ledger SET serial = 2 WHERE serial = 1") })
			eventually(t, func() error { // On MySQL, the second claim can lose a deadlock with that retry, and try again.
				var claims int
				err := f.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM belay_idempotency WHERE state = 'pending'").Scan(&claims)
				return errors.Join(err, wantCount("claims", claims, 1))
			})
			eventually(t, func() error { return wantCount("connections in use", s.inUse(), 0) })
			if w := retry("k"); w.Code != http.StatusConflict {
				t.Errorf("a retry from after the limit got %d %s", w.Code, w.Body)
			}

			close(resume)
			if code := <-answered; code != http.StatusServiceUnavailable {
				t.Errorf("the handler that was rolled back is answered with %d", code)
			}
			if w := retry("k"); w.Code != http.StatusCreated {
				t.Errorf("the last retry got %d %s", w.Code, w.Body)
			}
			f.wantRows(t, "ledger WHERE op IN ('old', 'retry')", 2)
		})
	})
}

// The driver cancels a statement at the limit, which ends the transaction and a claim that is in it.
func TestNoRetryRunsBesideAHandlerWhoseStatementWasCancelled(t *testing.T) {
	eachAlone(t, servers, func(t *testing.T, f *fixture) {
		began, cancelled, resume, answered := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan int)
		s := f.store(t, sqlstore.WithSingleTx())
		go func() {
			answered <- guarded(s, 2*time.Second, func(ctx context.Context) error {
				close(began)
				err := f.inTx(ctx, f.sleep(time.Minute))
				close(cancelled)
				<-resume
				return err
			})("k").Code
		}()
		select {
		case <-began:
		case code := <-answered:
			t.Fatalf("the handler did not run, and the answer is %d", code)
		}
		retry := guarded(f.store(t, sqlstore.WithSingleTx()), time.Minute, func(ctx context.Context) error { return f.inTx(ctx, entry("retry")) })
		if w := retry("k"); w.Code != http.StatusConflict {
			t.Errorf("a retry that was waiting for the key got %d %s", w.Code, w.Body)
		}
		<-cancelled
		close(resume)
		<-answered
		wantCode(t, retry("k"), http.StatusCreated)
		f.wantRows(t, "ledger", 1)
	})
}

// The store has begun to keep the key by then, and must let it go again.
func TestHandlerThatEndsAtItsLimitSettlesItsKey(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		s := f.store(t, sqlstore.WithSingleTx())
		for key, outcome := range map[string]error{"fails": errDeclined, "succeeds": nil} {
			guarded(s, 500*time.Millisecond, func(ctx context.Context) error {
				err := f.inTx(ctx, entry(key))
				<-ctx.Done()
				return errors.Join(err, outcome)
			})(key)
			wantCode(t, guarded(s, time.Minute, func(ctx context.Context) error { return f.inTx(ctx, entry(key)) })(key), http.StatusCreated)
			f.wantRows(t, "ledger WHERE op = '"+key+"'", 1)
		}
	})
}

// The second claim is held up until the handler has failed and its transaction is gone. It then
// finds the key free, and takes it for a handler that has already returned.
func TestASecondClaimThatComesLateIsReleased(t *testing.T) {
	each(t, postgreses, func(t *testing.T, f *fixture) {
		s := f.store(t, sqlstore.WithSingleTx())
		blocker, err := f.db.BeginTx(t.Context(), nil)
		must(t, err)
		_, err = blocker.ExecContext(t.Context(), "LOCK TABLE belay_leases IN SHARE MODE")
		must(t, err)

		guarded(s, 500*time.Millisecond, func(ctx context.Context) error {
			<-ctx.Done()
			time.AfterFunc(200*time.Millisecond, func() { _ = blocker.Rollback() })
			return f.inTx(context.WithoutCancel(ctx), "SELECT 1 / 0") // PostgreSQL then gives up the claim too.
		})("k")

		wantCode(t, guarded(s, time.Minute, func(ctx context.Context) error { return f.inTx(ctx, entry("retry")) })("k"), http.StatusCreated)
		f.wantRows(t, "ledger", 1)
	})
}

func wantCode(t *testing.T, w *httptest.ResponseRecorder, code int) {
	t.Helper()
	if w.Code != code {
		t.Errorf("got %d %s, want %d", w.Code, w.Body, code)
	}
}

func wantCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%d %s, want %d", got, what, want)
	}
	return nil
}

func TestRetrySucceedsAfterItsHolderFallsSilent(t *testing.T) {
	eachAlone(t, servers, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			f.exec(t, "INSERT INTO ledger VALUES ('old', 1)")
			const lease = time.Second
			options := append([]sqlstore.Option{sqlstore.WithLease(lease), sqlstore.WithTimeout(time.Minute)}, mode...)
			healthy := f.instance(t, options...)
			// Each moment has the text of the first request that does not get through.
			for moment, request := range map[string]string{"in the effect": "", "at the fence": "at the fence", "at the end": "commit"} {
				if f.native && request == "commit" {
					continue // That is in one message with the fence.
				}
				via, p := f.proxied(t)
				silent := via.store(t, options...)
				go silent.Do(t.Context(), op(moment), func(ctx context.Context) ([]byte, error) { //nolint:errcheck // It never hears back.
					value, err := via.statements(nil, entry("silent"), touchRow)(ctx)
					if request != "" {
						p.trap.Store(&trap{text: request, freezes: true})
						return value, err
					}
					p.freeze()
					<-t.Context().Done()
					return value, err
				})
				eventually(t, func() error {
					if !p.frozen.Load() {
						return errors.New("the holder has not fallen silent " + moment)
					}
					return nil
				})

				began := time.Now()
				var retries sync.WaitGroup
				for range 2 * f.conns {
					retries.Go(func() {
						eventually(t, func() error {
							_, err := healthy.Do(t.Context(), op(moment), f.statements(nil, touchRow, entry(moment)))
							return err
						})
					})
				}
				wantResult(t, healthy, op("other "+moment), f.post("other", nil), "other", false)
				retries.Wait()
				t.Logf("%s: a retry succeeded after %.1f leases", moment, float64(time.Since(began))/float64(lease))
				f.wantRows(t, "ledger WHERE op = '"+moment+"'", 1)
			}
			f.wantRows(t, "ledger WHERE op = 'silent'", 0)
		})
	})
}

func TestRetriesOfOneKeyHoldOneConnection(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		finish := hold(t, f.store(t, sqlstore.WithSingleTx()), op("k"), f.post("k", nil))
		var retries sync.WaitGroup
		for _, mode := range [][]sqlstore.Option{nil, {sqlstore.WithSingleTx()}} {
			s := f.instance(t, append(mode, sqlstore.WithTimeout(time.Minute))...)
			for range 3 * f.conns {
				retries.Go(func() { wantResult(t, s, op("k"), f.post("again", nil), "k", true) })
			}
			time.Sleep(200 * time.Millisecond)
			eventually(t, func() error { return wantCount("connections in use", s.inUse(), 1) })
		}
		must(t, finish())
		retries.Wait()
	})
}

func TestSweepSparesATransactionThatIsRenewed(t *testing.T) {
	eachAlone(t, servers, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			f.exec(t, "INSERT INTO ledger VALUES ('old', 1)")
			const lease = 1500 * time.Millisecond
			finish := hold(t, f.store(t, append(mode, sqlstore.WithLease(lease))...), op("slow"), f.statements(nil, touchRow, entry("slow")))
			var waiter sync.WaitGroup
			waiter.Go(func() {
				wantResult(t, f.store(t, append(mode, sqlstore.WithLease(lease))...), op("waits"), f.statements(nil, touchRow), "done", false)
			})
			time.Sleep(2 * lease)
			must(t, finish())
			waiter.Wait()
			f.wantRows(t, "ledger WHERE op = 'slow'", 1)
		})
	})
}

func TestSingleTxLeavesHandlersAConnection(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		for _, f.conns = range []int{2, 4} {
			s := f.instance(t, sqlstore.WithSingleTx(), sqlstore.WithTimeout(time.Minute))
			const messages = 24
			consumer := idempotent.NewConsumer(s, idempotent.MessageID, func(ctx context.Context, _ idempotent.Message) error {
				time.Sleep(10 * time.Millisecond) // Every lane has begun by now.
				return errors.Join(s.onPool(ctx, "SELECT COUNT(*) FROM belay_rules"), f.inTx(ctx, entry("m")))
			}, idempotent.WithLanes(f.conns))
			queue := make(chan idempotent.Message, messages)
			for i := range messages {
				queue <- idempotent.Message{ID: fmt.Sprint(f.conns, "-", i), Key: fmt.Sprint(i)}
			}
			close(queue)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			must(t, consumer.Run(ctx, queue, func(idempotent.Message, error) {}))
			cancel()
			f.wantRows(t, "ledger", messages)
			f.exec(t, "DELETE FROM ledger")
		}
	})
}

func TestSlowQueriesOnThePoolCostNoLease(t *testing.T) {
	eachAlone(t, servers, func(t *testing.T, f *fixture) {
		const lease, effects = 2 * time.Second, 12
		s := f.instance(t, sqlstore.WithLease(lease), sqlstore.WithTimeout(time.Minute))
		var wg sync.WaitGroup
		slowDone := make(chan struct{})
		start := func(i int) {
			wg.Go(func() {
				wantResult(t, s, op(fmt.Sprint(i)), func(ctx context.Context) ([]byte, error) {
					select {
					case <-slowDone:
					case <-ctx.Done():
					}
					return []byte("kept"), context.Cause(ctx)
				}, "kept", false)
			})
		}
		for i := range effects / 2 {
			start(i)
		}
		var slow sync.WaitGroup
		for range f.conns + 1 { // One more is waiting for any connection that comes free.
			slow.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), 2*lease)
				defer cancel()
				_ = s.onPool(ctx, f.sleep(2*lease))
			})
		}
		eventually(t, func() error { return wantCount("connections in use", min(s.inUse(), f.conns), f.conns) })
		for i := effects / 2; i < effects; i++ {
			start(i)
		}
		eventually(t, func() error {
			var claimed int
			err := f.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM belay_idempotency").Scan(&claimed)
			return errors.Join(err, wantCount("claims", claimed, effects))
		})
		slow.Wait()
		close(slowDone)
		wg.Wait()
		eventually(t, func() error { return wantCount("connections allowed", s.limit(), f.conns) })
	})
}

func TestNestedDoEndsWithinTheTimeout(t *testing.T) {
	each(t, []backend{modernc, pgxNative, mariaDB}, func(t *testing.T, f *fixture) {
		f.conns = 2
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, append(mode, sqlstore.WithTimeout(time.Second))...)
			eventually(t, func() error { // On a busy machine, the outer call can run out of time too.
				_, err := s.Do(t.Context(), op("outer"), func(ctx context.Context) ([]byte, error) {
					if err := f.inTx(ctx, entry("outer")); err != nil {
						return nil, err
					}
					_, err := s.Do(ctx, op("inner"), f.post("inner", nil))
					wantError(t, err, idempotent.ErrUnavailable)
					return nil, nil
				})
				return err
			})
			f.wantRows(t, "ledger", 1)
		})
	})
}

func TestRequestThatCannotFinishIsRefusedAtOnce(t *testing.T) {
	each(t, []backend{pgxNative, mariaDB}, func(t *testing.T, f *fixture) {
		f.conns = 2
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			const work = time.Second
			wantResult(t, s, op("typical"), f.statements(nil, f.sleep(work)), "done", false)
			finish := hold(t, s, op("running"), f.post("running", nil))

			// After the one that is running, it would have less time left than the work takes.
			var waitedToItsLimit atomic.Bool
			w := guarded(s, 2*work, func(ctx context.Context) error {
				defer func() { waitedToItsLimit.Store(ctx.Err() != nil) }()
				return f.inTx(ctx, entry("refused"))
			})("k")
			if w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" || waitedToItsLimit.Load() {
				t.Errorf("got %d with Retry-After %q; waited to its limit: %t", w.Code, w.Header().Get("Retry-After"), waitedToItsLimit.Load())
			}
			must(t, finish())
			f.wantRows(t, "ledger", 1)
		})
	})
}

func TestOverloadWritesNothingAndStillReplays(t *testing.T) {
	each(t, []backend{pgxNative}, func(t *testing.T, f *fixture) {
		f.conns = 2
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			const work = 150 * time.Millisecond
			for i := range 16 {
				wantResult(t, s, op(fmt.Sprint(i)), f.statements(nil, f.sleep(work)), "done", false)
			}
			finish := hold(t, s, op("running"), f.post("running", nil))
			hurried := func(o idempotent.Op) (idempotent.Result, error) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*work)
				defer cancel()
				return s.Do(ctx, o, returning("ran"))
			}
			_, err := hurried(op("new"))
			wantError(t, err, idempotent.ErrUnavailable)
			_, err = s.Lookup(t.Context(), "new")
			wantError(t, err, sqlstore.ErrNotFound)
			eventually(t, func() error {
				_, err := hurried(op("0"))
				return err
			})
			if len(mode) == 0 { // The effects of another source may need no transaction.
				eventually(t, func() error {
					_, err := hurried(idempotent.Op{Key: fmt.Sprint(time.Now()), Source: "POST /ping"})
					return err
				})
			}
			must(t, finish())
		})
	})
}
