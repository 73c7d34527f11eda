package redact

import (
	"context"
	"encoding"
	"encoding/json"
	"log/slog"
	"math/bits"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/belay/belay/core/internal/probe"
)

// Handler returns a handler that redacts each record and passes it to next.
// Programs call it as slogredact.NewHandler, which documents it. It lives here
// because the Logger middleware needs it too.
func (r *Redactor) Handler(next slog.Handler) slog.Handler {
	if h, ok := next.(*handler); ok && h.current().scope.r.engine == r.orDefault().engine {
		// One pass serves for both.
		if r.isDefault() || r.local == nil {
			return h
		}
		h = h.current()
		merged := *r
		merged.local = h.scope.r.local.Union(r.local)
		return h.under(&merged)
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
		b.attrs, _ = h.attrs(h.scope, b.attrs, 0)
		with.next = h.next.WithAttrs(slices.Clone(b.attrs)) // The next handler owns its slice.
	}
	with.bindings = append(slices.Clip(h.bindings), b)
	return &with
}

// under returns h with the redactor r, which knows more values than h's own.
func (h *handler) under(r *Redactor) *handler {
	if r.local != h.scope.r.local && slices.ContainsFunc(h.bindings, func(b binding) bool { return b.shows(r) }) {
		return h.rebound(r)
	}
	with := *h
	with.scope.r, with.successor = r, nil
	return &with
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
	if r := h.scope.r.For(ctx); r != h.scope.r {
		h = h.under(r)
	}
	// The message is screened as field 0.
	var screen Screen
	screen.Begin(h.scope)
	n := 1
	screen.Text(0, "", record.Message)
	record.Attrs(func(a slog.Attr) bool { // small enough to be inlined
		screen.attr(n, &a)
		n++
		return true
	})
	if cleared := screen.Cleared(); bits.OnesCount64(cleared) < n {
		h.rewrite(&record, cleared)
	}
	return h.next.Handle(ctx, record)
}

func (s *Screen) attr(i int, a *slog.Attr) {
	const scalars = 1<<slog.KindBool | 1<<slog.KindFloat64 | 1<<slog.KindDuration | 1<<slog.KindTime
	switch kind := a.Value.Kind(); {
	case kind == slog.KindString:
		s.Text(i, a.Key, a.Value.String())
	case kind == slog.KindInt64:
		s.Int(i, a.Key, a.Value.Int64())
	case scalars>>kind&1 != 0:
		s.Text(i, a.Key, "")
	}
}

// rewrite redacts what the screen did not clear. If an attribute changes it makes
// a new record, since a copy of one shares the caller's memory.
func (h *handler) rewrite(record *slog.Record, cleared uint64) {
	if cleared&1 == 0 {
		record.Message, _ = h.scope.r.text("", record.Message)
	}
	const room = 32
	attrs, changed := make([]slog.Attr, 0, room), false
	record.Attrs(func(a slog.Attr) bool {
		if cleared >>= 1; cleared&1 == 0 && h.attr(h.scope, &a, 0) {
			changed = true
		}
		attrs = append(attrs, a)
		return true
	})
	if changed {
		*record = slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
		record.AddAttrs(attrs...)
	}
}

// attrs redacts a list, and copies it first if it must change.
func (h *handler) attrs(parent Field, attrs []slog.Attr, depth int) ([]slog.Attr, bool) {
	copied := false
	for i, a := range attrs {
		if !h.attr(parent, &a, depth) {
			continue
		}
		if !copied {
			attrs, copied = slices.Clone(attrs), true
		}
		attrs[i] = a
	}
	return attrs, copied
}

// attr redacts *a, and reports whether it changed.
func (h *handler) attr(parent Field, a *slog.Attr, depth int) bool {
	f := parent.Child(a.Key)
	var text string
	var changed bool
	switch a.Value.Kind() {
	case slog.KindString:
		text, changed = f.Text(a.Value.String())
	case slog.KindInt64:
		text, changed = f.Int(a.Value.Int64())
	case slog.KindUint64:
		text, changed = f.Uint(a.Value.Uint64())
	case slog.KindBool:
	case slog.KindFloat64, slog.KindDuration, slog.KindTime:
		if f.Sensitive() {
			return h.composite(parent, f, a, depth)
		}
	default:
		return h.composite(parent, f, a, depth)
	}
	if changed {
		a.Value = slog.StringValue(text)
	}
	if name, renamed := f.Name(); renamed {
		a.Key = name
		return true
	}
	return changed
}

func (h *handler) composite(parent, f Field, a *slog.Attr, depth int) bool {
	var changed bool
	switch a.Value.Kind() {
	case slog.KindLogValuer:
		// Pass on the result, since a second call could give another.
		var ok bool
		if a.Value, ok = resolve(a.Value); !ok {
			a.Value = slog.StringValue(f.Unreadable())
		}
		h.attr(parent, a, depth)
		return true
	case slog.KindGroup:
		changed = h.group(parent, f, a, depth)
	default:
		var value any
		if value, changed = h.value(f, a.Value.Any()); changed {
			a.Value = slog.AnyValue(value)
		}
	}
	name, renamed := f.Name()
	a.Key = name
	return changed || renamed
}

func (h *handler) group(parent, f Field, a *slog.Attr, depth int) bool {
	members := a.Value.Group()
	if a.Key == "" { // Its members belong to the parent.
		f = parent
	} else if len(members) == 0 {
		return false
	} else if mask, ok := f.Whole(); ok {
		a.Value = slog.StringValue(mask)
		return true
	}
	if depth == maxDepth {
		a.Value = slog.StringValue(f.Unreadable())
		return true
	}
	members, changed := h.attrs(f, members, depth+1)
	if changed {
		a.Value = slog.GroupValue(members...)
	}
	return changed
}

func (h *handler) value(f Field, value any) (any, bool) {
	if err, ok := value.(error); ok {
		_, isJSON := err.(json.Marshaler)
		_, isText := err.(encoding.TextMarshaler)
		if isJSON || isText {
			if masked, changed := f.Value(value, h.forms); changed {
				return masked, true
			}
		}
		return f.Err(err)
	}
	return f.Value(value, h.forms)
}

// resolve is slog.Value.Resolve, but it reports a panic or an endless chain.
// A nil pointer whose method panics is nil.
func resolve(v slog.Value) (_ slog.Value, ok bool) {
	for range maxDepth {
		if v.Kind() != slog.KindLogValuer {
			return v, true
		}
		valuer := v.LogValuer()
		if !guard(func() { v = valuer.LogValue() }) {
			return slog.AnyValue(nil), isNil(reflect.ValueOf(valuer))
		}
	}
	return v, false
}
