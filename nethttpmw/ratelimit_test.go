package nethttpmw_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

func oneAnHour(t *testing.T) *ratelimit.Limiter {
	l, err := ratelimit.New("api", ratelimit.Window(1, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func postWithKey(server http.Handler, url string, header ...string) int {
	r := httptest.NewRequest(http.MethodPost, url, nil)
	r.Header.Set("Idempotency-Key", "k")
	for _, name := range header {
		r.Header.Set(name, "1")
	}
	w := httptest.NewRecorder()
	server.ServeHTTP(w, r)
	return w.Code
}

func TestAGuardOnOneHostDoesNotOpenAnother(t *testing.T) {
	created := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
	mux := http.NewServeMux()
	mux.Handle("a.example/pay", nethttpmw.Idempotent(idempotent.NewMemoryStore())(created))
	mux.Handle("b.example/pay", created)
	server := nethttpmw.RateLimit(oneAnHour(t))(http.HandlerFunc(mux.ServeHTTP))
	got := [...]int{postWithKey(server, "http://a.example/pay"), postWithKey(server, "http://b.example/pay"), postWithKey(server, "http://a.example:8080/pay")}
	if got != [...]int{201, 429, 201} {
		t.Errorf("got %v", got)
	}
}

// Middleware that chooses whether to call the guard makes a mark mislead. That is noticed.
func TestAGuardThatIsSkippedIsReportedAndNoLongerTrusted(t *testing.T) {
	for status, mostRuns := range map[int]int{http.StatusCreated: 1, http.StatusUnauthorized: 3} {
		var log bytes.Buffer
		runs := 0
		guarded := nethttpmw.Idempotent(idempotent.NewMemoryStore())(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		choose := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Skip") == "" {
				guarded.ServeHTTP(w, r)
				return
			}
			runs++
			w.WriteHeader(status)
		})
		server := nethttpmw.Logger(slog.New(slog.NewTextHandler(&log, nil)))(nethttpmw.RateLimit(oneAnHour(t))(choose))
		postWithKey(server, "/pay")
		for range 20 {
			postWithKey(server, "/pay", "Skip")
		}
		reports := strings.Count(log.String(), "without meeting the Idempotent middleware")
		if runs != mostRuns || reports != 1 {
			t.Errorf("status %d: the handler ran %d times, and the log is %s", status, runs, &log)
		}
	}
}

// skippingGuard is RateLimit before middleware that calls unguarded in place of Idempotent if
// the request has the header Skip. One request has used up the limit.
func skippingGuard(t *testing.T, unguarded http.HandlerFunc) http.Handler {
	guarded := nethttpmw.Idempotent(idempotent.NewMemoryStore())(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	choose := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Skip") != "" {
			unguarded(w, r)
			return
		}
		time.Sleep(time.Millisecond)
		guarded.ServeHTTP(w, r)
	})
	server := nethttpmw.Logger(slog.New(slog.DiscardHandler))(nethttpmw.RateLimit(oneAnHour(t))(choose))
	postWithKey(server, "/pay")
	return server
}

func TestRequestsThatSkipTheGuardTogetherGetNoFurtherThanOne(t *testing.T) {
	for _, handlerTakes := range []time.Duration{time.Millisecond, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var runs, retries atomic.Int32
			server := skippingGuard(t, func(http.ResponseWriter, *http.Request) {
				runs.Add(1)
				time.Sleep(handlerTakes)
			})
			var clients sync.WaitGroup
			for range 20 {
				clients.Go(func() {
					if postWithKey(server, "/pay") == http.StatusOK {
						retries.Add(1)
					}
				})
			}
			clients.Wait()
			for range 20 {
				clients.Go(func() { postWithKey(server, "/pay", "Skip") })
			}
			clients.Wait()
			if retries.Load() != 20 || runs.Load() != 1 {
				t.Errorf("%d retries were replayed, and the handler ran %d times past the limit", retries.Load(), runs.Load())
			}
		})
	}
}

