package redact

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/probe"
)

// JSONHandler returns a handler that writes each record to w as a line of redacted
// JSON. Programs call it as slogredact.NewJSONHandler, which documents it.
func (r *Redactor) JSONHandler(w io.Writer, opts *slog.HandlerOptions) slog.Handler {
	h := &jsonHandler{output: &jsonOutput{w: w}, scope: r.Record()}
	if opts != nil {
		h.output.opts = *opts
	}
	if r.isDefault() {
		h.successor = new(atomic.Pointer[jsonHandler])
	}
	return h
}

// jsonOutput is what a handler shares with those that are derived from it.
type jsonOutput struct {
	opts slog.HandlerOptions
	mu   sync.Mutex
	w    io.Writer
}

type jsonHandler struct {
	output *jsonOutput
	scope  Field // the innermost group

	// bound is the redacted JSON of the bound attributes, inside their groups.
	bound string
	// groups are the names given to WithGroup. Slog leaves out an empty group, so
	// bound opens only those that have an attribute, and unopened holds the rest.
	groups   []string
	opened   int
	unopened string

	// bindings are kept in case one turns out to hold a request's secret, or the
	// default redactor changes.
	bindings []jsonBinding
	// successor is nil unless the handler uses the default redactor. It holds the
	// handler that takes this one's place since the default changed.
	successor *atomic.Pointer[jsonHandler]
}

// jsonBinding is one call of WithGroup, or the redacted members of one WithAttrs.
type jsonBinding struct {
	isGroup        bool
	group, members string
}

// current returns h, or its successor if the default redactor has changed.
func (h *jsonHandler) current() *jsonHandler {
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
func (h *jsonHandler) rebound(r *Redactor) *jsonHandler {
	again := &jsonHandler{output: h.output, scope: r.Record()}
	for _, b := range h.bindings {
		var members []byte
		for in := jsonbytes.NewReader(b.members); in.More(); {
			f := again.scope.Child(jsonbytes.Unquote(in.Next()))
			members = f.appendName(members)
			start := len(members)
			members, _ = f.scanJSON(append(members, in.Next()...), start)
		}
		b.members = string(members)
		again = again.with(b)
	}
	return again
}

// with returns a handler that has b after h's own bindings.
func (h *jsonHandler) with(b jsonBinding) *jsonHandler {
	with := *h
	with.successor = nil
	with.bindings = append(slices.Clip(h.bindings), b)
	if b.isGroup {
		with.scope = h.scope.Child(b.group)
		with.groups = append(slices.Clip(h.groups), b.group)
		with.unopened += string(with.scope.appendName(nil)) + "{"
		return &with
	}
	if h.bound != "" && !strings.HasSuffix(h.bound, "{") && h.unopened+b.members != "" {
		with.bound += ","
	}
	with.bound += h.unopened + b.members
	with.opened = len(h.groups)
	with.unopened = ""
	return &with
}

// derive adds a binding. The result uses the default redactor if h does.
func (h *jsonHandler) derive(b jsonBinding) *jsonHandler {
	derived := h.current().with(b)
	if h.successor != nil {
		derived.successor = new(atomic.Pointer[jsonHandler])
	}
	return derived
}

// Redactor returns the redactor that the handler uses now.
func (h *jsonHandler) Redactor() *Redactor { return h.current().scope.r }

func (h *jsonHandler) given() *Redactor {
	if h.successor != nil {
		return nil
	}
	return h.scope.r
}

// Combine implements [probe.Combiner].
func (h *jsonHandler) Combine(others []slog.Handler) *Redactor { return combine(h, others) }

func (h *jsonHandler) under(r *Redactor) slog.Handler {
	h = h.current()
	if h.mayShow(r) {
		return h.rebound(r)
	}
	with := *h
	with.scope.r, with.successor = r, nil
	return &with
}

// mayShow reports whether the bindings may hold one of r's request values.
func (h *jsonHandler) mayShow(r *Redactor) bool {
	hasRareEscape := strings.Contains(h.bound, `\\`) || strings.Contains(h.bound, `\u`)
	return r.local.In(h.bound) || r.local.In(h.unopened) || hasRareEscape && !r.local.Empty()
}

func (h *jsonHandler) Enabled(ctx context.Context, level slog.Level) bool {
	probe.AnswerEnabled(ctx, level, h)
	if h.output.opts.Level == nil {
		return level >= slog.LevelInfo
	}
	return level >= h.output.opts.Level.Level()
}

// WithGroup opens a group even if its name is empty, as slog's handler does. A
// slog.Logger never passes such a name on.
func (h *jsonHandler) WithGroup(name string) slog.Handler {
	return h.derive(jsonBinding{isGroup: true, group: name})
}

func (h *jsonHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	isEmptyGroup := func(a slog.Attr) bool { return a.Value.Kind() == slog.KindGroup && len(a.Value.Group()) == 0 }
	if probe.AnswerAttrs(attrs, h) || !slices.ContainsFunc(attrs, func(a slog.Attr) bool { return !isEmptyGroup(a) }) {
		return h
	}
	j := borrowRecord(h.output.opts.ReplaceAttr)
	defer j.release()
	j.enterGroups(h.groups)
	if !j.attrs(h.current().scope, attrs, 0) {
		return h
	}
	return h.derive(jsonBinding{members: string(j.buf)})
}

func (h *jsonHandler) Handle(ctx context.Context, record slog.Record) error {
	h = h.current()
	scope := h.scope
	if r := scope.r.For(ctx); r != scope.r {
		scope.r = r
		if len(h.bindings) > 0 && h.mayShow(r) {
			h = h.rebound(r)
		}
	}
	out := h.output
	j := borrowRecord(out.opts.ReplaceAttr)
	defer j.release()

	j.buf = append(j.buf, '{')
	j.builtIn(scope.r.Record(), &record, out.opts.AddSource)
	if h.bound != "" {
		j.buf = append(jsonbytes.AppendSeparator(j.buf), h.bound...)
	}
	open, beforeGroups := h.opened, len(j.buf)
	if h.unopened != "" {
		j.buf = append(jsonbytes.AppendSeparator(j.buf), h.unopened...)
	}
	j.enterGroups(h.groups)
	if j.recordAttrs(scope, &record) {
		open = len(h.groups)
	} else {
		j.buf = j.buf[:beforeGroups]
	}
	for range open {
		j.buf = append(j.buf, '}')
	}
	j.buf = append(j.buf, '}', '\n')
	j.scanPlainTexts(scope.r)

	out.mu.Lock()
	defer out.mu.Unlock()
	_, err := out.w.Write(j.buf)
	return err
}
