package webtests

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/frameworks"
)

// service is a handler on the route /pay, behind Logger and other middleware.
type service struct {
	http.Handler
	t    *testing.T
	logs frameworks.Logs
}

func start(t *testing.T, f frameworks.Framework, h frameworks.Handler, chain ...frameworks.Middleware) *service {
	s := &service{t: t}
	s.Handler = f.Serve("/pay", h, append([]frameworks.Middleware{frameworks.Logger(s.logs.Logger())}, chain...)...)
	return s
}

// payment takes a key, and the names and values of other headers.
func payment(key string, header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/pay", strings.NewReader(`{"amount":5}`))
	r.Header.Set("Idempotency-Key", key)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func (s *service) send(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

// want sends a payment, and requires its status and the outcome in its access record,
// which it returns.
func (s *service) want(key string, status int, outcome string) frameworks.Record {
	s.t.Helper()
	w := s.send(payment(key))
	records := s.logs.Records(s.t)
	last := records[len(records)-1]
	if w.Code != status || last["idempotency"] != outcome {
		s.t.Errorf("want %d and %q, got %d %s and the record %v", status, outcome, w.Code, w.Body, last)
	}
	return last
}

func write(w http.ResponseWriter, status int, body string) error {
	w.WriteHeader(status)
	_, err := io.WriteString(w, body)
	return err
}
