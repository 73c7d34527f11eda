package webtest_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/belay/belay/core/web/webtest"
)

type middleware = func(http.Handler) http.Handler

// This is the test of an adapter for a router on net/http.
func ExampleRun() {
	var adapter webtest.Adapter[middleware] // Fill in the adapter's own functions.
	adapter.Differences.NoHandlerErrors = true
	adapter.Handler = func(route string, h webtest.Handler, chain []middleware) http.Handler {
		mux := http.NewServeMux()
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			if err := h(r.Context(), w, r); err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		var handler http.Handler = mux
		for _, wrap := range slices.Backward(chain) {
			handler = wrap(handler)
		}
		return handler
	}

	_ = func(t *testing.T) { webtest.Run(t, adapter) } // Name this TestConformance.
}
