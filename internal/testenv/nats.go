package testenv

import (
	"context"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stream is an empty JetStream stream that lasts as long as its test. It holds every
// subject that begins with its name and a dot.
type Stream struct{ URL, Name string }

// NATS creates a stream on the server that BELAY_TEST_NATS names, by default
// nats://127.0.0.1:4222. The bucket for its consumers' leases is removed with it.
func NATS(t T) Stream {
	t.Helper()
	needServer(t, "nats")
	s := Stream{setting("BELAY_TEST_NATS", nats.DefaultURL), freshName()}
	js := s.Connect(t)
	s.Create(t, js)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = js.DeleteKeyValue(ctx, "belay-"+s.Name) // There need not be one.
		if err := js.DeleteStream(ctx, s.Name); err != nil {
			t.Errorf("deleting %s: %v", s.Name, err)
		}
	})
	return s
}

// Create makes the stream, for a test that has deleted it.
func (s Stream) Create(t T, js jetstream.JetStream) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := js.CreateStream(ctx, s.config())
	must(t, err)
}

func (s Stream) config() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: s.Name, Subjects: []string{s.Name + ".>"}, Replicas: strings.Count(s.URL, ",") + 1}
}

// Connect returns a new connection, which closes with the test.
func (s Stream) Connect(t T) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(s.URL, nats.Timeout(patience), nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // By default it prints each write to a killed server.
	if err != nil {
		Absent(t, "NATS", err)
	}
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	must(t, err)
	return js
}

// NATSServer is a nats-server process on a loopback port, which ends with its test.
type NATSServer struct {
	process
	Stream

	t    T
	port string
}

// StartNATS starts a server of the test's own, and creates a stream on it.
func StartNATS(t T) *NATSServer {
	t.Helper()
	needServer(t, "nats")
	needProgram(t, "nats-server")
	s := &NATSServer{process: process{dir: t.TempDir()}, t: t}
	t.Cleanup(s.Kill)
	Eventually(t, "nats-server to have a port", func() error {
		s.port = freePort(t)
		return s.start()
	})
	s.Stream = Stream{"nats://" + net.JoinHostPort("127.0.0.1", s.port), freshName()}
	s.Create(t, s.Connect(t))
	return s
}

func (s *NATSServer) start() error {
	s.Kill()
	cmd := exec.Command("nats-server", "-a", "127.0.0.1", "-p", s.port, "-js", "-sd", s.dir) //nolint:gosec // The arguments are this package's.
	return s.launch(cmd, "Listening for client connections")
}

// Restart kills the server if it is running, and starts it with the same port and files.
func (s *NATSServer) Restart() {
	s.t.Helper()
	Eventually(s.t, "nats-server to have its port again", s.start)
}
