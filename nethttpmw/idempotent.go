package nethttpmw

import (
	"net/http"
	"sync"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// Idempotent runs the handler once for each Idempotency-Key, and answers a retry
// with the stored response. By default it guards POST and PATCH, and keeps responses
// below 400 for 24 hours. Any other status, or a panic, rolls the handler's
// transaction back and frees the key.
//
// It understands gRPC, gRPC-Web and Connect, in which a failed call can have the HTTP status 200.
// It cannot see a handler's error through echo's WrapMiddleware or Fiber's adaptor, and says so
// in the log; use those frameworks' own adapters.
//
// Mount it last, so that a replay is still authenticated and checked.
func Idempotent(s idempotent.Store, opts ...web.IdempotentOption) func(http.Handler) http.Handler {
	m := web.NewIdempotency(s, opts...)
	var wrapperWarning sync.Once
	return func(next http.Handler) http.Handler {
		handler := callingWrapper().guard(next, &wrapperWarning)
		guarded := func(w http.ResponseWriter, r *http.Request) web.Failure {
			handler.ServeHTTP(w, r)
			return web.Failure{}
		}
		return &guardHandler{func(w http.ResponseWriter, r *http.Request) {
			if m.Serve(w, r, guarded) == web.Unguarded {
				m.Pass(r, func(r *http.Request) { next.ServeHTTP(w, r) })
			}
		}}
	}
}
