package ginmw_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/ginmw"
)

// These tests are of what only gin can do. The conformance suite has the rest.

var (
	errHandler = errors.New("the handler's error")
	discard    = slog.New(slog.DiscardHandler)
)

func once() gin.HandlerFunc { return ginmw.Idempotent(idempotent.NewMemoryStore()) }

func serve(chain ...gin.HandlerFunc) http.Handler {
	router := newRouter()
	router.POST("/pay", chain...)
	return router
}

func payment(body string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/pay", strings.NewReader(body))
	r.Header.Set("Idempotency-Key", "k")
	return r
}

func want(t *testing.T, h http.Handler, r *http.Request, status int, replayed bool) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	if got := w.Header().Get("Idempotent-Replayed") == "true"; w.Code != status || got != replayed {
		t.Errorf("got %d (replayed: %v), want %d (replayed: %v): %s", w.Code, got, status, replayed, w.Body)
	}
	return w
}

func TestAnErrorIsNeverA200(t *testing.T) {
	for status, handler := range map[int]gin.HandlerFunc{
		500: func(c *gin.Context) { _ = c.Error(errHandler) },
		402: func(c *gin.Context) { _ = c.AbortWithError(402, errHandler) },
		404: func(c *gin.Context) {
			c.Status(404)
			_ = c.Error(errHandler)
		},
	} {
		want(t, serve(once(), handler), payment(""), status, false)
	}
}

func TestOuterMiddlewareAnswersAnError(t *testing.T) {
	answerErrors := func(c *gin.Context) {
		c.Next()
		if len(c.Errors) > 0 && !c.Writer.Written() && c.Request.Context().Err() == nil {
			c.String(429, "outer")
		}
	}
	h := serve(answerErrors, once(), func(c *gin.Context) {
		c.Header("Retry-After", "9")
		_ = c.Error(errHandler)
	})
	for range 2 {
		if got := want(t, h, payment(""), 429, false).Header().Get("Retry-After"); got != "9" {
			t.Errorf("Retry-After is %q", got)
		}
	}
}

func TestEarlierErrorsAreNotTheHandlers(t *testing.T) {
	h := serve(func(c *gin.Context) { _ = c.Error(errHandler) }, once(), func(c *gin.Context) {
		c.Status(500) // Under gin, this can still change.
		c.JSON(201, gin.H{"written": c.Writer.Written()})
	})
	want(t, h, payment(""), 201, false)
	if got := want(t, h, payment(""), 201, true).Body.String(); got != `{"written":false}` {
		t.Errorf("the replay is %s", got)
	}
}

func bindEarly(c *gin.Context) {
	var fields map[string]any
	if err := c.ShouldBindBodyWithJSON(&fields); err != nil {
		c.AbortWithStatus(http.StatusTeapot)
	}
}

func TestABodyThatGinHasBoundIsStillSeen(t *testing.T) {
	created := func(c *gin.Context) {
		bindEarly(c)
		c.Status(201)
	}
	for _, chunked := range []bool{true, false} {
		for _, h := range []http.Handler{serve(bindEarly, once(), created), serve(ginmw.Logger(discard), bindEarly, once(), created)} {
			amount := func(n string) *http.Request {
				r := payment(`{"amount":` + n + `}`)
				if chunked {
					r.ContentLength = -1
				}
				return r
			}
			want(t, h, amount("5"), 201, false)
			want(t, h, amount("50"), 422, false)
			want(t, h, amount("5"), 201, true)
		}
	}
}

func TestABodyThatGinHasBoundCannotHideACard(t *testing.T) {
	const card = "4000000000000001"
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{BankCards: []string{card}}}}})
	fromBody := web.WithBankCard(func(r *http.Request) (string, error) {
		body, err := io.ReadAll(r.Body)
		return strings.Trim(string(body), `{"card:}`), err
	})
	h := serve(ginmw.Logger(discard), bindEarly, ginmw.Rules(engine, web.WithDefaultTenant("acme"), fromBody), once())
	want(t, h, payment(`{"card":"`+card+`"}`), 403, false)
	want(t, h, payment(`{"card":"4111111111111111"}`), 200, false)
	want(t, h, payment(`{"card":"4242424242424242"}`), 422, false)
}

func TestABodyThatWasPutBackComesBeforeGinsCopy(t *testing.T) {
	replace := func(c *gin.Context) { c.Request.Body = io.NopCloser(strings.NewReader("replaced")) }
	h := serve(bindEarly, replace, once(), func(c *gin.Context) { _, _ = io.Copy(c.Writer, c.Request.Body) })
	if got := want(t, h, payment(`{}`), 200, false).Body.String(); got != "replaced" {
		t.Errorf("the handler read %q", got)
	}
}

