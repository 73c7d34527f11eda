package once

import (
	"testing"

	"github.com/belay/belay/core/internal/fingerprint"
)

func TestTheSourceHasNoIDOrToken(t *testing.T) {
	for _, c := range []struct{ route, path, want string }{
		{"POST /reset/{token}", "/reset/quince", "POST /reset/{token}"},
		{"/reset/:token", "/reset/quince", "POST /reset/:token"},
		{"", "/v1/payment_intents", "POST /v1/payment_intents"},
		{"", "/v1/orders/17/refunds", "POST /v1/orders/*/refunds"},
		{"/api/", "/api/reset/qUince", "POST /api/reset/*"},
		{"", "/share/abcdefghijklmnopqrstuvwxyz", "POST /share/*"},
	} {
		call := Call{Route: c.route, Request: fingerprint.Request{Method: "POST", Path: c.path}}
		if got := call.source(); got != c.want {
			t.Errorf("%q by the route %q is %q, want %q", c.path, c.route, got, c.want)
		}
	}
}
