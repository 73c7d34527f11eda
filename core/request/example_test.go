package request_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/belay/belay/core/request"
)

// An adapter's outer middleware settles the client, and its inner middleware inherits that.
func ExampleSettings_Enter() {
	outer := request.Settings{Proxies: &request.Proxies{Ranges: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}}
	var inner request.Settings

	from := request.Origin{Peer: "10.0.0.1:4000", Header: map[string][]string{"X-Forwarded-For": {"203.0.113.9"}}}
	ctx, _, _ := outer.Enter(context.Background(), from)
	_, scope, _ := inner.Enter(ctx, from)
	fmt.Println(scope.Client())
	// Output: 203.0.113.9
}

func ExampleRefusal() {
	refusal := &request.Refusal{Status: 409, Code: request.CodeKeyInFlight, Detail: "A request with this key is in progress."}
	fmt.Println(refusal)
	fmt.Println(refusal.Type())
	// Output:
	// key_in_flight: A request with this key is in progress.
	// https://github.com/belay/belay/blob/main/docs/problems.md#key_in_flight
}
