package idempotenttest

import (
	"context"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/frameworks"
)

// These tests are of what only one framework can do, and run without Logger.

func ginService(t *testing.T, outer, handler gin.HandlerFunc) *service {
	router := gin.New()
	s := &service{t: t, Handler: router}
	router.POST("/pay", outer, ginmw.Idempotent(idempotent.NewMemoryStore()), func(*gin.Context) { s.runs.Add(1) }, handler)
	return s
}

func echoService(t *testing.T, outer echo.MiddlewareFunc, handler echo.HandlerFunc, opts ...web.IdempotentOption) *service {
	e := echo.New()
	e.POST("/pay", handler, outer, echomw.Idempotent(idempotent.NewMemoryStore(), opts...))
	return &service{t: t, Handler: e}
}

func TestGinErrorIsNeverA200(t *testing.T) {
	s := ginService(t, nil, func(c *gin.Context) { _ = c.Error(errHandler) })
	s.send(payment()).isFresh(500)
	s = ginService(t, nil, func(c *gin.Context) { _ = c.AbortWithError(402, errHandler) })
	s.send(payment()).isFresh(402)
	s = ginService(t, nil, func(c *gin.Context) { c.Status(404); _ = c.Error(errHandler) })
	s.send(payment()).isFresh(404)
}

func TestGinOuterMiddlewareAnswersAnError(t *testing.T) {
	s := ginService(t, func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 && !c.Writer.Written() && c.Request.Context().Err() == nil {
			c.String(429, "outer")
		}
	}, func(c *gin.Context) {
		c.Header("Retry-After", "9")
		_ = c.Error(errHandler)
	})
	s.send(payment()).isFresh(429).has("Retry-After", "9")
	s.send(payment()).isFresh(429)
}

func TestGinEarlierErrorsAreNotTheHandlers(t *testing.T) {
	s := ginService(t, func(c *gin.Context) { _ = c.Error(errHandler) }, func(c *gin.Context) {
		c.Status(500) // Under gin, this can still change.
		c.JSON(201, gin.H{"written": c.Writer.Written()})
	})
	s.send(payment()).isFresh(201)
	s.send(payment()).isReplayOf(reply{status: 201, body: `{"written":false}`})
	s.ran(1)
}

func TestEchoOuterHooksRunForEachResponse(t *testing.T) {
	var statuses []int
	s := echoService(t, func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Response().Before(func() { c.Response().Header().Add("X-Try", c.Request().Header.Get("Try")) })
			defer func() { statuses = append(statuses, c.Response().Status) }()
			return next(c)
		}
	}, func(c echo.Context) error { return c.JSON(201, "paid") })
	first := s.send(payment("Try", "1")).isFresh(201).has("X-Try", "1")
	s.send(payment("Try", "2")).isReplayOf(first).has("X-Try", "2")
	if len(statuses) != 2 || statuses[0] != 201 || statuses[1] != 201 {
		t.Errorf("outer middleware saw %v", statuses)
	}
}

func TestEchoErrorCountsAsItsStatus(t *testing.T) {
	translate := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if next(c) != nil {
				return c.String(418, "outer")
			}
			return nil
		}
	}
	keep4xx := web.WithKeptStatuses(func(status int) bool { return status < 500 })
	s := echoService(t, translate, func(echo.Context) error { return echo.NewHTTPError(402, "declined") }, keep4xx)
	first := s.send(payment()).isFresh(402)
	s.send(payment()).isReplayOf(first)

	s = echoService(t, translate, func(echo.Context) error { return errHandler }, keep4xx)
	s.send(payment()).isFresh(418)
	s.send(payment()).isFresh(418)
}

func TestAStrippedPrefixIsPartOfThePath(t *testing.T) {
	guarded := frameworks.All()[0].Serve("/pay", func(context.Context, http.ResponseWriter, *http.Request) error { return nil }, guard(idempotent.NewMemoryStore()))
	mux := http.NewServeMux()
	mux.Handle("/shop1/", http.StripPrefix("/shop1", guarded))
	mux.Handle("/shop2/", http.StripPrefix("/shop2", guarded))
	s := &service{t: t, Handler: mux}
	s.send(request("POST /shop1/pay", "", keyHeader, "k")).isFresh(200)
	s.send(request("POST /shop2/pay", "", keyHeader, "k")).isProblem(422)
}
