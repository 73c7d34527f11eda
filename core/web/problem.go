package web

import (
	"net/http"

	"github.com/belay/belay/core/internal/httpfront"
)

// Problem is an error response of the middleware's own, in the terms of RFC 9457.
type Problem struct {
	Status int    `json:"status"`
	Title  string `json:"title"`
	Detail string `json:"detail,omitempty"`
	// RequestID is empty without the Logger middleware.
	RequestID string `json:"request_id,omitempty"`
	// Code names the kind of refusal, and never changes. It is one of the constants in
	// package request, such as "key_in_flight". Title and Detail are for people, and a
	// later release can reword them.
	Code string `json:"code,omitempty"`
	// Type is a URI that names the same thing as Code, and leads to its description.
	Type string `json:"type,omitempty"`
}

// WithProblemRenderer writes the middleware's own error responses with render, and not as
// application/problem+json. Middleware inside this one inherits it.
//
// Any Retry-After header is set before render is called. Pass the problem's Code on to the
// client, which needs it to tell a request that it should retry from one that it must not.
func WithProblemRenderer(render func(http.ResponseWriter, *http.Request, Problem)) Option {
	return Option{func(f *httpfront.Front) {
		f.Settings.Renderer = nil
		if render != nil {
			f.Settings.Renderer = httpfront.Renderer(func(w http.ResponseWriter, r *http.Request, p httpfront.Problem) {
				render(w, r, Problem(p))
			})
		}
	}}
}
