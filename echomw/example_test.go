package echomw_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
)

// All four middlewares, in their order. Ann may pay once an hour. Her retry gets its replay, her
// second payment is past the limit, and the rules deny Eve.
func Example() {
	log := slog.New(slog.DiscardHandler)
	limiter, err := ratelimit.New("api", ratelimit.Window(1, time.Hour))
	if err != nil {
		panic(err)
	}
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{ID: "fraud", Accounts: []string{"eve"}}}}})
	authenticate := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error { // A real service checks a credential here.
			echomw.SetCaller(c, web.Caller{Tenant: "acme", Account: c.Request().Header.Get("Account")})
			return next(c)
		}
	}

	router := echo.New()
	router.Use(echomw.Logger(log), authenticate, echomw.RateLimit(limiter), echomw.Rules(engine))
	router.Use(echomw.Idempotent(idempotent.NewMemoryStore()))
	router.POST("/payments", func(c echo.Context) error {
		fmt.Println("paying")
		return c.NoContent(http.StatusCreated)
	})

	for _, sent := range []struct{ account, key string }{{"ann", "a"}, {"ann", "a"}, {"ann", "b"}, {"eve", "c"}} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Account", sent.account)
		r.Header.Set("Idempotency-Key", sent.key)
		router.ServeHTTP(w, r)
		fmt.Println(sent.account, sent.key, w.Code)
	}
	// Output:
	// paying
	// ann a 201
	// ann a 201
	// ann b 429
	// eve c 403
}
