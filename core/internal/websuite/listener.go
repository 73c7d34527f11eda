package websuite

import (
	"net"
	"net/netip"
	"sync"
)

// listener is a [net.Listener] in memory, whose clients choose their own addresses.
type listener struct {
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newListener() *listener {
	return &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (*listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80} }

// dial connects from peer, which is an address with a port, or the name of a Unix socket.
func (l *listener) dial(peer string) net.Conn {
	client, server := net.Pipe()
	conn := serverConn{Conn: server, peer: &net.UnixAddr{Net: "unix", Name: peer}}
	if address, err := netip.ParseAddrPort(peer); err == nil {
		conn.peer = net.TCPAddrFromAddrPort(address)
	}
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = server.Close() // The client reads EOF.
	}
	return client
}

type serverConn struct {
	net.Conn
	peer net.Addr
}

func (c serverConn) RemoteAddr() net.Addr { return c.peer }

// CloseWrite lets a client see the end at once when the server leaves its body unread.
func (c serverConn) CloseWrite() error { return c.Close() }
