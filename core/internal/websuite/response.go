package websuite

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var responseCases = cases{
	testAPanicGivesA500AndOneRedactedRecord,
	testHalfAResponseIsAborted,
	testEventsStreamAndDeadlinesWork,
	testAConnectionCanBeHijacked,
}

// plainProblems is a renderer that writes a prefix and the problem's code.
func plainProblems(f *Framework, prefix string) web.Option {
	return f.WithProblemRenderer(func(w http.ResponseWriter, _ *http.Request, p web.Problem) {
		_ = write(w, p.Status, prefix+" "+p.Code)
	})
}

func testAPanicGivesA500AndOneRedactedRecord(t *testing.T, f *Framework) {
	panics := func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Length", "1")
		panic("dial redis://:" + secret + "@cache")
	}
	s := logged(t, f, "/a", panics, f.WithSkip(func(*http.Request) bool { return true }))
	problem := s.send(newRequest("GET /a", "")).isProblem(500, request.CodeInternal).problem()
	r := s.logs.only()
	expect(t, r, record{"level": "ERROR", "status": 500.0, "panic": "dial redis://:[REDACTED]@cache", "request_id": problem.RequestID})
	if stack, _ := r["stack"].(string); !strings.Contains(stack, "testAPanicGivesA500") {
		t.Errorf("the stack is %q", stack)
	}

	logged(t, f, "/a", panics, plainProblems(f, "own")).send(newRequest("GET /a", "")).isFresh(500).says("own internal_error")
}

func testHalfAResponseIsAborted(t *testing.T, f *Framework) {
	skipIf(t, f.NoStreaming, "NoStreaming")
	for value, want := range map[any]any{"late": "late", http.ErrAbortHandler: nil} {
		s := logged(t, f, "/a", func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			_, _ = io.WriteString(w, "half")
			w.(http.Flusher).Flush()
			panic(value)
		})
		if got := s.send(newRequest("GET /a", "")); got.err == nil {
			t.Errorf("after panic(%v) the response looks whole", value)
		}
		expect(t, s.logs.only(), record{"status": 200.0, "aborted": true, "panic": want})
	}
}

func testEventsStreamAndDeadlinesWork(t *testing.T, f *Framework) {
	skipIf(t, f.NoStreaming, "NoStreaming")
	received := make(chan struct{})
	s := logged(t, f, "/a", func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		c, later := http.NewResponseController(w), time.Now().Add(time.Hour)
		_, _ = io.WriteString(w, "data: 1\n")
		if err := errors.Join(c.SetReadDeadline(later), c.SetWriteDeadline(later), c.EnableFullDuplex(), c.Flush()); err != nil {
			t.Error(err)
		}
		<-received
		return nil
	})
	response, wait, err := s.open(newRequest("GET /a", ""))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	close(received)
	wait()
	if line != "data: 1\n" {
		t.Errorf("got %q", line)
	}
	expect(t, s.logs.only(), record{"status": 200.0, "bytes": 8.0})
}

// hijacking returns a handler that takes the connection over, and writes raw to it.
func hijacking(raw string) Handler {
	return func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		conn, _, err := w.(http.Hijacker).Hijack()
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = io.WriteString(conn, raw)
		return err
	}
}

func testAConnectionCanBeHijacked(t *testing.T, f *Framework) {
	skipIf(t, f.NoHijack, "NoHijack")
	s := logged(t, f, "/a", hijacking("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n"))
	s.send(newRequest("GET /a", "")).isFresh(101)
	s.logs.awaitRequests(1)
	expect(t, s.logs.only(), record{"status": 101.0})
}
