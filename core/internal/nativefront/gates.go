package nativefront

import (
	"context"
	"net/http"
	"strings"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/internal/ledger"
	"github.com/belay/belay/core/request"
)

// Rules is the Rules middleware.
type Rules[C any] struct {
	Front[C]
	Gate gate.Rules[C]
}

// Serve refuses the call, or returns the error of the rest of the chain.
func (m *Rules[C]) Serve(ctx context.Context, c C) error {
	head := m.Head(c)
	ctx, scope, _ := m.Settings.Enter(ctx, head.Origin)
	endpoint := gate.Endpoint{Method: head.Method, Path: head.Path}
	if head.RoutedPath != "" {
		endpoint.Path, endpoint.OriginalPath = head.RoutedPath, head.Path
	}
	if refusal := m.Gate.Check(ctx, scope, c, endpoint); refusal != nil {
		m.refuse(c, scope, refusal)
		return nil
	}
	return m.Next(ctx, c)
}

// RateLimit is the RateLimit middleware.
type RateLimit[C any] struct {
	Front[C]
	Gate gate.Limit[C]
}

// Serve charges the call. It then refuses it, or returns the error of the rest of the chain.
func (m *RateLimit[C]) Serve(ctx context.Context, c C) error {
	head := m.Head(c)
	ctx, scope, _ := m.Settings.Enter(ctx, head.Origin)
	target := gate.Target{Method: head.Method, Host: head.Host, Path: head.Path, Query: head.Query, HasKey: httpfront.HasKey(head.Header)}
	described := m.limitHeaders(ctx, c)
	pass, refusal := m.Gate.Begin(ctx, scope, c, target, nil, described)
	m.setLimitHeaders(c, described)
	switch {
	case refusal != nil:
		m.refuse(c, scope, refusal)
		return nil
	case pass.PastLimit():
		defer pass.Close()
		return m.servePastLimit(c, scope, pass)
	case !pass.NeedsStatus():
		return m.Next(pass.Context(), c)
	}

	status := http.StatusInternalServerError // unless the handler returns
	defer func() { _ = pass.End(status) }()  // Only a call that is past its limit can be refused at its end.
	err := m.Next(pass.Context(), c)
	status = m.finalStatus(c, err)
	return err
}

// servePastLimit runs the rest of the chain in case the call is a retry, and sends the limiter's
// refusal if it is not.
func (m *RateLimit[C]) servePastLimit(c C, scope *request.Scope, pass *gate.Pass) error {
	before := m.Response(c, 0).Header
	err := m.Next(pass.Context(), c)
	refusal := pass.End(m.finalStatus(c, err))
	if refusal == nil {
		return err
	}
	m.Respond(c, request.Response{Header: before})
	m.refuse(c, scope, refusal)
	return nil
}

// limitHeaders returns a copy of the headers in which outer limiters have described themselves.
func (f *Front[C]) limitHeaders(ctx context.Context, c C) map[string][]string {
	header := make(map[string][]string)
	if ledger.Of(ctx) == nil {
		return header
	}
	for _, name := range ledger.Headers {
		if value := f.Header(c, name); value != "" {
			header[name] = []string{value}
		}
	}
	return header
}

// setLimitHeaders puts back what limitHeaders returned, with any changes.
func (f *Front[C]) setLimitHeaders(c C, header map[string][]string) {
	for _, name := range ledger.Headers {
		f.SetHeader(c, name, strings.Join(header[name], ", "))
	}
}
