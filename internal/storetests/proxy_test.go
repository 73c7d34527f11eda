package storetests

import (
	"bytes"
	"encoding/hex"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay/internal/testenv"
)

// proxy stands between a test's client and its server, and fails when told to.
type proxy struct {
	addr string
	trap atomic.Pointer[trap]
	down atomic.Bool // every connection is cut at its next request
	mute atomic.Bool // requests are swallowed
	// frozen keeps the server from learning that a client has closed its connection. With mute,
	// that is an instance which has paused, or whose network has gone.
	frozen atomic.Bool
	ended  <-chan struct{}
}

// A trap is sprung by the first request that holds its text, in any case.
type trap struct {
	text string
	// delivered lets the server have the request, so that only the reply is lost.
	delivered bool
	// freezes, in place of all that, swallows this request and every later one.
	freezes bool
	// then, if set, is called before the connection is cut.
	then func()
}

// matches knows that lib/pq sends bytes as hexadecimal digits.
func (t *trap) matches(request []byte) bool {
	request = bytes.ToLower(request)
	return bytes.Contains(request, []byte(t.text)) || bytes.Contains(request, hex.AppendEncode(nil, []byte(t.text)))
}

func startProxy(t *testing.T, server string) *proxy {
	p := &proxy{ended: t.Context().Done()}
	p.addr = testenv.Proxy(t, server, p.serve)
	return p
}

func (p *proxy) serve(client, server net.Conn) {
	var sprung atomic.Pointer[trap]
	cut := sync.OnceFunc(func() {
		if t := sprung.Load(); t != nil && t.then != nil {
			t.then()
		}
		if p.frozen.Load() {
			<-p.ended
		}
		server.Close()
		client.Close()
	})
	go testenv.Pump(client, server, cut, func([]byte) bool { return sprung.Load() == nil })
	testenv.Pump(muted{server, &p.mute}, client, cut, func(request []byte) bool {
		if t := p.trap.Load(); t != nil && t.matches(request) && p.trap.CompareAndSwap(t, nil) {
			if t.freezes {
				p.freeze()
				return true
			}
			sprung.Store(t)
			return t.delivered
		}
		return !p.down.Load()
	})
}

func (p *proxy) freeze() {
	p.frozen.Store(true)
	p.mute.Store(true)
}

type muted struct {
	net.Conn
	on *atomic.Bool
}

func (m muted) Write(b []byte) (int, error) {
	if m.on.Load() {
		return len(b), nil
	}
	return m.Conn.Write(b)
}

// sprang checks that the fault happened, or the test would prove nothing.
func (p *proxy) sprang(t *testing.T) {
	t.Helper()
	if left := p.trap.Load(); left != nil {
		t.Fatalf("no request held %q", left.text)
	}
}

// proxied returns a fixture whose stores reach f's database through a proxy.
func (f *fixture) proxied(t *testing.T) (*fixture, *proxy) {
	via := *f
	var p *proxy
	via.Database = f.Via(t, func(server string) string {
		p = startProxy(t, server)
		return p.addr
	})
	return &via, p
}
