package main

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/labstack/echo/v4"

	"github.com/belay/belay/contrib/fibermw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/nethttpmw"
)

// batch is how many requests make one measurement.
const batch = 2000

func middlewareTables() []bench.Table {
	return []bench.Table{
		{Title: "Time that the middleware adds for a new key, in memory", Rounds: 101, Entries: func() []bench.Entry { return middlewareEntries(true) }},
		{Title: "Time that the middleware adds for a replay, in memory", Rounds: 101, Entries: func() []bench.Entry { return middlewareEntries(false) }},
	}
}

func middlewareEntries(fresh bool) []bench.Entry {
	gin.SetMode(gin.ReleaseMode)
	onGin := func(middleware ...gin.HandlerFunc) client {
		router := gin.New()
		router.POST("/pay", append(middleware, func(c *gin.Context) { pay(c.Writer, c.Request) })...)
		return httpClient(router, payment)
	}
	onEcho := func(middleware ...echo.MiddlewareFunc) client {
		e := echo.New()
		e.POST("/pay", func(c echo.Context) error { pay(c.Response(), c.Request()); return nil }, middleware...)
		return httpClient(e, payment)
	}
	scoped := idempotency.Config{KeyScope: func(fiber.Ctx) string { return "acme/ann" }}
	handler, store := http.HandlerFunc(pay), func() idempotent.Store { return idempotent.NewMemoryStore() }
	return []bench.Entry{
		added("Fiber (no scope, no fingerprint)", fresh, fiberClient(), fiberClient(idempotency.New())),
		added("Fiber, KeyScope (no fingerprint)", fresh, fiberClient(), fiberClient(idempotency.New(scoped))),
		added("Belay on Fiber", fresh, fiberClient(), fiberClient(fibermw.Idempotent(store()))),
		added("Belay on net/http", fresh, httpClient(handler, payment), httpClient(nethttpmw.Idempotent(store())(handler), payment)),
		added("Belay on gin", fresh, onGin(), onGin(ginmw.Idempotent(store()))),
		added("Belay on echo", fresh, onEcho(), onEcho(echomw.Idempotent(store()))),
	}
}

// added measures a request with the middleware, less one without it. If the keys
// are not fresh, each batch has those of the last.
func added(name string, fresh bool, bare, guarded client) bench.Entry {
	var used uint64
	keys := make([]string, batch)
	timeOf := func(send client) time.Duration {
		start := time.Now()
		for _, key := range keys {
			send(key)
		}
		return time.Since(start)
	}
	refill := func() {
		for i := range keys {
			used++
			keys[i] = key(used)
		}
	}
	refill()
	timeOf(guarded)
	return bench.Entry{Name: name, Measure: func() time.Duration {
		if fresh {
			refill()
		}
		return (timeOf(guarded) - timeOf(bare)) / batch
	}}
}
