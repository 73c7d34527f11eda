package fibermw_test

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/contrib/fibermw"
	"github.com/belay/belay/core/idempotent"
)

func Example() {
	store := idempotent.NewMemoryStore() // A sqlstore commits the key with the handler's writes.
	charges := 0
	charge := func(c fiber.Ctx) error {
		charges++
		return c.Status(fiber.StatusCreated).JSON(map[string]int{"charge": charges})
	}

	app := fiber.New()
	app.Use(fibermw.Logger(slog.Default()))
	app.Post("/charges", fibermw.Idempotent(store), charge)

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/charges", nil)
		r.Header.Set("Idempotency-Key", "order-7")
		response, err := app.Test(r, fiber.TestConfig{})
		if err != nil {
			log.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		fmt.Println(response.StatusCode, string(body))
	}
	// Output:
	// 201 {"charge":1}
	// 201 {"charge":1}
}
