package testenv

import (
	"cmp"
	"net"
	"net/url"
	"sync/atomic"

	"github.com/go-sql-driver/mysql"

	"github.com/belay/belay/core/sqlstore"
)

// Line is a proxy that stands between a test's stores and its database.
type Line struct {
	Down atomic.Bool // Every connection is cut as soon as it is used.
}

// Via returns d as it is reached through a proxy, which listen starts.
func (d Database) Via(t T, listen func(server string) (proxy string)) Database {
	t.Helper()
	if d.Dialect == sqlstore.MySQL {
		config, err := mysql.ParseDSN(d.DSN)
		must(t, err)
		config.Addr = listen(config.Addr)
		d.DSN = config.FormatDSN()
		return d
	}
	u, err := url.Parse(d.DSN)
	must(t, err)
	u.Host = listen(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "5432")))
	settings := u.Query()
	settings.Set("sslmode", "disable") // A proxy reads what passes.
	u.RawQuery = settings.Encode()
	d.DSN = u.String()
	return d
}

// OverLine returns d as it is reached through a new [Line].
func (d Database) OverLine(t T) (Database, *Line) {
	t.Helper()
	line := new(Line)
	up := func([]byte) bool { return !line.Down.Load() }
	return d.Via(t, func(addr string) string {
		return Proxy(t, addr, func(client, server net.Conn) {
			cut := func() {
				server.Close()
				client.Close()
			}
			go Pump(client, server, cut, up)
			Pump(server, client, cut, up)
		})
	}), line
}

// Proxy listens at the address that it returns, until the test ends. It gives serve each
// client with a new connection to addr, and then closes both.
func Proxy(t T, addr string, serve func(client, server net.Conn)) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := net.Dial("tcp", addr); err == nil {
					defer server.Close()
					serve(client, server)
				}
			}()
		}
	}()
	return l.Addr().String()
}

// Pump copies until a connection fails or pass refuses what was read, and then calls cut.
func Pump(to, from net.Conn, cut func(), pass func([]byte) bool) {
	defer cut()
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if err != nil || !pass(buf[:n]) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
