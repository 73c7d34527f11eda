package stacktests

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	echo4 "github.com/labstack/echo/v4"
	"github.com/labstack/echo/v5"

	"github.com/belay/belay/contrib/echo5mw"
	"github.com/belay/belay/contrib/fibermw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/nethttpmw"
)

// pay describes the answer to a request with the key "k": its status, and "true" for a replay.
func pay(h http.Handler) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pay", nil)
	r.Header.Set("Idempotency-Key", "k")
	h.ServeHTTP(w, r)
	return fmt.Sprint(w.Code, w.Header().Get("Idempotent-Replayed"))
}

func wantAnswers(t *testing.T, h http.Handler, want ...string) {
	t.Helper()
	for i := range want {
		if got := pay(h); got != want[i] {
			t.Errorf("request %d got %s, want %s", i+1, got, want[i])
		}
	}
}

// declineFirst books a payment, and fails with a 402 if that is the first.
func declineFirst(c *echo.Context) error {
	id, err := book(c.Request().Context())
	if id == 1 {
		return echo.NewHTTPError(http.StatusPaymentRequired, "declined")
	}
	return errors.Join(err, c.NoContent(http.StatusCreated))
}

func TestAnErrorOnEcho5RollsBack(t *testing.T) {
	l, e := newLedger(t), echo.New()
	e.POST("/pay", declineFirst, echo5mw.Idempotent(l.store))
	wantAnswers(t, e, "402", "201", "201true")
	l.wantRows(1)
}

func TestAFailureOnFiberRunsAgain(t *testing.T) {
	l, app := newLedger(t), fiber.New()
	app.Post("/pay", fibermw.Idempotent(l.store), func(c fiber.Ctx) error {
		id, err := book(c)
		if id == 1 {
			return c.SendStatus(fiber.StatusInternalServerError)
		}
		return errors.Join(err, c.SendStatus(fiber.StatusCreated))
	})
	wantAnswers(t, adaptor.FiberApp(app), "500", "201", "201true")
	l.wantRows(1)
}

func TestEchosWrapperDoesNotCommitAnErrorThatItHides(t *testing.T) {
	l, log, e := newLedger(t), new(logText), echo.New()
	e.POST("/pay", declineFirst, echo5mw.Logger(log.logger()), echo.WrapMiddleware(nethttpmw.Idempotent(l.store)))
	wantAnswers(t, e, "500", "201", "201true")
	l.wantRows(1)
	if got := log.String(); strings.Count(got, "level=WARN") != 1 || !strings.Contains(got, "echo5mw") {
		t.Errorf("the log is:\n%s", got)
	}

	v4 := echo4.New()
	decline := func(echo4.Context) error { return echo4.ErrPaymentRequired }
	v4.POST("/pay", decline, echo4.WrapMiddleware(nethttpmw.Logger(log.logger())), echo4.WrapMiddleware(nethttpmw.Idempotent(idempotent.NewMemoryStore())))
	wantAnswers(t, v4, "500", "500")
}

func TestFibersAdaptorIsRefused(t *testing.T) {
	log, app := new(logText), fiber.New()
	chain := func(next http.Handler) http.Handler {
		return nethttpmw.Logger(log.logger())(nethttpmw.Idempotent(idempotent.NewMemoryStore())(next))
	}
	runs := 0
	app.Post("/pay", adaptor.HTTPMiddleware(chain), func(fiber.Ctx) error {
		runs++
		return nil
	})
	wantAnswers(t, adaptor.FiberApp(app), "500", "500")
	log.waitFor(t, "fibermw")
	if runs > 0 {
		t.Errorf("the handler ran %d times with no guard", runs)
	}
}

// A whole net/http handler inside a framework hides nothing from Belay.
func TestAWrappedHandlerIsNotTakenForAWrappedMiddleware(t *testing.T) {
	silent := func() http.Handler {
		return nethttpmw.Idempotent(idempotent.NewMemoryStore())(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}
	e, app := echo.New(), fiber.New()
	e.POST("/pay", echo.WrapHandler(silent()))
	app.Post("/pay", adaptor.HTTPHandler(silent()))
	wantAnswers(t, e, "200", "200true")
	wantAnswers(t, adaptor.FiberApp(app), "200", "200true")
}
