package httpfront

import (
	"maps"
	"net/http"
	"sync"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/internal/recorder"
	"github.com/belay/belay/core/internal/rpcwire"
	"github.com/belay/belay/core/request"
)

// RateLimit is the RateLimit middleware.
type RateLimit struct {
	Front
	gate.Limit[*http.Request]

	admitWarning sync.Once
}

// HasKey reports whether a request has an idempotency key in one of the usual headers.
func HasKey(header map[string][]string) bool {
	return len(header["Idempotency-Key"]) > 0 || len(header["X-Idempotency-Key"]) > 0
}

func targetOf(r *http.Request) gate.Target {
	return gate.Target{Method: r.Method, Host: r.Host, Path: escapedPath(r), Query: r.URL.RawQuery, HasKey: HasKey(r.Header)}
}

// Serve charges r, and then refuses it or calls next. It reports whether the response is
// next's. seesGuard is as in [gate.Limit.Begin].
func (m *RateLimit) Serve(w http.ResponseWriter, r *http.Request, seesGuard func() bool, next func(http.ResponseWriter, *http.Request) once.Failure) bool {
	ctx, scope, isNew := m.Settings.Enter(r.Context(), OriginOf(r))
	inner := r
	if isNew && (m.Key != nil || m.Cost != nil) {
		inner = r.WithContext(ctx) // The program's functions may ask for the client's address.
	}
	pass, refusal := m.Begin(ctx, scope, inner, targetOf(r), seesGuard, w.Header())
	if refusal != nil {
		Refuse(w, inner.WithContext(ctx), scope, refusal)
		return false
	}

	inner = inner.WithContext(pass.Context())
	defer leaveAsIfShared(r, inner)
	defer pass.Close()
	switch {
	case pass.PastLimit() && rpcwire.Of(r).Framed():
		return serveRPCPastLimit(w, inner, scope, pass, next)
	case pass.PastLimit():
		return servePastLimit(w, inner, scope, pass, next)
	case pass.NeedsStatus():
		serveObserved(w, inner, pass, next)
	default:
		next(w, inner)
	}
	return true
}

// Admit charges r, and reports whether it may go on. If not, it has written the refusal.
func (m *RateLimit) Admit(w http.ResponseWriter, r *http.Request) bool {
	return m.Front.Admit(w, r, func(w http.ResponseWriter, r *http.Request, scope *request.Scope) *request.Refusal {
		if m.Refunds != nil {
			m.admitWarning.Do(func() {
				scope.Logger(r.Context()).WarnContext(r.Context(), "web: failures are not refunded, since the adapter calls RateGate.Admit and not RateGate.Serve")
			})
		}
		_, refusal := m.Begin(r.Context(), scope, r, gate.Target{Final: true}, nil, w.Header())
		return refusal
	})
}

// statusKeeper is a writer that knows its own status, as gin's does. Such a writer may hold
// the status back, so a wrapper would not see it.
type statusKeeper interface {
	Status() int
	Written() bool
}

// serveObserved calls next, and tells the pass how that ended.
func serveObserved(w http.ResponseWriter, r *http.Request, pass *gate.Pass, next func(http.ResponseWriter, *http.Request) once.Failure) {
	rpc := watchRPC(w, r)
	if rpc != nil {
		w = rpc
	}
	keeper, keepsStatus := w.(statusKeeper)
	observer := &recorder.Observer{ResponseWriter: w}
	if !keepsStatus {
		w = observer
	}
	unsent := http.StatusInternalServerError // unless next returns
	defer func() {
		var status int
		switch {
		case keepsStatus && (keeper.Written() || unsent == http.StatusOK):
			status = keeper.Status()
		case observer.Status != 0:
			status = trueStatus(observer.Status, rpc)
		case observer.Hijacked:
			status = http.StatusSwitchingProtocols
		default:
			status = trueStatus(unsent, rpc)
		}
		_ = pass.End(status) // It returns a refusal only for a request that is past the limit.
	}()
	unsent = statusOf(next(w, r))
}

// statusOf returns the status that a client gets if the handler wrote none.
func statusOf(failure once.Failure) int {
	switch {
	case failure.Err == nil && failure.Status == 0:
		return http.StatusOK
	case failure.Err != nil && failure.Status < 400:
		return http.StatusInternalServerError
	}
	return failure.Status
}

// servePastLimit calls next in case r is a retry, and sends the limiter's refusal if it is not.
func servePastLimit(w http.ResponseWriter, r *http.Request, scope *request.Scope, pass *gate.Pass, next func(http.ResponseWriter, *http.Request) once.Failure) bool {
	header := w.Header()
	before := header.Clone()
	filtered := &filteringWriter{client: w, pass: pass}
	failure := next(filtered, r)
	if filtered.status == 0 {
		filtered.status = statusOf(failure)
	}
	refusal := pass.End(filtered.status)
	if refusal == nil || filtered.shown {
		return true
	}
	clear(header)
	maps.Copy(header, before)
	Refuse(w, r, scope, refusal)
	return false
}

// filteringWriter passes on a response that the pass shows, and discards any other.
type filteringWriter struct {
	client http.ResponseWriter
	pass   *gate.Pass
	status int // zero until it is written
	shown  bool
}

func (s *filteringWriter) Header() http.Header { return s.client.Header() }

func (s *filteringWriter) WriteHeader(status int) {
	if s.status != 0 || recorder.Informational(status) {
		return
	}
	s.status, s.shown = status, s.pass.Shows(status)
	if s.shown {
		s.client.WriteHeader(status)
	}
}

func (s *filteringWriter) Write(p []byte) (int, error) {
	s.WriteHeader(http.StatusOK)
	if !s.shown {
		return len(p), nil
	}
	return s.client.Write(p)
}

// Flush implements [http.Flusher], which has no way to report an error.
func (s *filteringWriter) Flush() {
	if s.shown {
		_ = http.NewResponseController(s.client).Flush()
	}
}
