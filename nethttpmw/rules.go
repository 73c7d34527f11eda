package nethttpmw

import (
	"net/http"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Rules checks each request by its tenant's rules. It answers 403 if they deny it or
// it has no tenant, and 503 if they are unavailable. The reason and the rule's ID go
// into the access record, and never to the client.
//
// Mount it after the authentication that calls [SetCaller], and after [RateLimit].
func Rules(e *rules.Engine, opts ...web.RulesOption) func(http.Handler) http.Handler {
	g := web.NewRuleGate(e, opts...)
	return func(next http.Handler) http.Handler {
		return &gateHandler{next: next, HandlerFunc: func(w http.ResponseWriter, r *http.Request) {
			g.Serve(w, r, func(r *http.Request) { next.ServeHTTP(w, r) })
		}}
	}
}
