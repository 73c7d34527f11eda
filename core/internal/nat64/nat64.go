// Package nat64 finds the IPv4 client behind a NAT64 translator.
//
// A service on an IPv6-only network sees an IPv4 client as 64:ff9b:: followed by the
// client's four bytes (RFC 6052). Left like that, no IPv4 rule would match the client, and
// every IPv4 client would share the rate limit of one /64.
package nat64

import (
	"net/netip"
	"slices"
)

var wellKnownPrefix = netip.MustParsePrefix("64:ff9b::/96")

// notGlobal has the IPv4 ranges that are not routed on the internet, apart from those
// that netip knows.
var notGlobal = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
}

// Unwrap returns the global IPv4 address inside a NAT64 address, and any other address as
// it is. A translator must not carry private addresses under this prefix, so an address
// that holds one is left alone, and cannot match an allowlist of internal ranges.
//
// The result is for rules and limits. It must never decide whether a proxy is trusted.
func Unwrap(address netip.Addr) netip.Addr {
	if !address.Is6() || !wellKnownPrefix.Contains(address) {
		return address
	}
	bytes := address.As16()
	inner := netip.AddrFrom4([4]byte(bytes[12:]))
	reserved := slices.ContainsFunc(notGlobal, func(p netip.Prefix) bool { return p.Contains(inner) })
	if reserved || !inner.IsGlobalUnicast() || inner.IsPrivate() {
		return address
	}
	return inner
}
