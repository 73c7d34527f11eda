package rulestests

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/internal/frameworks"
)

// site is a handler that echoes the body, behind Logger, authentication and the
// middleware under test.
type site struct {
	t       *testing.T
	server  http.Handler
	logs    frameworks.Logs
	handled bool
}

func newSite(t *testing.T, f frameworks.Framework, middleware ...frameworks.Middleware) *site {
	s := &site{t: t}
	s.server = f.Serve("/pay", func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
		s.handled = true
		w.WriteHeader(http.StatusOK)
		_, err := io.Copy(w, r.Body)
		return err
	}, append([]frameworks.Middleware{frameworks.Logger(s.logs.Logger()), frameworks.Auth()}, middleware...)...)
	return s
}

// request is a POST. Its headers are written as "Name: value".
type request struct {
	peer, body string
	headers    []string
}

func with(headers ...string) request { return request{headers: headers} }

func (r request) from(peer string) request    { r.peer = peer; return r }
func (r request) sending(body string) request { r.body = body; return r }

func (s *site) send(req request) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, "/pay", strings.NewReader(req.body))
	if req.peer != "" {
		r.RemoteAddr = req.peer
	}
	for _, line := range req.headers {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	w := httptest.NewRecorder()
	s.handled = false
	s.server.ServeHTTP(w, r)
	return w
}

// want sends a request, and checks the status, that only a 200 reached the handler,
// and that any other is a problem document.
func (s *site) want(status int, req request) *httptest.ResponseRecorder {
	s.t.Helper()
	w := s.send(req)
	var problem struct{ Status int }
	switch {
	case w.Code != status || s.handled != (status == http.StatusOK):
		s.t.Errorf("%q from %q: got %d, handled %t; want %d", req.headers, req.peer, w.Code, s.handled, status)
	case s.handled && w.Body.String() != req.body:
		s.t.Errorf("the handler read %d bytes of %d", w.Body.Len(), len(req.body))
	case s.handled:
	case w.Header().Get("Content-Type") != "application/problem+json" || json.Unmarshal(w.Body.Bytes(), &problem) != nil || problem.Status != status:
		s.t.Errorf("the refusal is not a problem document: %v %s", w.Header(), w.Body)
	}
	return w
}

// wantNoted checks fields of the last access record.
func (s *site) wantNoted(fields map[string]string) {
	s.t.Helper()
	records := s.logs.Records(s.t)
	for key, want := range fields {
		if got, _ := records[len(records)-1][key].(string); got != want {
			s.t.Errorf("the access record has %s=%q, want %q", key, got, want)
		}
	}
}
