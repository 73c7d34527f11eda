package echo5mw_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/contrib/echo5mw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// paymentError has a status without being an *echo.HTTPError, which is new in v5.
type paymentError struct{}

func (paymentError) Error() string   { return "declined" }
func (paymentError) StatusCode() int { return http.StatusPaymentRequired }

// payTwice describes the answers to a request and its retry.
func payTwice(handler echo.HandlerFunc, opts ...web.IdempotentOption) string {
	e := echo.New()
	e.POST("/pay", handler, echo5mw.Idempotent(idempotent.NewMemoryStore(), opts...))
	var answers []string
	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pay", nil)
		r.Header.Set("Idempotency-Key", "k")
		e.ServeHTTP(w, r)
		answers = append(answers, strconv.Itoa(w.Code)+w.Header().Get("Idempotent-Replayed"))
	}
	return strings.Join(answers, " ")
}

func TestAnErrorCountsAsItsStatus(t *testing.T) {
	keep4xx := web.WithKeptStatuses(func(status int) bool { return status < 500 })
	for _, err := range []error{echo.NewHTTPError(http.StatusPaymentRequired, "declined"), paymentError{}} {
		decline := func(*echo.Context) error { return err }
		if got := payTwice(decline); got != "402 402" {
			t.Errorf("%T: got %s, want no replay", err, got)
		}
		if got := payTwice(decline, keep4xx); got != "402 402true" {
			t.Errorf("%T, kept: got %s, want a replay", err, got)
		}
	}
}

func TestASuccessThatIsFollowedByAnErrorIsNotSent(t *testing.T) {
	got := payTwice(func(c *echo.Context) error {
		_ = c.JSON(http.StatusCreated, "paid")
		return paymentError{}
	})
	if got != "402 402" {
		t.Errorf("got %s", got)
	}
}
