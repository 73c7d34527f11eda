package idempotenttest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

const event = "data: 1\n\n"

// streaming starts a service whose handler sends an event, waits until a client has
// it, and then does the rest. It returns what the client read after that event.
func streaming(t *testing.T, f frameworks.Framework, c setup, rest func(http.ResponseWriter) error) (*service, string, error) {
	t.Helper()
	received := make(chan struct{})
	c.handler = func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Content-Type", "text/event-stream")
		control := http.NewResponseController(w)
		if err := errors.Join(control.SetWriteDeadline(time.Now().Add(time.Minute)), write(w, 200, event), control.Flush()); err != nil {
			t.Error(err)
		}
		select {
		case <-received:
		case <-r.Context().Done():
			t.Error("the event did not reach the client while the handler ran")
		}
		return rest(w)
	}
	s := c.start(t, f)
	url, ended := s.listen()
	response, err := post(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadFull(response.Body, make([]byte, len(event))); err != nil {
		t.Fatal(err)
	}
	close(received)
	body, err := io.ReadAll(response.Body)
	<-ended
	return s, string(body), err
}

func secondEvent(w http.ResponseWriter) error {
	_, err := io.WriteString(w, event)
	return err
}

func TestAStreamIsLiveAndThenReplayed(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s, rest, err := streaming(t, f, setup{}, secondEvent)
		if err != nil || rest != event {
			t.Fatalf("read %q, %v", rest, err)
		}
		s.send(payment()).isReplayOf(reply{status: 200, body: event + event})

		s, rest, err = streaming(t, f, setup{options: options{web.WithMaxResponseBytes(len(event) + 1)}}, secondEvent)
		if err != nil || rest != event {
			t.Fatalf("past the limit, read %q, %v", rest, err)
		}
		s.send(payment()).isProblem(410)
	})
}

func TestAStreamThatFailsIsCutOffAndDoesNotRunAgain(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		endings := []func(http.ResponseWriter) error{func(http.ResponseWriter) error { panic("half way") }}
		if f.Name != "nethttp" {
			endings = append(endings, func(http.ResponseWriter) error { return errors.New("half way") })
		}
		for _, ending := range endings {
			s, _, err := streaming(t, f, setup{}, ending)
			if err == nil {
				t.Error("the client read what looks like a whole response")
			}
			s.send(payment()).isProblem(409)
			s.ran(1)
		}
	})
}

func TestAStreamThatIsNotCommittedIsCutOff(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		if _, _, err := streaming(t, f, setup{store: failingCommit(idempotent.ErrUnavailable)}, secondEvent); err == nil {
			t.Error("the client read what looks like a whole response")
		}
	})
}

func TestAHijackedRequestDoesNotRunAgain(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			conn, _, err := http.NewResponseController(w).Hijack()
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = io.WriteString(conn, "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
			return err
		}}.start(t, f)
		url, ended := s.listen()
		response, err := post(t.Context(), url)
		if err != nil || response.StatusCode != http.StatusAccepted {
			t.Fatalf("got %v, %v", response, err)
		}
		response.Body.Close()
		<-ended
		s.send(payment()).isProblem(410)
		s.hadOutcomes("stored", "replayed")
	})
}
