package nethttpmw_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

// postForm sends a form with an idempotency key, and returns the response.
func postForm(handler http.Handler, key, form string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Idempotency-Key", key)
	handler.ServeHTTP(w, r)
	return w
}

// A caller may pay out 100 a day. The retry of a payout of 60 is not charged again.
func ExampleRateLimit_payouts() {
	payouts, err := ratelimit.New("payouts", ratelimit.Window(100, 24*time.Hour))
	if err != nil {
		log.Panic(err)
	}
	amount := func(r *http.Request) (int64, error) { return strconv.ParseInt(r.FormValue("amount"), 10, 64) }
	payOut := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })

	limited := nethttpmw.RateLimit(payouts, web.WithCost(amount), web.WithRefundOnFailure())
	once := nethttpmw.Idempotent(idempotent.NewMemoryStore())
	handler := limited(once(payOut))

	for _, key := range []string{"first", "first", "second"} {
		w := postForm(handler, key, "amount=60")
		fmt.Println(key, w.Code, w.Header().Get("RateLimit-Remaining"))
	}
	// Output:
	// first 201 40
	// first 201 40
	// second 429 40
}

// Three wrong passwords in a row lock a user out for a quarter of an hour.
func ExampleRateLimit_logIn() {
	passwordIsRight := func(r *http.Request) bool { return r.FormValue("password") == "right" }

	logins, err := ratelimit.New("logins", ratelimit.Lockout(3, 15*time.Minute))
	if err != nil {
		log.Panic(err)
	}
	// Spell the name as your user table does, or each spelling gets three tries of its own.
	user := func(r *http.Request) (string, error) {
		return strings.ToLower(strings.TrimSpace(r.FormValue("user"))), nil
	}
	logIn := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !passwordIsRight(r) {
			http.Error(w, "wrong user or password", http.StatusUnauthorized)
			return
		}
		if err := web.ResetLimit(r.Context(), logins); err != nil {
			web.Log(r.Context()).Error("resetting the count of log-ins", "error", err)
		}
	})
	handler := nethttpmw.RateLimit(logins, web.WithLimitPerKey(user))(logIn)

	var statuses []int
	for password := range strings.FieldsSeq("wrong wrong right wrong wrong wrong right") {
		statuses = append(statuses, postForm(handler, "", "user=ann&password="+password).Code)
	}
	fmt.Println(statuses)
	// Output: [401 401 200 401 401 401 429]
}

// A request is charged the most that it can cost, and settles at what it did cost.
func ExampleRateLimit_trueCost() {
	generate := func(*http.Request) (text string, tokensUsed int64) { return "hello", 350 }
	tokens, err := ratelimit.New("tokens", ratelimit.Window(10_000, time.Hour))
	if err != nil {
		log.Panic(err)
	}

	atMost := web.WithCost(func(*http.Request) (int64, error) { return 4000, nil })
	complete := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, used := generate(r)
		if err := web.SettleLimit(r.Context(), tokens, used); err != nil {
			web.Log(r.Context()).Error("settling the tokens", "error", err)
		}
		fmt.Fprint(w, text)
	})
	handler := nethttpmw.RateLimit(tokens, atMost)(complete)

	for range 2 {
		fmt.Println(postForm(handler, "", "").Header().Get("RateLimit-Remaining"))
	}
	// Output:
	// 6000
	// 5650
}