func TestATokenIsMaskedInAHeadThatGinDoesNotRoute(t *testing.T) {
	var out bytes.Buffer
	router := newRouter(ginmw.Logger(slog.New(slog.NewTextHandler(&out, nil))))
	router.GET("/share/:token", func(*gin.Context) {})
	want(t, router, httptest.NewRequest(http.MethodHead, "/share/quince7204Lw", nil), 404, false)
	if !strings.Contains(out.String(), "path=/share/[REDACTED] ") {
		t.Errorf("the record is %s", &out)
	}
}

type spanKey struct{}

func TestAGinContextCarriesWhatLaterMiddlewareAdds(t *testing.T) {
	trace := func(c *gin.Context) {
		ctx, cancel := context.WithCancel(context.WithValue(c.Request.Context(), spanKey{}, "span"))
		defer cancel()
		c.Request = c.Request.WithContext(ctx)
		c.Next()
	}
	gate := ginmw.Rules(rules.NewEngine(rules.Static{}), web.WithDefaultTenant("acme"))
	for name, first := range map[string]gin.HandlerFunc{"Logger": ginmw.Logger(discard), "Rules": gate, "Idempotent": once()} {
		var own, copied context.Context
		var inEffect bool
		want(t, serve(first, trace, func(c *gin.Context) {
			own, copied = request.Context(c), request.Context(c.Copy())
			_, _ = idempotent.NewMemoryStore().Do(c, idempotent.Op{Key: "k"}, func(ctx context.Context) ([]byte, error) {
				inEffect = ctx.Value(spanKey{}) == "span" && ctx.Done() != nil
				return nil, nil
			})
		}), payment(""), 200, false)

		if own.Value(spanKey{}) != "span" || copied.Value(spanKey{}) != "span" || !inEffect {
			t.Errorf("%s: the span is missing", name)
		}
		if own.Err() == nil || copied.Err() != nil {
			t.Errorf("%s: after the request, its context has %v and a copy has %v", name, own.Err(), copied.Err())
		}
	}
}

// A driver's goroutine can keep a context until gin has given the *gin.Context another request.
func TestAKeptContextAsksGinOnlyForItsOwnKeys(t *testing.T) {
	router := newRouter()
	router.ContextWithFallback = true // A read of c.Request then shows in the value.
	router.POST("/pay", ginmw.Logger(discard), func(c *gin.Context) {
		kept := request.Context(c)
		c.Set("user", "ann")
		if kept.Value("user") != "ann" || kept.Value(gin.ContextKey) != c || kept.Value(gin.ContextRequestKey) != c.Request {
			t.Error("one of gin's own values is missing")
		}

		for _, key := range []any{spanKey{}, "span"} {
			c.Request = payment("").WithContext(context.WithValue(t.Context(), key, "the next request's span"))
			if span := kept.Value(key); span != nil {
				t.Errorf("the kept context has %s under %#v", span, key)
			}
		}
	})
	want(t, router, payment(""), 200, false)
}

func TestARequestContextDerivedFromGinsStillFindsTheScope(t *testing.T) {
	derive := func(c *gin.Context) { c.Request = c.Request.WithContext(context.WithValue(c, spanKey{}, "span")) }
	h := serve(ginmw.Logger(discard), derive, once(), func(c *gin.Context) {
		c.String(201, "%s %s", web.RequestID(c), web.RequestID(c.Request.Context()))
	})
	w := want(t, h, payment(""), 201, false)
	if id := w.Header().Get("X-Request-Id"); w.Body.String() != id+" "+id {
		t.Errorf("the ID is %s, and the handler saw %q", id, w.Body)
	}
}

func TestACallerPastItsLimitCannotGoOnReachingMiddlewareBeforeTheGuard(t *testing.T) {
	l, err := ratelimit.New("api", ratelimit.Window(0, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	guesses := 0
	authenticate := func(c *gin.Context) {
		guesses++
		c.AbortWithStatus(http.StatusUnauthorized)
	}
	router := gin.New()
	router.POST("/pay", ginmw.Logger(slog.New(slog.DiscardHandler)), ginmw.RateLimit(l), authenticate, ginmw.Idempotent(idempotent.NewMemoryStore()))
	for i := range 20 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, fmt.Sprint("/pay?try=", i), nil)
		r.Header.Set("Idempotency-Key", "k")
		router.ServeHTTP(w, r)
		if w.Code != http.StatusTooManyRequests {
			t.Errorf("got %d", w.Code)
		}
	}
	if guesses != 3 {
		t.Errorf("the authentication ran %d times", guesses)
	}
}

func TestAGinContextWorksWhenTheScopeWasOpenedOutsideGin(t *testing.T) {
	var got web.Caller
	router := gin.New()
	router.GET("/", ginmw.Rules(rules.NewEngine(rules.Static{})), func(c *gin.Context) { got, _ = web.CallerOf(c) })
	want := web.Caller{Tenant: "acme", Account: "ann"}
	router.ServeHTTP(httptest.NewRecorder(), web.WithCaller(httptest.NewRequest(http.MethodGet, "/", nil), want))
	if got != want {
		t.Errorf("the handler found the caller %+v", got)
	}
}
