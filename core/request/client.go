package request

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// The two headers that hold a list of addresses, in the form that keys an [Origin].Header.
const (
	forwardedFor = "X-Forwarded-For"
	forwarded    = "Forwarded"
)

// Origin is what a transport knows of where a request came from. It is for adapters.
type Origin struct {
	// Peer is the address of the connection's other end, as [net.Addr] prints it.
	Peer string
	// Header has the request's headers under their canonical names.
	Header map[string][]string
}

// Client is the address that a request is taken to come from.
type Client struct {
	// IP is not valid if the client is unknown, or has no IP address, as on a Unix socket.
	IP netip.Addr
	// Unknown says that a trusted proxy forwarded an address that could not be read.
	Unknown bool
}

// String returns the address, "unknown", or "" for a client that has no address.
func (c Client) String() string {
	switch {
	case c.Unknown:
		return "unknown"
	case c.IP.IsValid():
		return c.IP.String()
	}
	return ""
}

// Proxies says which peers are believed when they name another client, and where they
// name it. A nil *Proxies believes nobody. It is for adapters.
type Proxies struct {
	// Ranges are the addresses of trusted proxies. IPv4 ranges are in their 4-byte form.
	Ranges []netip.Prefix
	// UnixSocket trusts any peer on a Unix socket.
	UnixSocket bool
	// Hops, if it is above zero, is how many proxies every request passes through. With
	// neither Ranges nor UnixSocket, any peer is then taken for the nearest of them.
	Hops int
	// Header is the canonical name of the header to read. The default is X-Forwarded-For.
	// Forwarded is read as RFC 7239 describes. Any other header holds one address.
	Header string
}

// Client works out who sent a request.
//
// Each proxy appends the address of its own peer to the header, so the list is read from
// the right. The client is the first address that is not a trusted proxy's, or the one
// that Hops counts to. What lies to the left of it is the client's own invention.
func (p *Proxies) Client(from Origin) Client {
	peer := parseAddress(from.Peer)
	if !p.trustsPeer(peer, from.Peer) {
		return Client{IP: peer}
	}
	name := p.Header
	if name == "" {
		name = forwardedFor
	}
	lines := from.Header[name]
	if len(lines) == 0 {
		return Client{IP: peer}
	}

	var client netip.Addr
	switch {
	case name == forwardedFor || name == forwarded:
		client = p.choose(addressesFromRight(lines, name == forwarded))
	case len(lines) == 1:
		client = parseAddress(strings.TrimSpace(lines[0]))
	}
	return Client{IP: client, Unknown: !client.IsValid()}
}

// choose returns the client among the forwarded addresses, or the zero Addr.
func (p *Proxies) choose(nearestFirst iter.Seq[netip.Addr]) netip.Addr {
	var farthest netip.Addr
	hops := 0
	for address := range nearestFirst {
		hops++
		isFirstUntrusted := p.Hops == 0 && !p.contains(address)
		if hops == p.Hops || isFirstUntrusted {
			return address
		}
		farthest = address
	}
	if p.Hops > 0 {
		return netip.Addr{} // The list is shorter than the chain of proxies.
	}
	return farthest // The request began inside the trusted ranges.
}

func (p *Proxies) trustsPeer(address netip.Addr, peer string) bool {
	switch {
	case p == nil:
		return false
	case p.Hops > 0 && len(p.Ranges) == 0 && !p.UnixSocket:
		return true
	case isUnixSocket(peer):
		return p.UnixSocket
	}
	return p.contains(address)
}

func (p *Proxies) contains(address netip.Addr) bool {
	return slices.ContainsFunc(p.Ranges, func(r netip.Prefix) bool { return r.Contains(address) })
}

func (p *Proxies) equal(other *Proxies) bool {
	return other != nil && p.UnixSocket == other.UnixSocket && p.Hops == other.Hops &&
		p.Header == other.Header && slices.Equal(p.Ranges, other.Ranges)
}

// ignoresHeader reports whether a proxy on a Unix socket named a client and is not
// believed. All of that proxy's clients then look alike.
func (p *Proxies) ignoresHeader(from Origin) bool {
	if !isUnixSocket(from.Peer) || p.trustsPeer(netip.Addr{}, from.Peer) {
		return false
	}
	has := func(name string) bool { return len(from.Header[name]) > 0 }
	return has(forwardedFor) || has(forwarded) || has("X-Real-Ip") || p != nil && has(p.Header)
}

// isUnixSocket recognises the peer of a Unix socket. One that is not bound to a name is
// "@" on Linux and "" elsewhere. One that is bound has a path or an abstract name.
func isUnixSocket(peer string) bool {
	return peer == "" || peer[0] == '@' || peer[0] == '/'
}

// parseAddress reads an address, with or without a port, in its plainest form. It returns
// the zero Addr for anything else.
func parseAddress(text string) netip.Addr {
	host, port := text, ""
	switch colon := strings.IndexByte(text, ':'); {
	case strings.HasPrefix(text, "["):
		host, port, _ = strings.Cut(text[1:], "]")
	case colon >= 0 && colon == strings.LastIndexByte(text, ':'): // IPv6 has several.
		host, port = text[:colon], text[colon:]
	}
	if port != "" && !isPort(port) {
		return netip.Addr{}
	}
	address, _ := netip.ParseAddr(host)
	return address.Unmap().WithZone("")
}

// isPort reports whether text is a colon and a number, or a colon and one of the
// obfuscated ports of RFC 7239, which begin with an underscore.
func isPort(text string) bool {
	port, ok := strings.CutPrefix(text, ":")
	if !ok || port == "" {
		return false
	}
	for _, c := range []byte(port) {
		if c < '0' || c > '9' {
			return port[0] == '_'
		}
	}
	return true
}
