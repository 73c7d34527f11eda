package loggertests

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

// exchange gives client the answer of h on a real server, and returns the record.
func exchange(t *testing.T, f frameworks.Framework, h frameworks.Handler, client func(*http.Response, error)) frameworks.Record {
	t.Helper()
	var logs frameworks.Logs
	handler, done := f.Serve("/a", h, frameworks.Logger(logs.Logger())), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(done)
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	response, err := server.Client().Get(server.URL + "/a")
	if client(response, err); err == nil {
		response.Body.Close()
	}
	<-done
	return logs.One(t)
}

func TestAPanicGivesA500AndOneRedactedRecord(t *testing.T) {
	panics := func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Content-Length", "1")
		panic("dial redis://:" + secret + "@cache")
	}
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		var problem web.Problem
		record := exchange(t, f, panics, func(r *http.Response, err error) {
			if err != nil || json.NewDecoder(r.Body).Decode(&problem) != nil || r.StatusCode != http.StatusInternalServerError || r.Header.Get("Content-Type") != "application/problem+json" {
				t.Errorf("got %v, %v", r, err)
			}
		})
		expect(t, record, frameworks.Record{"level": "ERROR", "status": 500.0, "panic": "dial redis://:[REDACTED]@cache", "request_id": problem.RequestID})
		if stack, _ := record["stack"].(string); !strings.Contains(stack, "response_test.go") {
			t.Errorf("the stack is %q", stack)
		}

		_, w := serve(f, "/a", panics, request("GET", "/a", ""), web.WithProblemRenderer(func(w http.ResponseWriter, _ *http.Request, p web.Problem) {
			http.Error(w, "own "+p.Title, p.Status)
		}))
		if w.Code != 500 || w.Body.String() != "own Internal Server Error\n" {
			t.Errorf("with a renderer: %d %q", w.Code, w.Body)
		}
	})
}

func TestHalfAResponseIsAborted(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for value, logged := range map[any]any{"late": "late", http.ErrAbortHandler: nil} {
			record := exchange(t, f, func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
				_, _ = io.WriteString(w, "half")
				w.(http.Flusher).Flush()
				panic(value)
			}, func(r *http.Response, err error) {
				if err == nil {
					_, err = io.ReadAll(r.Body)
				}
				if err == nil {
					t.Errorf("after panic(%v) the response looks whole", value)
				}
			})
			expect(t, record, frameworks.Record{"status": 200.0, "aborted": true, "panic": logged})
		}
	})
}

func TestEventsStreamAndDeadlinesWork(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		received := make(chan struct{})
		record := exchange(t, f, func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			c, later := http.NewResponseController(w), time.Now().Add(time.Hour)
			_, _ = io.WriteString(w, "data: 1\n")
			for _, err := range []error{c.SetReadDeadline(later), c.SetWriteDeadline(later), c.EnableFullDuplex(), c.Flush()} {
				if err != nil {
					t.Error(err)
				}
			}
			<-received
			return nil
		}, func(r *http.Response, err error) {
			defer close(received)
			if err != nil {
				t.Fatal(err)
			}
			if line, _ := bufio.NewReader(r.Body).ReadString('\n'); line != "data: 1\n" {
				t.Errorf("got %q", line)
			}
		})
		expect(t, record, frameworks.Record{"status": 200.0, "bytes": 8.0})
	})
}

func TestHijack(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		record := exchange(t, f, func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			conn, _, err := w.(http.Hijacker).Hijack()
			if err != nil {
				return err
			}
			defer conn.Close()
			_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n")
			return err
		}, func(r *http.Response, err error) {
			if err != nil || r.StatusCode != http.StatusSwitchingProtocols {
				t.Errorf("got %v, %v", r, err)
			}
		})
		expect(t, record, frameworks.Record{"status": 101.0})
	})
}

func TestEarlyHintsAreNotTheStatus(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		var status int
		record := exchange(t, f, func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			hints := w
			if f.Name != "nethttp" { // Their own writers send one header only.
				hints = w.(interface{ Unwrap() http.ResponseWriter }).Unwrap()
			}
			hints.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusCreated)
			return nil
		}, func(r *http.Response, err error) {
			if err == nil {
				status = r.StatusCode
			}
		})
		if expect(t, record, frameworks.Record{"status": 201.0}); status != 201 {
			t.Errorf("the client got %d", status)
		}
	})
}
