// Package probe finds the redacting handlers that other slog handlers wrap.
//
// A handler has no method that lists the handlers inside it. But it passes on
// the calls that it gets, so [Handlers] makes calls that write no record and that
// a redacting handler recognises. Each one that a call reaches adds itself to a list.
package probe

import (
	"context"
	"log/slog"
	"math"
)

// The levels of the Enabled calls. Nothing is enabled at the lowest, so a handler
// that fans out asks all of its branches. Everything is enabled at the highest,
// so a handler that filters by level passes the call on.
const (
	lowest  slog.Level = math.MinInt32
	highest slog.Level = math.MaxInt32
)

// list collects the handlers that answered.
type list struct{ handlers []slog.Handler }

// LogValue makes the list an empty group, which other handlers leave out.
func (*list) LogValue() slog.Value { return slog.GroupValue() }

type contextKey struct{}

// Handlers returns the handlers in h that answer a probe. One can appear twice.
func Handlers(h slog.Handler) []slog.Handler {
	switch h.(type) {
	case *slog.JSONHandler, *slog.TextHandler:
		return nil
	}
	found := new(list)
	ctx := context.WithValue(context.Background(), contextKey{}, found)
	survive(func() { h.Enabled(ctx, lowest) })
	survive(func() { h.Enabled(ctx, highest) })
	survive(func() { h.WithAttrs([]slog.Attr{slog.Any("", found)}) })
	return found.handlers
}

// survive makes a call that a handler may not expect, such as one with a level
// that is past the end of its table.
func survive(call func()) {
	defer func() { _ = recover() }()
	call()
}

// AnswerEnabled is called by a redacting handler h with the arguments of Enabled.
func AnswerEnabled(ctx context.Context, level slog.Level, h slog.Handler) {
	if level == lowest || level == highest {
		answer(ctx, h)
	}
}

func answer(ctx context.Context, h slog.Handler) {
	if ctx == nil {
		return
	}
	if found, ok := ctx.Value(contextKey{}).(*list); ok {
		found.handlers = append(found.handlers, h)
	}
}

// AnswerAttrs is called by a redacting handler h with the argument of WithAttrs.
// It reports whether the call is a probe.
func AnswerAttrs(attrs []slog.Attr, h slog.Handler) bool {
	if len(attrs) != 1 || attrs[0].Value.Kind() != slog.KindLogValuer {
		return false
	}
	found, ok := attrs[0].Value.LogValuer().(*list)
	if ok {
		found.handlers = append(found.handlers, h)
	}
	return ok
}

// Combiner is implemented by the redacting handlers. R is *redact.Redactor, which
// this package cannot name because package redact imports it.
type Combiner[R any] interface {
	// Combine returns a redactor that knows the keys of this handler and of the
	// others. It returns nil if they all use whichever redactor is the default.
	Combine(others []slog.Handler) R
}
