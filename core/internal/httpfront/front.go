// Package httpfront connects net/http's types to the packages that hold the middleware's
// logic: access, gate and once. It reads requests for them, and writes their answers.
// Package web wraps it with options and exported names.
package httpfront

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/rpcwire"
	"github.com/belay/belay/core/request"
)

// Front is what all four middlewares have in common.
type Front struct {
	Settings request.Settings

	bodyWarning sync.Once
}

// OriginOf returns where r came from.
func OriginOf(r *http.Request) request.Origin {
	return request.Origin{Peer: r.RemoteAddr, Header: r.Header}
}

// escapedPath is r.URL.EscapedPath. That encodes the path anew, which is not needed if the
// request line has it just as the URL does.
func escapedPath(r *http.Request) string {
	rest, asSent := strings.CutPrefix(r.RequestURI, r.URL.Path)
	if asSent && r.URL.RawPath == "" && (rest == "" || rest[0] == '?') {
		return r.URL.Path
	}
	return r.URL.EscapedPath()
}

// Enter returns the scope of r, and the request that carries it. That is r itself, or a
// copy. The caller must [Leave] a copy when the handler has ended.
func (f *Front) Enter(r *http.Request) (*http.Request, *request.Scope) {
	ctx, scope, changed := f.Settings.Enter(r.Context(), OriginOf(r))
	if changed {
		r = r.WithContext(ctx)
	}
	return r, scope
}

// Leave makes up for the handler's having had inner, a copy of outer.
func Leave(outer, inner *http.Request) {
	if outer.Pattern != inner.Pattern { // A ServeMux sets it on the copy, and Logger reads it.
		outer.Pattern = inner.Pattern
	}
	removeUploads(outer, inner)
}

// leaveAsIfShared is [Leave] that also shows outer middleware, such as Logger's WithAttrs,
// the path values and the form that were parsed on the copy.
func leaveAsIfShared(outer, inner *http.Request) {
	if inner.Pattern != outer.Pattern {
		copyPathValues(outer, inner)
	}
	if outer.Form == nil && inner.Form != nil {
		outer.Form, outer.PostForm = inner.Form, inner.PostForm
	}
	Leave(outer, inner)
}

// copyPathValues gives outer the value of each wildcard in the pattern that inner matched.
func copyPathValues(outer, inner *http.Request) {
	for _, rest, more := strings.Cut(inner.Pattern, "{"); more; _, rest, more = strings.Cut(rest, "{") {
		wildcard, _, _ := strings.Cut(rest, "}")
		if wildcard != "$" {
			name := strings.TrimSuffix(wildcard, "...")
			outer.SetPathValue(name, inner.PathValue(name))
		}
	}
}

// removeUploads removes the temporary files of a form that was parsed on a copy of the
// request. The server does that only for its own request.
func removeUploads(original, copied *http.Request) {
	form := copied.MultipartForm
	if form != nil && form != original.MultipartForm {
		_ = form.RemoveAll() // The server ignores this error too.
	}
}

// EndpointOf returns what r asks for. Its original path is the request line's, if other
// middleware has changed the URL since, as [http.StripPrefix] does.
func EndpointOf(r *http.Request) gate.Endpoint {
	endpoint := gate.Endpoint{Method: r.Method, Path: cmp.Or(escapedPath(r), "/")}
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if sent == endpoint.Path || sent == "" {
		return endpoint
	}
	if original, err := url.ParseRequestURI(sent); err == nil {
		endpoint.OriginalPath = original.EscapedPath()
	}
	return endpoint
}

// Gate is a check that returns nil if a request may go on.
type Gate func(w http.ResponseWriter, r *http.Request, scope *request.Scope) *request.Refusal

// Admit reports whether check lets r go on. If not, it has written the refusal.
func (f *Front) Admit(w http.ResponseWriter, r *http.Request, check Gate) bool {
	_, scope, _ := f.Settings.Enter(r.Context(), OriginOf(r))
	return admit(w, r, scope, check)
}

// Serve is [Front.Admit] that then calls next, with a request that carries the scope.
func (f *Front) Serve(w http.ResponseWriter, r *http.Request, check Gate, next func(*http.Request)) bool {
	inner, scope := f.Enter(r)
	if inner != r {
		defer leaveAsIfShared(r, inner)
	}
	if !admit(w, inner, scope, check) {
		return false
	}
	next(inner)
	return true
}

// Pass calls next with a request that carries the scope.
func (f *Front) Pass(r *http.Request, next func(*http.Request)) {
	inner, _ := f.Enter(r)
	if inner != r {
		defer leaveAsIfShared(r, inner)
	}
	next(inner)
}

func admit(w http.ResponseWriter, r *http.Request, scope *request.Scope, check Gate) bool {
	refusal := check(w, r, scope)
	if refusal != nil {
		Refuse(w, r, scope, refusal)
	}
	return refusal == nil
}

// Problem is a refusal in the terms of RFC 9457. Package web has a twin that documents it.
type Problem struct {
	Status    int    `json:"status"`
	Title     string `json:"title"`
	Detail    string `json:"detail,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	Code      string `json:"code,omitempty"`
	Type      string `json:"type,omitempty"`
}

// Renderer is the type of this front's [request.Settings].Renderer.
type Renderer func(http.ResponseWriter, *http.Request, Problem)

// ProblemOf returns the problem that describes a refusal.
func ProblemOf(refusal *request.Refusal, scope *request.Scope) Problem {
	return Problem{
		Status:    refusal.Status,
		Title:     http.StatusText(refusal.Status),
		Detail:    refusal.Detail,
		RequestID: scope.ID(),
		Code:      refusal.Code,
		Type:      refusal.Type(),
	}
}

// Refuse writes a refusal with the scope's renderer. If there is none, an RPC client gets it in
// its own protocol, and any other as application/problem+json.
func Refuse(w http.ResponseWriter, r *http.Request, scope *request.Scope, refusal *request.Refusal) {
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", gate.Seconds(refusal.RetryAfter))
	}
	problem := ProblemOf(refusal, scope)
	if render, ok := scope.Renderer().(Renderer); ok {
		render(w, r, problem)
		return
	}
	if protocol := rpcwire.Of(r); protocol != rpcwire.None {
		rpcwire.Refuse(w, r, protocol, refusal, scope.ID())
		return
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // It fails only if the client has gone.
}

// underServer reports whether a server will recover from a panic in the handler of r. A
// test that calls a handler directly has none.
func underServer(r *http.Request) bool {
	return r.Context().Value(http.ServerContextKey) != nil
}
