package websuite

import (
	"context"
	"errors"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var streamCases = cases{
	testAStreamIsLiveAndThenReplayed,
	testAStreamThatFailsIsCutOffAndDoesNotRunAgain,
	testAStreamThatIsNotCommittedIsCutOff,
	testAClientThatStopsReadingCannotKeepAHandler,
	testAClientThatKeepsReadingIsNotCutOff,
	testAHijackedRequestDoesNotRunAgain,
}

const event = "data: 1\n\n"

func sendEvent(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", "text/event-stream")
	_, err := io.WriteString(w, event)
	return errors.Join(err, http.NewResponseController(w).Flush())
}

// streaming starts a service whose handler sends an event, waits until a client has it,
// and then does the rest. It returns what the client read after that event.
func streaming(t *testing.T, f *Framework, c setup, rest func(http.ResponseWriter) error) (*service, string, error) {
	t.Helper()
	skipIf(t, f.NoStreaming, "NoStreaming")
	received := make(chan struct{})
	c.handler = func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
		if err := errors.Join(http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute)), sendEvent(w)); err != nil {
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
	response, wait, err := s.open(payment())
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if _, err := io.ReadFull(response.Body, make([]byte, len(event))); err != nil {
		t.Fatal(err)
	}
	close(received)
	body, err := io.ReadAll(response.Body)
	wait()
	return s, string(body), err
}

func testAStreamIsLiveAndThenReplayed(t *testing.T, f *Framework) {
	s, rest, err := streaming(t, f, setup{}, sendEvent)
	if err != nil || rest != event {
		t.Fatalf("read %q, %v", rest, err)
	}
	s.send(payment()).isReplayOf(reply{status: 200, body: event + event})

	s, rest, err = streaming(t, f, setup{options: options{web.WithMaxResponseBytes(len(event) + 1)}}, sendEvent)
	if err != nil || rest != event {
		t.Fatalf("past the limit, read %q, %v", rest, err)
	}
	s.send(payment()).isProblem(410, request.CodeResponseNotKept)
}

func testAStreamThatFailsIsCutOffAndDoesNotRunAgain(t *testing.T, f *Framework) {
	failures := []func(http.ResponseWriter) error{func(http.ResponseWriter) error { panic("half way") }}
	if !f.NoHandlerErrors {
		failures = append(failures, func(http.ResponseWriter) error { return errors.New("half way") })
	}
	for _, fail := range failures {
		s, _, err := streaming(t, f, setup{}, fail)
		if err == nil {
			t.Error("the client read what looks like a whole response")
		}
		s.send(payment()).isProblem(409, request.CodeKeyHeld)
		s.ran(1)
	}
}

func testAStreamThatIsNotCommittedIsCutOff(t *testing.T, f *Framework) {
	if _, _, err := streaming(t, f, setup{store: failingCommit(idempotent.ErrUnavailable)}, sendEvent); err == nil {
		t.Error("the client read what looks like a whole response")
	}
}

func testAClientThatStopsReadingCannotKeepAHandler(t *testing.T, f *Framework) {
	skipIf(t, f.NoStreaming, "NoStreaming")
	onFakeClock(t, f, func(t *testing.T) {
		s := setup{options: threeSeconds, handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			for {
				if sendEvent(w) != nil {
					return nil
				}
			}
		}}.start(t, f)
		if _, _, err := s.open(payment()); err != nil { //nolint:bodyclose // To close the body would read it.
			t.Fatal(err)
		}
		time.Sleep(4 * time.Second)
		synctest.Wait()
		s.loggedOverrun()
		s.hadOutcomes("stored")
		s.send(payment()).isProblem(410, request.CodeResponseNotKept) // Half a stream is not replayed as a whole one.
	})
}

func testAClientThatKeepsReadingIsNotCutOff(t *testing.T, f *Framework) {
	skipIf(t, f.NoStreaming, "NoStreaming")
	onFakeClock(t, f, func(t *testing.T) {
		s := setup{options: threeSeconds, handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) (err error) {
			for range 5 {
				time.Sleep(2 * time.Second)
				err = errors.Join(err, sendEvent(w))
			}
			return err
		}}.start(t, f)
		first := s.send(payment()).isFresh(200).says(event + event + event + event + event)
		s.send(payment()).isReplayOf(first)
	})
}

func testAHijackedRequestDoesNotRunAgain(t *testing.T, f *Framework) {
	skipIf(t, f.NoHijack, "NoHijack")
	s := setup{handler: hijacking("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")}.start(t, f)
	s.send(payment()).isFresh(202)
	s.logs.awaitRequests(1)
	s.send(payment()).isProblem(410, request.CodeResponseNotKept)
	s.hadOutcomes("stored", "replayed")
}
