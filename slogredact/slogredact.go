// Package slogredact keeps secrets out of [log/slog] records.
//
//	log := slog.New(slogredact.NewJSONHandler(os.Stderr, nil, nil))
//
// [NewJSONHandler] replaces slog's JSON handler, at about the same cost. To
// keep another handler, such as slog's text handler or OpenTelemetry's bridge, wrap
// it with [NewHandler].
//
// Both take a [redact.Redactor], which says what counts as a secret. Nil means the
// default one, which needs no options and which [redact.SetDefault] replaces. To mask
// the secrets of the current request too, log with its context, as with InfoContext.
package slogredact

import (
	"io"
	"log/slog"

	"github.com/belay/belay/core/redact"
)

// NewHandler returns a handler that masks the secrets in each record and passes
// it to next, which can be any handler. A nil r means [redact.Default].
//
// It reads the message and every attribute, in groups and Go values too, and
// resolves each [slog.LogValuer] once. Attributes bound with With are redacted
// when they are bound. The secrets that a record's context carries are masked as
// well: see [redact.ContextWithSecrets].
//
// It changes nothing that the caller owns, and a value with nothing to mask
// reaches next as it is. To read a value it may call its String, Error or Marshal
// method, so next's call of that method is a second one.
//
// To wrap the default logger, make a new handler for it. Passing the result of
// slog.Default().Handler() here and then to [slog.SetDefault] makes a loop, as
// it does with any wrapper.
func NewHandler(next slog.Handler, r *redact.Redactor) slog.Handler { return r.Handler(next) }

// NewJSONHandler returns a handler that masks the secrets in each record and writes
// it to w as a line of JSON. A nil opts means the default options, and a nil r means
// [redact.Default].
//
// It takes the place of [slog.NewJSONHandler], and masks what [NewHandler] does. It
// redacts as it encodes. On flat fields with nothing to mask it is faster than slog's
// handler, and on a mix of ordinary fields it takes about the same time.
// For a record with nothing to mask, the two write the same bytes, with any options.
// Each Error, Marshal and LogValue method is called once, so what is written is
// what was scanned.
//
// ReplaceAttr gets the original attribute, and its result is redacted. An attribute
// with a sensitive key is masked even if ReplaceAttr renames it.
//
// The two differ only where slog's output is unsafe or broken. If a value's method
// panics, the value is masked, where slog would print the panic. And the line is
// valid JSON even after a group whose members were all left out. Each record is one call of w.Write, and the calls never overlap.
func NewJSONHandler(w io.Writer, opts *slog.HandlerOptions, r *redact.Redactor) slog.Handler {
	return r.JSONHandler(w, opts)
}
