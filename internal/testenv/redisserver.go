package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a redis-server process on a loopback port, which ends with its test.
// It keeps no data on disk.
type RedisServer struct {
	process
	Addr string

	t     T
	port  string
	args  []string
	admin *redis.Client
}

// StartRedis starts a server of the test's own.
func StartRedis(t T) *RedisServer {
	t.Helper()
	return startRedis(t, func() string { return "" })
}

// startRedis starts a server with the lines that config returns.
func startRedis(t T, config func() string, args ...string) *RedisServer {
	t.Helper()
	needServer(t, "redis")
	needProgram(t, "redis-server")
	var err error
	for range 5 { // Another process can take a port between freePort and the server.
		s := &RedisServer{process: process{dir: t.TempDir()}, t: t, port: freePort(t), args: args}
		s.Addr = net.JoinHostPort("127.0.0.1", s.port)
		s.admin = s.Client(t)
		text := fmt.Sprintf("bind 127.0.0.1\nport %s\nsave \"\"\n%s\n", s.port, config())
		must(t, os.WriteFile(filepath.Join(s.dir, "redis.conf"), []byte(text), 0o600))
		t.Cleanup(s.Kill)
		if err = s.start(); err == nil {
			return s
		}
	}
	t.Fatalf("%v", err)
	return nil
}

func (s *RedisServer) start() error {
	cmd := exec.Command("redis-server", append([]string{"./redis.conf"}, s.args...)...) //nolint:gosec // The arguments are this package's.
	return s.launch(cmd, "Ready to accept", "+monitor")
}

// Client returns a new client with the default options, which closes with the test.
func (s *RedisServer) Client(t T) *redis.Client {
	return closing(t, redis.NewClient(&redis.Options{Addr: s.Addr}))
}

// Flush makes the server forget its keys and its scripts.
func (s *RedisServer) Flush() {
	s.t.Helper()
	must(s.t, s.admin.FlushAll(context.Background()).Err())
	must(s.t, s.admin.ScriptFlush(context.Background()).Err())
}

// Restart kills the server if it is running, and starts it on the same port, empty.
func (s *RedisServer) Restart() {
	s.t.Helper()
	s.Kill()
	Eventually(s.t, "redis-server to have its port again", func() error {
		_ = os.Remove(filepath.Join(s.dir, "dump.rdb")) // Only a replica has one.
		return s.start()
	})
}

// await waits until the reply to command contains want.
func (s *RedisServer) await(want string, command ...any) {
	s.t.Helper()
	Eventually(s.t, fmt.Sprintf("%q from %s", want, s.Addr), func() error {
		reply, err := s.admin.Do(context.Background(), command...).Text()
		if err == nil && !strings.Contains(reply, want) {
			err = fmt.Errorf("it said %q", reply)
		}
		return err
	})
}

func freePort(t T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
