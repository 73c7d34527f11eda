package echomw_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
)

// These tests are of what only echo can do. The conformance suite has the rest.

func serve(outer echo.MiddlewareFunc, handler echo.HandlerFunc, opts ...web.IdempotentOption) http.Handler {
	e := echo.New()
	e.POST("/pay", handler, outer, echomw.Idempotent(idempotent.NewMemoryStore(), opts...))
	return e
}

func pay(t *testing.T, h http.Handler, status int, replayed bool) http.Header {
	t.Helper()
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pay", nil)
	r.Header.Set("Idempotency-Key", "k")
	h.ServeHTTP(w, r)
	if got := w.Header().Get("Idempotent-Replayed") == "true"; w.Code != status || got != replayed {
		t.Errorf("got %d (replayed: %v), want %d (replayed: %v): %s", w.Code, got, status, replayed, w.Body)
	}
	return w.Header()
}

func TestOuterHooksRunForEachResponse(t *testing.T) {
	var statuses []int
	h := serve(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			c.Response().Before(func() { c.Response().Header().Add("X-Try", strconv.Itoa(len(statuses))) })
			defer func() { statuses = append(statuses, c.Response().Status) }()
			return next(c)
		}
	}, func(c echo.Context) error { return c.JSON(201, "paid") })
	tries := slices.Concat(pay(t, h, 201, false)["X-Try"], pay(t, h, 201, true)["X-Try"])
	if !slices.Equal(tries, []string{"0", "1"}) || !slices.Equal(statuses, []int{201, 201}) {
		t.Errorf("the hook wrote %v, and outer middleware saw %v", tries, statuses)
	}
}

func TestAnErrorCountsAsItsStatus(t *testing.T) {
	translate := func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if next(c) != nil {
				return c.String(418, "outer")
			}
			return nil
		}
	}
	keep4xx := web.WithKeptStatuses(func(status int) bool { return status < 500 })
	h := serve(translate, func(echo.Context) error { return echo.NewHTTPError(402, "declined") }, keep4xx)
	pay(t, h, 402, false)
	pay(t, h, 402, true)

	h = serve(translate, func(echo.Context) error { return errors.New("down") }, keep4xx)
	pay(t, h, 418, false)
	pay(t, h, 418, false)
}
