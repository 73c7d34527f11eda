package webtest_test

import (
	"net"
	"testing"

	"github.com/belay/belay/core/internal/websuite"
	"github.com/belay/belay/core/web/webtest"
)

// The adapters in this repository have an http.Handler. This one brings its own server.
func TestAnAdapterWithItsOwnServer(t *testing.T) {
	f := websuite.Reference()
	webtest.Run(t, webtest.Adapter[websuite.Middleware]{
		Logger: f.Logger, RateLimit: f.RateLimit, Rules: f.Rules, Idempotent: f.Idempotent,
		Authenticate: f.Authenticate, Before: f.Before,
		Serve: func(l net.Listener, route string, h webtest.Handler, chain []websuite.Middleware) func() {
			return f.Serve(l, route, h, chain)
		},
		Differences: webtest.Differences{NoHijack: true},
	})
}
