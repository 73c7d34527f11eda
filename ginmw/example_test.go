package ginmw_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/ginmw"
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
	authenticate := func(c *gin.Context) { // A real service checks a credential here.
		ginmw.SetCaller(c, web.Caller{Tenant: "acme", Account: c.GetHeader("Account")})
	}

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(ginmw.Logger(log), authenticate, ginmw.RateLimit(limiter), ginmw.Rules(engine))
	router.POST("/payments", ginmw.Idempotent(idempotent.NewMemoryStore()), func(c *gin.Context) {
		fmt.Println("paying")
		c.Status(http.StatusCreated)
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
