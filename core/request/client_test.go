package request_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/belay/belay/core/request"
)

var ten = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}

func clientOf(p *request.Proxies, peer string, lines ...string) string {
	name := "X-Forwarded-For"
	if p != nil && p.Header != "" {
		name = p.Header
	}
	return p.Client(request.Origin{Peer: peer, Header: map[string][]string{name: lines}}).String()
}

func TestWhichPeersAreBelieved(t *testing.T) {
	const forwarded = "192.0.2.7"
	for _, c := range []struct {
		proxies    *request.Proxies
		peer, want string
	}{
		{nil, "10.0.0.1:1", "10.0.0.1"},
		{nil, "[fe80::1%eth0]:1", "fe80::1"},
		{nil, "@", ""},
		{&request.Proxies{Ranges: ten}, "10.0.0.1:1", forwarded},
		{&request.Proxies{Ranges: ten}, "[::ffff:10.0.0.1]:1", forwarded},
		{&request.Proxies{Ranges: ten}, "[64:ff9b::10.0.0.1]:1", "64:ff9b::a00:1"},
		{&request.Proxies{Ranges: ten}, "198.51.100.1:1", "198.51.100.1"},
		{&request.Proxies{Ranges: ten}, "@", ""},
		{&request.Proxies{UnixSocket: true}, "@", forwarded},
		{&request.Proxies{UnixSocket: true}, "", forwarded},
		{&request.Proxies{UnixSocket: true}, "/run/proxy.sock", forwarded},
		{&request.Proxies{UnixSocket: true}, "pipe", ""},
		{&request.Proxies{UnixSocket: true}, "10.0.0.1:1", "10.0.0.1"},
		{&request.Proxies{Hops: 1}, "198.51.100.1:1", forwarded},
		{&request.Proxies{Hops: 1, Ranges: ten}, "198.51.100.1:1", "198.51.100.1"},
		{&request.Proxies{Hops: 1, Ranges: ten}, "10.0.0.1:1", forwarded},
	} {
		if got := clientOf(c.proxies, c.peer, forwarded); got != c.want {
			t.Errorf("%+v from %q: got %q, want %q", c.proxies, c.peer, got, c.want)
		}
	}
}

func TestWhatAProxyForwards(t *testing.T) {
	list, twoHops := &request.Proxies{Ranges: ten}, &request.Proxies{Hops: 2}
	rfc, single := &request.Proxies{Ranges: ten, Header: "Forwarded"}, &request.Proxies{Ranges: ten, Header: "X-Real-Ip"}
	for _, c := range []struct {
		proxies     *request.Proxies
		lines, want string // A line break separates the header's lines.
	}{
		{list, "192.0.2.6, 192.0.2.7:4711\n10.0.0.2,, 10.0.0.3", "192.0.2.7"},
		{list, `junk", 192.0.2.7`, "192.0.2.7"},
		{list, "10.0.0.5, 10.0.0.2", "10.0.0.5"},
		{list, "2001:DB8::7", "2001:db8::7"},
		{list, "[2001:db8::7]", "2001:db8::7"},
		{list, "192.0.2.7, unknown", "unknown"},
		{list, "192.0.2.7:http", "unknown"},
		{list, "[2001:db8::7]x", "unknown"},
		{list, "192.0.2.007", "unknown"},
		{list, "", "unknown"},

		{twoHops, "192.0.2.6, 192.0.2.7, 198.51.100.1", "192.0.2.7"},
		{twoHops, "10.0.0.5\nunknown", "10.0.0.5"},
		{twoHops, "198.51.100.1", "unknown"},

		{rfc, `for=192.0.2.6, For="[2001:db8::7]:4711";proto=https, by=a;for=10.0.0.2`, "2001:db8::7"},
		{rfc, `for="192.0.2.7:_port"`, "192.0.2.7"},
		{rfc, `for=192.0.2.6;x=", for=192.0.2.7`, "192.0.2.7"},
		{rfc, `for=192.0.2.7;host="a\", for=192.0.2.6;b=\\"`, "192.0.2.7"},
		{rfc, `host="a;for=192.0.2.6";for=192.0.2.7`, "192.0.2.7"},
		{rfc, `for=192.0.2.6, proto=https`, "unknown"},
		{rfc, `for=192.0.2.6;for=192.0.2.7`, "unknown"},
		{rfc, `for=_hidden`, "unknown"},

		{single, " 10.0.0.5 ", "10.0.0.5"},
		{single, "192.0.2.6, 192.0.2.7", "unknown"},
		{single, "192.0.2.6\n192.0.2.7", "unknown"},
	} {
		if got := clientOf(c.proxies, "10.0.0.1:1", strings.Split(c.lines, "\n")...); got != c.want {
			t.Errorf("%q with %+v: got %q, want %q", c.lines, c.proxies, got, c.want)
		}
	}
}

// FuzzForwarding checks that nothing a client sends can displace what its proxy appends.
func FuzzForwarding(f *testing.F) {
	for _, sent := range []string{``, `10.0.0.5`, `for=10.0.0.5;x="`, `for="[::1]:1\`, `[`, `[]]:`, `";,`} {
		f.Add(sent)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		for header, appended := range map[string]string{"X-Forwarded-For": "192.0.2.7", "Forwarded": `for="192.0.2.7:1";proto=https`} {
			p := &request.Proxies{Ranges: ten, Header: header}
			if got := clientOf(p, "10.0.0.1:1", sent+", "+appended); got != "192.0.2.7" {
				t.Errorf("in %s, %q makes the client %s", header, sent, got)
			}
			if got := clientOf(p, "10.0.0.1:1", sent); got == "" {
				t.Errorf("in %s, %q gives a client that is neither known nor unknown", header, sent)
			}
		}
	})
}
