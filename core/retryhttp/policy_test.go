package retryhttp_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/retryhttp"
)

func document(code int, media, body string, header ...string) step {
	return func(r *http.Request) (*http.Response, error) {
		response, err := status(code, append(header, "Content-Type", media)...)(r)
		response.Body = io.NopCloser(strings.NewReader(body))
		return response, err
	}
}

func problem(status int, code string, header ...string) step {
	return document(status, "application/problem+json", `{"code":"`+code+`"}`, header...)
}

func TestWhatAConflictOrACodeMeans(t *testing.T) {
	lost, refused := failure(io.ErrUnexpectedEOF), failure(&net.OpError{Op: "dial", Err: errors.New("refused")})
	for name, c := range map[string]struct {
		steps   []step
		retried bool
	}{
		"in flight, with Retry-After taken off": {[]step{problem(409, "key_in_flight")}, true},
		"in flight, in the service's own JSON":  {[]step{document(409, "application/json", `{"code":"key_in_flight"}`)}, true},
		"a lost lease":                          {[]step{problem(409, "lease_lost")}, true},
		"held, with Retry-After added":          {[]step{problem(409, "key_held", "Retry-After", "1")}, false},
		"held at the time limit":                {[]step{problem(503, "key_held")}, false},
		"more than the limit ever allows":       {[]step{problem(429, "exceeds_limit")}, false},
		"a code from a later release":           {[]step{problem(503, "new_code")}, true},
		"a bare 409 after a lost reply":         {[]step{lost, status(409), status(409)}, true},
		"a bare 409 after a gateway gave up":    {[]step{status(504), status(409)}, true},
		"another API's 409 after a lost reply":  {[]step{lost, document(409, "application/json", `{"error":{"code":"in_use"}}`)}, true},
		"held after a lost reply":               {[]step{lost, problem(409, "key_held")}, false},
		"an explained 409 after a lost reply":   {[]step{lost, problem(409, "out_of_stock")}, false},
		"a replayed 409 after a lost reply":     {[]step{lost, status(409, "Idempotent-Replayed", "true")}, false},
		"a bare 409 after no connection":        {[]step{refused, status(409)}, false},
		"a bare 409 after a 503":                {[]step{status(503), status(409)}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{steps: append(c.steps, status(201))}
			code, err := s.send(request(t.Context(), http.MethodPost, nil))
			if err != nil || (code == 201) != c.retried || len(s.keys) < len(c.steps) {
				t.Errorf("%s: got %d, %v after %d attempts; want retried: %v", name, code, err, len(s.keys), c.retried)
			}
		})
	}
}

func TestARequestThatCanNeverBeSentIsTriedOnce(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	for name, spoil := range map[string]func(*http.Request){
		"a misspelt scheme":       func(r *http.Request) { r.URL.Scheme = "htps" },
		"no host":                 func(r *http.Request) { r.URL.Host = "" },
		"a port out of range":     func(r *http.Request) { r.URL.Host = "127.0.0.1:80800" },
		"TLS to a plain server":   func(r *http.Request) { r.URL.Scheme = "https" },
		"a line break in a value": func(r *http.Request) { r.Header.Set("Authorization", "Bearer abc\n") },
		"a space in a name":       func(r *http.Request) { r.Header["Api Key"] = []string{"abc"} },
	} {
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, nil)
		spoil(r)
		s := &script{steps: []step{server.Client().Transport.RoundTrip}}
		if _, err := s.send(r, retryhttp.WithBackoff(time.Millisecond, time.Second)); err == nil || len(s.keys) != 1 {
			t.Errorf("%s: %d attempts ended in %v", name, len(s.keys), err)
		}
	}
}

func TestATransportWithItsOwnSchemeIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, r := &script{steps: []step{failure(io.EOF), status(201)}}, request(t.Context(), http.MethodPost, nil)
		r.URL.Scheme = "http+unix"
		if code, err := s.send(r); code != 201 {
			t.Errorf("got %d, %v", code, err)
		}
	})
}
