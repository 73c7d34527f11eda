package nethttpmw_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

func ExampleIdempotent() {
	store := idempotent.NewMemoryStore()

	charges := 0
	pay := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		charges++
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "charge %d", charges)
	})
	mux := http.NewServeMux()
	mux.Handle("POST /payments", nethttpmw.Idempotent(store)(pay)) // or ginmw.Idempotent, echomw.Idempotent

	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", strings.NewReader(`{"amount":500}`))
		r.Header.Set("Idempotency-Key", "order-17")
		mux.ServeHTTP(w, r)
		fmt.Println(w.Code, w.Body, w.Header().Values("Idempotent-Replayed"))
	}
	// Output:
	// 201 charge 1 []
	// 201 charge 1 [true]
}

// A processor that does not answer may have charged, so a retry must not reach it.
func ExampleIdempotent_unknownOutcome() {
	charge := func(context.Context, string) error {
		fmt.Println("charging")
		return context.DeadlineExceeded
	}
	pay := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		if err := charge(ctx, idempotent.ScopedKey(ctx)); errors.Is(err, context.DeadlineExceeded) {
			web.HoldKey(ctx) // It may have charged.
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		w.WriteHeader(http.StatusCreated)
	})
	handler := nethttpmw.Idempotent(idempotent.NewMemoryStore())(pay)

	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Idempotency-Key", "order-17")
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// charging
	// 504
	// 409
}

// Only some requests need a key. Idempotent still sees them all, so that it can stop those that
// are past a rate limit.
func ExampleIdempotent_someRequests() {
	keyUnlessPreview := func(r *http.Request, _ []byte) (string, error) {
		if r.Header.Get("Preview") != "" {
			return "", nil
		}
		return r.Header.Get("Idempotency-Key"), nil
	}
	once := nethttpmw.Idempotent(idempotent.NewMemoryStore(), web.WithKeyFromFunc(keyUnlessPreview), web.WithOptionalKey())

	handler := once(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Printf("running with the key %q\n", web.IdempotencyKey(r.Context()))
	}))
	for _, preview := range []string{"yes", "", ""} {
		r := httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Idempotency-Key", "order-17")
		r.Header.Set("Preview", preview)
		handler.ServeHTTP(httptest.NewRecorder(), r)
	}
	// Output:
	// running with the key ""
	// running with the key "order-17"
}
