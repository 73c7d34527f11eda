package redact

import (
	"context"
	"log/slog"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/belay/belay/core/internal/probe"
)

// Handler returns a handler that redacts each record and passes it to next.
// Programs call it as slogredact.NewHandler, which documents it. It lives here
// because the Logger middleware needs it too.
func (r *Redactor) Handler(next slog.Handler) slog.Handler {
	if h, ok := next.(redactingHandler); ok && h.Redactor().engine == r.orDefault().engine {
		// One pass serves for both.
		if r.isDefault() || r.local == nil {
			return next
		}
		return h.under(r.with(h.Redactor().local.Union(r.local)))
	}
	h := &handler{root: next, next: next, scope: r.Record(), forms: AsJSON | AsText}
	if r.isDefault() {
		h.successor = new(atomic.Pointer[handler])
	}
	switch next.(type) {
	case *slog.JSONHandler:
		h.forms = AsJSON
	case *slog.TextHandler:
		h.forms = AsText
	}
	return h
}

type handler struct {
	next  slog.Handler
	scope Field // the innermost group
	forms Form
	// next is root after the bindings, which are kept, redacted, in case one
	// turns out to hold a request's secret or the default redactor changes.
	root     slog.Handler
	bindings []binding
	// successor is nil unless the handler uses the default redactor. It holds the
	// handler that takes this one's place since the default changed.
	successor *atomic.Pointer[handler]
}

// binding is one call of WithGroup or WithAttrs.
type binding struct {
	group string
	attrs []slog.Attr
}

// current returns h, or its successor if the default redactor has changed.
func (h *handler) current() *handler {
	if h.successor == nil {
		return h
	}
	r := Default()
	if h.scope.r == r {
		return h
	}
	successor := h.successor.Load()
	if successor == nil || successor.scope.r != r {
		successor = h.rebound(r)
		h.successor.Store(successor)
	}
	return successor
}

// rebound returns a handler that has h's bindings, redacted again with r.
func (h *handler) rebound(r *Redactor) *handler {
	again := &handler{root: h.root, next: h.root, scope: r.Record(), forms: h.forms}
	for _, b := range h.bindings {
		again = again.with(b)
	}
	return again
}

// Redactor returns the redactor that the handler uses now.
func (h *handler) Redactor() *Redactor { return h.current().scope.r }

func (h *handler) given() *Redactor {
	if h.successor != nil {
		return nil
	}
	return h.scope.r
}

// Combine implements [probe.Combiner].
func (h *handler) Combine(others []slog.Handler) *Redactor { return combine(h, others) }

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	probe.AnswerEnabled(ctx, level, h)
	return h.next.Enabled(ctx, level)
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if probe.AnswerAttrs(attrs, h) {
		h.next.WithAttrs(attrs)
		return h
	}
	if len(attrs) == 0 {
		return h
	}
	return h.derive(binding{attrs: attrs})
}

func (h *handler) WithGroup(name string) slog.Handler {
	if name == "" {
		return h
	}
	return h.derive(binding{group: name})
}

// derive adds a binding. The result uses the default redactor if h does.
func (h *handler) derive(b binding) *handler {
	derived := h.current().with(b)
	if h.successor != nil {
		derived.successor = new(atomic.Pointer[handler])
	}
	return derived
}

// with redacts b, and returns a handler that has it after h's own bindings.
func (h *handler) with(b binding) *handler {
	with := *h
	with.successor = nil
	if b.group != "" {
		with.scope = h.scope.Child(b.group)
		b.group, _ = with.scope.Name()
		with.next = h.next.WithGroup(b.group)
	} else {
		b.attrs, _ = h.scope.attrs(b.attrs, h.forms, 0)
		with.next = h.next.WithAttrs(slices.Clone(b.attrs)) // The next handler owns its slice.
	}
	with.bindings = append(slices.Clip(h.bindings), b)
	return &with
}

func (h *handler) under(r *Redactor) slog.Handler {
	h = h.current()
	if h.mayShow(r) {
		return h.rebound(r)
	}
	with := *h
	with.scope.r, with.successor = r, nil
	return &with
}

// mayShow reports whether the bindings may hold one of r's request values.
func (h *handler) mayShow(r *Redactor) bool {
	return slices.ContainsFunc(h.bindings, func(b binding) bool { return b.shows(r) })
}

// shows reports whether b may hold one of r's request values.
func (b binding) shows(r *Redactor) bool {
	return r.local.In(b.group) || slices.ContainsFunc(b.attrs, func(a slog.Attr) bool {
		switch a.Value.Kind() {
		case slog.KindGroup:
			return binding{a.Key, a.Value.Group()}.shows(r)
		case slog.KindString, slog.KindInt64, slog.KindUint64:
			return r.local.In(a.Key) || r.local.In(a.Value.String())
		default:
			return r.local.In(a.Key)
		}
	})
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	h = h.current()
	scope := h.scope
	if r := scope.r.For(ctx); r != scope.r {
		scope.r = r
		if h.mayShow(r) {
			h = h.rebound(r)
		}
	}
	// The message is screened as field 0.
	var screen Screen
	screen.Begin(scope)
	n := 1
	screen.Text(0, "", record.Message)
	record.Attrs(func(a slog.Attr) bool { // small enough to be inlined
		screen.attr(n, &a)
		n++
		return true
	})
	if cleared := screen.Cleared(); bits.OnesCount64(cleared) < n {
		scope.record(&record, cleared, h.forms)
	}
	return h.next.Handle(ctx, record)
}

func (s *Screen) attr(i int, a *slog.Attr) {
	const scalars = 1<<slog.KindBool | 1<<slog.KindDuration | 1<<slog.KindTime
	switch kind := a.Value.Kind(); {
	case kind == slog.KindString:
		s.Text(i, a.Key, a.Value.String())
	case kind == slog.KindInt64:
		s.Int(i, a.Key, a.Value.Int64())
	case kind == slog.KindFloat64:
		s.Float(i, a.Key, a.Value.Float64())
	case scalars>>kind&1 != 0:
		s.Text(i, a.Key, "")
	}
}
