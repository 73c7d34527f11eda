// Package nativefront connects a server that is not built on net/http to the packages that hold
// the middleware's logic: access, gate and once. It is the twin of httpfront, and knows the server
// only as a [request.Transport]. Package web wraps it with options and exported names.
//
// It is simpler than its twin, because such a server keeps the whole response in memory until the
// middleware returns. There is no writer to wrap: the front reads the response after the handler,
// and replaces it when it must.
package nativefront

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/request"
)

// Front is what all four middlewares have in common.
type Front[C any] struct {
	*request.Transport[C]
	Settings *request.Settings
}

// Renderer is the type of this front's [request.Settings].Renderer.
type Renderer[C any] func(C, httpfront.Problem)

// refuse answers with a refusal. Headers that the response has already stay in it.
func (f *Front[C]) refuse(c C, scope *request.Scope, refusal *request.Refusal) {
	if f.Refuse != nil {
		f.Refuse(c, refusal, scope.ID())
		return
	}
	if refusal.RetryAfter > 0 {
		f.SetHeader(c, "Retry-After", gate.Seconds(refusal.RetryAfter))
	}
	problem := httpfront.ProblemOf(refusal, scope)
	if render, ok := scope.Renderer().(Renderer[C]); ok {
		render(c, problem)
		return
	}
	header := f.Response(c, 0).Header
	header["Content-Type"] = []string{"application/problem+json"}
	header["Cache-Control"] = []string{"no-store"}
	body, _ := json.Marshal(problem) // It holds only strings and a number.
	f.Respond(c, request.Response{Status: problem.Status, Header: header, Body: append(body, '\n')})
}

// finalStatus returns the status that the client gets if the chain ends now, with err.
func (f *Front[C]) finalStatus(c C, err error) int {
	status := f.Status(c, err)
	if err != nil && status < http.StatusBadRequest {
		return http.StatusInternalServerError
	}
	return cmp.Or(status, http.StatusOK)
}