func TestAPanicThatSkipsTheGuardCountsAsAFailure(t *testing.T) {
	runs := 0
	server := skippingGuard(t, func(http.ResponseWriter, *http.Request) {
		runs++
		panic("boom")
	})
	for range 20 {
		postWithKey(server, "/pay", "Skip")
	}
	if runs != 3 {
		t.Errorf("the handler ran %d times past the limit", runs)
	}
}

func TestASetUpThatCanMissAnotherInstancesRetryGetsOneWarning(t *testing.T) {
	shared := struct{ idempotent.Store }{idempotent.NewMemoryStore()} // It stands for a database.
	for _, c := range []struct {
		keys     idempotent.Store
		hidden   bool
		warnings int
	}{{shared, true, 1}, {shared, false, 0}, {idempotent.NewMemoryStore(), true, 0}} {
		mux := http.NewServeMux()
		mux.Handle("/pay/{id}", nethttpmw.Idempotent(c.keys)(http.NotFoundHandler()))
		var next http.Handler = mux
		if c.hidden {
			next = http.HandlerFunc(mux.ServeHTTP)
		}
		l, err := ratelimit.New("api", ratelimit.Window(2, time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		var log bytes.Buffer
		server := nethttpmw.Logger(slog.New(slog.NewTextHandler(&log, nil)))(nethttpmw.RateLimit(l)(next))
		for _, url := range []string{"/pay/1", "/pay/2", "/pay/3", "/pay/4", "/other"} {
			postWithKey(server, url)
		}
		if got := strings.Count(log.String(), "that another instance served"); got != c.warnings {
			t.Errorf("%+v: the log is %s", c, &log)
		}
	}
}

func TestASuccessBehindATimeoutIsNotRefunded(t *testing.T) {
	l, answered, done := oneAnHour(t), make(chan struct{}), make(chan struct{})
	started := make(chan struct{})
	guarded := nethttpmw.Idempotent(idempotent.NewMemoryStore())(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(started)
		<-answered
	}))
	timesOut := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		go func() {
			defer close(done)
			guarded.ServeHTTP(httptest.NewRecorder(), r)
		}()
		<-started
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	postWithKey(nethttpmw.RateLimit(l, web.WithRefundOnFailure())(timesOut), "/pay")
	close(answered)
	<-done
	if d := l.AllowN(t.Context(), ratelimit.Key{Name: "ip:192.0.2.1"}, 0); d.Remaining != 0 {
		t.Errorf("got %+v", d)
	}
}

func TestLoggerSeesPathValuesThroughRateLimit(t *testing.T) {
	var log bytes.Buffer
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{order}/{rest...}", func(_ http.ResponseWriter, r *http.Request) { r.FormValue("page") })
	attrs := web.WithAttrs(func(r *http.Request) []slog.Attr {
		return []slog.Attr{slog.String("seen", r.PathValue("order")+r.PathValue("rest")+r.Form.Get("page"))}
	})
	postWithKey(nethttpmw.Logger(slog.New(slog.NewTextHandler(&log, nil)), attrs)(nethttpmw.RateLimit(oneAnHour(t))(mux)), "/orders/7/a/b?page=2")
	if !strings.Contains(log.String(), "seen=7a/b2") {
		t.Errorf("the log is %s", &log)
	}
}

func TestARouteMatchesWithOrWithoutAStrippedPrefix(t *testing.T) {
	for _, route := range []string{"/api/refunds/{id}", "/refunds/{id}"} {
		engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{ID: "r", Routes: []string{route}}}}})
		server := http.StripPrefix("/api", nethttpmw.Rules(engine, web.WithDefaultTenant("acme"))(http.NotFoundHandler()))
		for _, url := range []string{"/api/refunds/7", "http://shop.example/api/refunds/7", `/api/refunds/"7"?x`} {
			if status := postWithKey(server, url); status != http.StatusForbidden {
				t.Errorf("%s gets %d under a rule on %s", url, status, route)
			}
		}
	}
}
