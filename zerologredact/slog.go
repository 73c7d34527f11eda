package zerologredact

import (
	"context"
	"log/slog"
	"slices"

	"github.com/rs/zerolog"
)

// Slog returns a slog logger that writes to l. It is for Belay's Logger
// middleware, and for its other options that take a *slog.Logger:
//
//	handler := nethttpmw.Logger(zerologredact.Slog(logger))(mux)
//
// Its records are redacted even if l's are not. The redactor is the one that was
// given to l's [NewWriter], and otherwise the default.
//
// A sampler on l does not apply, so that no access record is lost. The level,
// fields and hooks of l do, and a record has a time only if l adds one. Slog's
// levels above Error are written as Error.
func Slog(l zerolog.Logger) *slog.Logger {
	return slog.New(redactorOf(l).Handler(&slogHandler{log: l.Sample(nil)}))
}

// slogHandler turns slog's records into zerolog's. Zerolog's own handler is not
// used, because it moves fields that were bound earlier into a later group.
type slogHandler struct {
	log    zerolog.Logger
	attrs  []slog.Attr // bound outside any group
	groups []group     // outermost first
}

// group is an open group and the attributes that were bound in it.
type group struct {
	name  string
	attrs []slog.Attr
}

func zerologLevel(level slog.Level) zerolog.Level {
	switch {
	case level >= slog.LevelError:
		return zerolog.ErrorLevel
	case level >= slog.LevelWarn:
		return zerolog.WarnLevel
	case level >= slog.LevelInfo:
		return zerolog.InfoLevel
	case level >= slog.LevelDebug:
		return zerolog.DebugLevel
	}
	return zerolog.TraceLevel
}

func (h *slogHandler) Enabled(_ context.Context, level slog.Level) bool {
	return zerologLevel(level) >= max(h.log.GetLevel(), zerolog.GlobalLevel())
}

func (h *slogHandler) WithGroup(name string) slog.Handler {
	with := *h
	with.groups = append(slices.Clip(h.groups), group{name: name})
	return &with
}

func (h *slogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	if len(h.groups) == 0 {
		with.attrs = slices.Concat(h.attrs, attrs)
		return &with
	}
	with.groups = slices.Clone(h.groups)
	innermost := &with.groups[len(with.groups)-1]
	innermost.attrs = slices.Concat(innermost.attrs, attrs)
	return &with
}

func (h *slogHandler) Handle(ctx context.Context, record slog.Record) error {
	event := h.log.WithLevel(zerologLevel(record.Level))
	if event == nil {
		return nil
	}
	attrs := slices.AppendSeq(make([]slog.Attr, 0, record.NumAttrs()), record.Attrs)
	for _, g := range slices.Backward(h.groups) {
		attrs = []slog.Attr{slog.GroupAttrs(g.name, slices.Concat(g.attrs, attrs)...)}
	}
	addAttrs(event.Ctx(ctx), h.attrs)
	addAttrs(event, attrs)
	event.Msg(record.Message)
	return nil
}

// addAttrs adds attrs to event, and reports whether any of them was not empty. The
// redacting handler has resolved their values.
func addAttrs(event *zerolog.Event, attrs []slog.Attr) (added bool) {
	for _, a := range attrs {
		switch {
		case a.Value.Kind() != slog.KindGroup:
			if !a.Equal(slog.Attr{}) {
				addValue(event, a.Key, a.Value)
				added = true
			}
		case a.Key == "":
			added = addAttrs(event, a.Value.Group()) || added
		default:
			if members := event.CreateDict(); addAttrs(members, a.Value.Group()) {
				event.Dict(a.Key, members)
				added = true
			}
		}
	}
	return added
}

func addValue(event *zerolog.Event, key string, v slog.Value) {
	switch v.Kind() {
	case slog.KindString:
		event.Str(key, v.String())
	case slog.KindInt64:
		event.Int64(key, v.Int64())
	case slog.KindDuration:
		event.Dur(key, v.Duration())
	default:
		event.Fields([]any{key, v.Any()})
	}
}
