package websuite

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/core/web"
)

const (
	keyHeader = "Idempotency-Key"
	formType  = "application/x-www-form-urlencoded"
	// secret is a made-up credential that no detector recognises by its shape.
	secret = "k9Zq2xW7a1B2"
)

// newRequest takes a line such as "POST /pay", a body, and the names and values of headers.
// The peer is 192.0.2.1.
func newRequest(line, body string, header ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	if body == "" {
		r.Body = http.NoBody
	}
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

// payment is one request, with the key "k".
func payment(header ...string) *http.Request {
	return paymentOf(`{"amount":5}`, header...)
}

func paymentOf(body string, header ...string) *http.Request {
	return newRequest("POST /pay", body, append(header, keyHeader, "k", "Content-Type", "application/json")...)
}

// chunked makes r send its body with no length.
func chunked(r *http.Request) *http.Request {
	r.ContentLength, r.TransferEncoding = -1, []string{"chunked"}
	return r
}

// open sends r over a connection of its own, and returns the response when its header has
// come. wait discards the rest, and returns when the server has closed the connection, by
// which time its handlers have returned. The end of r's context hangs up.
func (s *service) open(r *http.Request) (response *http.Response, wait func(), err error) {
	conn := s.listener.dial(r.RemoteAddr)
	hangUp := func() { _ = conn.Close() }
	s.t.Cleanup(hangUp)
	context.AfterFunc(r.Context(), hangUp)
	r.Close = true
	go r.Write(conn) //nolint:errcheck // The server need not read the whole body.

	reader := bufio.NewReader(conn)
	wait = func() { _, _ = io.Copy(io.Discard, reader) }
	response, err = http.ReadResponse(reader, r)
	return response, wait, err
}

// send sends r, and waits for the server to finish with it.
func (s *service) send(r *http.Request) reply {
	response, wait, err := s.open(r)
	defer wait()
	if err != nil {
		return reply{t: s.t, err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{t: s.t, status: response.StatusCode, header: response.Header, trailer: response.Trailer, body: string(body), err: err}
}

// reply is a response that has been read.
type reply struct {
	t               *testing.T
	status          int
	header, trailer http.Header
	body            string
	err             error // that cut it short
}

func (r reply) replayed() bool { return r.header.Get("Idempotent-Replayed") == "true" }

// isFresh requires a whole response that is not a replay.
func (r reply) isFresh(status int) reply {
	r.t.Helper()
	if r.status != status || r.replayed() || r.err != nil {
		r.t.Fatalf("want a fresh %d, got %d (replayed: %v, error: %v): %.200s", status, r.status, r.replayed(), r.err, r.body)
	}
	return r
}

func (r reply) isReplayOf(first reply) reply {
	r.t.Helper()
	if r.status != first.status || r.body != first.body || !r.replayed() || r.err != nil {
		r.t.Fatalf("want a replay of %d %.200q, got %d %.200q (replayed: %v, error: %v)", first.status, first.body, r.status, r.body, r.replayed(), r.err)
	}
	return r
}

// isProblem requires a refusal in the form of RFC 9457.
func (r reply) isProblem(status int, code string) reply {
	r.t.Helper()
	problem := r.problem()
	isDocument := r.header.Get("Content-Type") == "application/problem+json" && strings.HasSuffix(problem.Type, "#"+code)
	if !isDocument || r.status != status || problem.Status != status || problem.Code != code {
		r.t.Fatalf("want the problem %d %s, got %d %s: %.300s", status, code, r.status, r.header.Get("Content-Type"), r.body)
	}
	return r
}

// problem returns the zero Problem if the body is not one.
func (r reply) problem() (problem web.Problem) {
	_ = json.Unmarshal([]byte(r.body), &problem)
	return problem
}

// has requires a header to have these values and no others.
func (r reply) has(name string, values ...string) reply {
	r.t.Helper()
	if got := r.header.Values(name); !slices.Equal(got, values) {
		r.t.Errorf("%s is %q, want %q", name, got, values)
	}
	return r
}

// says requires this body.
func (r reply) says(body string) reply {
	r.t.Helper()
	if r.body != body {
		r.t.Errorf("the body is %.200q, want %.200q", r.body, body)
	}
	return r
}
