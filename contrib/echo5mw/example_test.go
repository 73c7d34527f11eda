package echo5mw_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/contrib/echo5mw"
	"github.com/belay/belay/core/idempotent"
)

func Example() {
	store := idempotent.NewMemoryStore() // A sqlstore commits the key with the handler's writes.
	charges := 0
	charge := func(c *echo.Context) error {
		charges++
		return c.JSON(http.StatusCreated, map[string]int{"charge": charges})
	}

	e := echo.New()
	e.Use(echo5mw.Logger(slog.Default()))
	e.POST("/charges", charge, echo5mw.Idempotent(store))

	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/charges", nil)
		r.Header.Set("Idempotency-Key", "order-7")
		e.ServeHTTP(w, r)
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 201 {"charge":1}
	// 201 {"charge":1}
}
