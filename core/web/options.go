package web

import (
	"fmt"
	"net/http"
	"net/netip"

	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/request"
)

// Option is an option that suits any middleware. Middleware inside that one inherits it.
//
// The four options that find the client's address are inherited as one set. A middleware
// that is given any of them inherits none of them.
type Option struct{ apply func(*httpfront.Front) }

// checkOption panics, in the name of an option, unless ok.
func checkOption(ok bool, option, format string, args ...any) {
	if !ok {
		panic("web: " + option + ": " + fmt.Sprintf(format, args...))
	}
}

func proxyOption(set func(*request.Proxies)) Option {
	return Option{func(f *httpfront.Front) {
		if f.Settings.Proxies == nil {
			f.Settings.Proxies = new(request.Proxies)
		}
		set(f.Settings.Proxies)
	}}
}

// WithTrustedProxies believes the X-Forwarded-For header of peers in these ranges. The
// client is then the last address in that header that is not itself in the ranges. With no
// trusted proxy, the client's address is always the peer's.
//
// A trusted peer that sends no header is its own client. If it sends an address that cannot
// be read, the client is unknown: no allowlist matches it, Rules refuses it if a deny rule
// on addresses might have matched, and all unknown clients share one rate limit.
func WithTrustedProxies(ranges ...netip.Prefix) Option {
	return proxyOption(func(p *request.Proxies) {
		for _, r := range ranges {
			checkOption(r.IsValid(), "WithTrustedProxies", "a prefix is not valid")
			if r.Addr().Is4In6() && r.Bits() >= 96 {
				r = netip.PrefixFrom(r.Addr().Unmap(), r.Bits()-96)
			}
			p.Ranges = append(p.Ranges, r)
		}
	})
}

// WithTrustedUnixSocket is [WithTrustedProxies] for a proxy that reaches the service over
// a Unix socket. It trusts every process that can open the socket.
func WithTrustedUnixSocket() Option {
	return proxyOption(func(p *request.Proxies) { p.UnixSocket = true })
}

// WithProxyHops says that every request passes through exactly n proxies, from 1 to 32. The
// client is the nth address from the right in the forwarding header. If the header has
// fewer, the client is unknown. It suits a platform whose proxies have no fixed addresses.
//
// On its own it trusts any peer, so use it only where no client can reach the service
// directly. With [WithTrustedProxies] or [WithTrustedUnixSocket], the peer must match those.
func WithProxyHops(n int) Option {
	return proxyOption(func(p *request.Proxies) {
		checkOption(1 <= n && n <= 32, "WithProxyHops", "%d is not between 1 and 32", n)
		p.Hops = n
	})
}

// WithClientIPHeader names the header in which trusted proxies forward the client's address,
// in place of X-Forwarded-For. "Forwarded" is read as RFC 7239 describes. Any other header,
// such as X-Real-IP or CF-Connecting-IP, must hold one address, and your proxy must overwrite
// whatever the client sent in it. No other header is then read.
//
// It needs one of the options that say which peers are trusted, on the same middleware.
func WithClientIPHeader(name string) Option {
	return proxyOption(func(p *request.Proxies) {
		checkOption(name != "", "WithClientIPHeader", "the name is empty")
		p.Header = http.CanonicalHeaderKey(name)
	})
}

// checkProxies checks the options that find the client's address against each other.
func checkProxies(f *httpfront.Front) {
	p := f.Settings.Proxies
	if p == nil || p.Header == "" {
		return
	}
	trustsSomeone := len(p.Ranges) > 0 || p.UnixSocket || p.Hops > 0
	checkOption(trustsSomeone, "WithClientIPHeader", "no peer is trusted to send %s; add WithTrustedProxies, WithTrustedUnixSocket or WithProxyHops", p.Header)
	isList := p.Header == "X-Forwarded-For" || p.Header == "Forwarded"
	checkOption(isList || p.Hops <= 1, "WithProxyHops", "%s holds one address, so %d hops cannot be counted in it", p.Header, p.Hops)
}
