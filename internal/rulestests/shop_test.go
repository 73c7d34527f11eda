package rulestests

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/nethttpmw"
)

// shop is a service with any number of instances. Its route /pay/{id} has the Idempotent
// middleware, and /plain/{id} has not. Its limiters come before both.
type shop struct {
	t         *testing.T
	framework string
	// opaque puts middleware of the program's own between the limiters and Idempotent.
	opaque   bool
	keys     idempotent.Store
	counters []ratelimit.Option // for a limiter; none in memory
	// handle is the handler. If it is nil, the handler answers 201.
	handle frameworks.Handler
	runs   atomic.Int64
}

// eachShop runs test on each framework, with and without other middleware before
// Idempotent, in memory and on Redis.
func eachShop(t *testing.T, test func(*testing.T, *shop)) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for _, layout := range []string{"direct", "opaque"} {
			t.Run(layout+" in memory", func(t *testing.T) {
				test(t, &shop{t: t, framework: f.Name, opaque: layout == "opaque", keys: idempotent.NewMemoryStore()})
			})
			t.Run(layout+" on Redis", func(t *testing.T) {
				c, prefix := testenv.Redis(t)
				test(t, &shop{
					t: t, framework: f.Name, opaque: layout == "opaque",
					keys:     redisstore.New(c, redisstore.WithPrefix(prefix)),
					counters: []ratelimit.Option{inRedis(c, prefix)},
				})
			})
		}
	})
}

func (s *shop) limiter(name string, limit ratelimit.Limit) *ratelimit.Limiter {
	l, err := ratelimit.New(name, limit, append(slices.Clip(s.counters), ratelimit.WithTimeout(time.Minute))...)
	must(s.t, err)
	return l
}

// twin returns another instance's handle on l's counters. In memory, that is l itself.
func (s *shop) twin(l *ratelimit.Limiter, limit ratelimit.Limit) *ratelimit.Limiter {
	if s.counters == nil {
		return l
	}
	return s.limiter(l.Name(), limit)
}

func limitBy(l *ratelimit.Limiter, opts ...web.RateLimitOption) frameworks.Middleware {
	return frameworks.Middleware{HTTP: nethttpmw.RateLimit(l, opts...), Gin: ginmw.RateLimit(l, opts...), Echo: echomw.RateLimit(l, opts...)}
}

var costInHeader = web.WithCost(func(r *http.Request) (int64, error) { return strconv.ParseInt(r.Header.Get("Cost"), 10, 64) })

// instance returns a new instance with these middlewares after its authentication.
func (s *shop) instance(gates ...frameworks.Middleware) http.Handler {
	chain := append([]frameworks.Middleware{frameworks.Auth()}, gates...)
	if s.opaque {
		chain = append(chain, frameworks.Auth())
	}
	handle := func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		run := s.runs.Add(1)
		if s.handle != nil {
			return s.handle(ctx, w, r)
		}
		w.WriteHeader(http.StatusCreated)
		_, err := w.Write(strconv.AppendInt([]byte("run "), run, 10))
		return err
	}
	switch s.framework {
	case "gin":
		return s.onGin(chain, handle)
	case "echo":
		return s.onEcho(chain, handle)
	}
	plain := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handle(r.Context(), w, r) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	mux := http.NewServeMux()
	mux.Handle("/plain/{id}", plain)
	mux.Handle("/pay/{id}", nethttpmw.Idempotent(s.keys)(plain))
	var server http.Handler = mux
	for _, m := range slices.Backward(chain) {
		server = m.HTTP(server)
	}
	return server
}

func (s *shop) onGin(chain []frameworks.Middleware, handle frameworks.Handler) http.Handler {
	server := gin.New()
	for _, m := range chain {
		server.Use(m.Gin)
	}
	plain := func(c *gin.Context) {
		if err := handle(c, c.Writer, c.Request); err != nil {
			_ = c.Error(err) // It returns its argument.
			c.Status(http.StatusInternalServerError)
		}
	}
	server.Any("/plain/:id", plain)
	server.Any("/pay/:id", ginmw.Idempotent(s.keys), plain)
	return server
}

func (s *shop) onEcho(chain []frameworks.Middleware, handle frameworks.Handler) http.Handler {
	server := echo.New()
	var onRoute []echo.MiddlewareFunc
	for _, m := range chain {
		if s.opaque {
			server.Use(m.Echo) // Such middleware cannot see a route's own.
		} else {
			onRoute = append(onRoute, m.Echo)
		}
	}
	plain := func(c echo.Context) error { return handle(c.Request().Context(), c.Response(), c.Request()) }
	server.Any("/plain/:id", plain, onRoute...)
	server.Any("/pay/:id", plain, append(slices.Clip(onRoute), echomw.Idempotent(s.keys))...)
	return server
}

// anns is the key under which the middleware counts the requests that call sends.
var anns = ratelimit.Key{Tenant: "acme", Name: "account:ann"}

// call sends one of Ann's requests, such as "POST /pay/1". The headers are names and values.
func call(server http.Handler, line, key string, cost int64, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, path, strings.NewReader("{}"))
	r.Header = http.Header{"Tenant": {"acme"}, "Account": {"ann"}, "Cost": {strconv.FormatInt(cost, 10)}}
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	server.ServeHTTP(w, r)
	return w
}

func (s *shop) wantStatus(w *httptest.ResponseRecorder, status int) {
	s.t.Helper()
	if w.Code != status || isReplay(w) {
		s.t.Errorf("got %d %v %s, want %d", w.Code, w.Header(), w.Body, status)
	}
}

func isReplay(w *httptest.ResponseRecorder) bool { return w.Header().Get("Idempotent-Replayed") != "" }

func (s *shop) wantReplay(w *httptest.ResponseRecorder, body string) {
	s.t.Helper()
	if !isReplay(w) || w.Code != http.StatusCreated || w.Body.String() != body || w.Header().Get("Retry-After") != "" {
		s.t.Errorf("got %d %v %s, want a replay of %q", w.Code, w.Header(), w.Body, body)
	}
}

func (s *shop) wantRuns(want int64) {
	s.t.Helper()
	if got := s.runs.Load(); got != want {
		s.t.Errorf("the handler ran %d times, want %d", got, want)
	}
}

func (s *shop) wantLeft(l *ratelimit.Limiter, want int64) {
	s.t.Helper()
	if got := l.AllowN(s.t.Context(), anns, 0).Remaining; got != want {
		s.t.Errorf("%s has %d left, want %d", l.Name(), got, want)
	}
}

var errDeclined = errors.New("declined")
