package access

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/belay/belay/core/internal/valueset"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/request"
)

// Summary is a request and what became of it. No field has been redacted yet.
type Summary struct {
	request.Origin
	// Route is the pattern that matched, if any. Path and Query are percent-encoded.
	Method, Route, Path, Query string

	Status         int
	Bytes          int64
	ResponseHeader map[string][]string

	RequestBody, ResponseBody *Body
	// The messages stand for the bodies in a protocol that has typed messages.
	RequestMessage, ResponseMessage any

	// Err is an error that the handler gave to its framework.
	Err error
	// Panic is the result of recover, and Stack is where it was raised.
	Panic any
	Stack []byte
	// Aborted says that the connection was cut before the response was whole.
	Aborted bool
	// Attrs are the program's own.
	Attrs []slog.Attr
}

func levelOf(status int, panicked bool) slog.Level {
	switch {
	case panicked || status >= 500:
		return slog.LevelError
	case status >= 400:
		return slog.LevelWarn
	}
	return slog.LevelInfo
}

// Close takes no more notes, and reports whether the record is to be written.
func (e *Entry) Close(ctx context.Context, status int, panicked bool) bool {
	var alerted bool
	e.notes, alerted = e.record.Close()
	if e.Skipped && !panicked && !alerted {
		return false
	}
	return e.record.Handler.Enabled(ctx, levelOf(status, panicked))
}

// Write logs the access record.
func (e *Entry) Write(ctx context.Context, s *Summary) {
	now, f := time.Now(), e.record.Redactor.Record()
	route := s.Route
	if _, afterMethod, ok := strings.Cut(route, " "); ok {
		route = strings.TrimSpace(afterMethod)
	}

	attrs := append(make([]slog.Attr, 0, 24),
		slog.String("method", fit(s.Method)),
		slog.String("route", route),
		slog.String("path", safe(f, maskPath(f, route, s.Path))),
	)
	if s.Query != "" {
		attrs = append(attrs, slog.String("query", strings.TrimPrefix(safe(f, "?"+s.Query), "?")))
	}
	attrs = append(attrs, slog.Int("status", s.Status), slog.Int64("bytes", s.Bytes), slog.Duration("duration", now.Sub(e.start)))
	if client := e.scope.ClientFrom(s.Origin).String(); client != "" {
		attrs = append(attrs, slog.String("client_ip", client))
	}
	attrs = append(attrs, slog.String("request_id", e.record.ID))

	who, _ := e.scope.Caller()
	attrs = appendText(attrs, f, "tenant", who.Tenant)
	attrs = appendText(attrs, f, "account", who.Account)
	attrs = appendText(attrs, f, "nickname", who.Nickname)
	for _, note := range e.notes {
		attrs = appendText(attrs, f, note.Key, note.Value.String())
	}
	attrs = e.appendFailure(attrs, f, s)
	attrs = e.appendOptional(attrs, f, s)

	record := slog.NewRecord(now, levelOf(s.Status, s.Panic != nil), "request", 0)
	record.AddAttrs(attrs...)
	if valueset.FromContext(ctx) != nil {
		ctx = valueset.NewContext(ctx, nil)
	}
	_ = e.record.Handler.Handle(ctx, record) // As in slog.Logger, there is nowhere to report it.
}

func (e *Entry) appendFailure(attrs []slog.Attr, f redact.Field, s *Summary) []slog.Attr {
	if s.Aborted {
		attrs = append(attrs, slog.Bool("aborted", true))
	}
	if s.Err != nil {
		attrs = append(attrs, slog.String("error", describe(f, s.Err)))
	}
	if s.Panic != nil {
		stack := e.record.Redactor.String(string(s.Stack))
		attrs = append(attrs, slog.String("panic", describe(f, s.Panic)), slog.String("stack", stack))
	}
	return attrs
}

func (e *Entry) appendOptional(attrs []slog.Attr, f redact.Field, s *Summary) []slog.Attr {
	attrs = e.log.RequestHeaders.appendGroup(attrs, f, "request_headers", s.Header)
	attrs = e.log.ResponseHeaders.appendGroup(attrs, f, "response_headers", s.ResponseHeader)
	if body := s.RequestBody.text(s.Header, f); body != "" {
		attrs = append(attrs, slog.String("request_body", oneLine(body)))
	}
	if body := s.ResponseBody.text(s.ResponseHeader, f); body != "" {
		attrs = append(attrs, slog.String("response_body", oneLine(body)))
	}
	attrs = e.appendMessage(attrs, f, "request_body", s.RequestMessage)
	attrs = e.appendMessage(attrs, f, "response_body", s.ResponseMessage)
	if len(s.Attrs) > 0 {
		var redacted collector
		e.record.Redactor.Handler(&redacted).WithAttrs(s.Attrs)
		attrs = append(attrs, redacted.attrs...)
	}
	return attrs
}

// collector receives attributes from the redacting handler.
type collector struct{ attrs []slog.Attr }

func (*collector) Enabled(context.Context, slog.Level) bool  { return true }
func (*collector) Handle(context.Context, slog.Record) error { return nil }
func (c *collector) WithGroup(string) slog.Handler           { return c }

func (c *collector) WithAttrs(attrs []slog.Attr) slog.Handler {
	c.attrs = attrs
	return c
}

// describe prints an error or the value of a panic.
func describe(f redact.Field, value any) string {
	if masked, changed := f.Value(value, redact.AsText); changed {
		value = masked
	}
	return safe(f, fmt.Sprint(value))
}
