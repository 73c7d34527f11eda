package nat64_test

import (
	"net/netip"
	"testing"

	"github.com/belay/belay/core/internal/nat64"
)

func TestOnlyAGlobalAddressIsUnwrapped(t *testing.T) {
	if got := nat64.Unwrap(netip.MustParseAddr("64:ff9b::198.51.100.20")); got.String() != "198.51.100.20" {
		t.Errorf("got %v", got)
	}
	for _, text := range []string{
		"198.51.100.20", "2001:db8::c633:6414", "64:ff9b:1::198.51.100.20",
		"64:ff9b::10.0.0.1", "64:ff9b::127.0.0.1", "64:ff9b::169.254.0.1", "64:ff9b::100.64.0.1", "64:ff9b::224.0.0.1", "64:ff9b::",
	} {
		if address := netip.MustParseAddr(text); nat64.Unwrap(address) != address {
			t.Errorf("%s became %v", text, nat64.Unwrap(address))
		}
	}
}
