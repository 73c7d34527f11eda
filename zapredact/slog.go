package zapredact

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Slog returns a slog logger that writes to l. It is for Belay's Logger
// middleware, and for its other options that take a *slog.Logger:
//
//	handler := nethttpmw.Logger(zapredact.Slog(logger))(mux)
//
// Its records are redacted even if l's are not. The redactor is the one that was
// given to l's [NewEncoder] or [NewCore], and otherwise the default.
//
// Every access record has the same message, so the sampler of [zap.NewProduction]
// would keep only 100 of them in each second, and then one in 100. The records of
// this logger are never counted against a sampler's allowance. The levels of l
// and of each branch of a tee still hold. Slog's levels above Error are written
// as Error, and zap adds no stack trace.
func Slog(l *zap.Logger) *slog.Logger {
	if l == nil {
		panic("zapredact: Slog: the logger is nil")
	}
	never := zap.LevelEnablerFunc(func(zapcore.Level) bool { return false })
	h := &slogHandler{
		log: l.WithOptions(
			zap.WrapCore(func(c zapcore.Core) zapcore.Core { return unsampled{c} }),
			zap.AddStacktrace(never),
			zap.WithCaller(false),
		),
		addCaller: addsCaller(l),
	}
	return slog.New(redactorOf(l.Core()).Handler(h))
}

// addsCaller reports whether l was made with [zap.AddCaller].
func addsCaller(l *zap.Logger) bool {
	acceptAll := zapcore.NewCore(zapcore.NewJSONEncoder(zapcore.EncoderConfig{}), nil, zapcore.DebugLevel)
	l = l.WithOptions(zap.WrapCore(func(zapcore.Core) zapcore.Core { return acceptAll }))
	return l.Check(zapcore.InfoLevel, "").Caller.Defined // The entry is never written.
}

// unsampled is a core whose entries pass the samplers inside it.
//
// A sampler counts the entries of each period, and starts a new period when an
// entry's time is past the end of the present one. An entry that is checked with
// the latest possible time is therefore always the first of its period. Writing to
// the core without a check would also pass the sampler, but would send the record
// to every branch of a tee, whatever that branch's level.
type unsampled struct{ zapcore.Core }

var endOfTime = time.Unix(0, math.MaxInt64)

func (u unsampled) With(fields []zapcore.Field) zapcore.Core { return unsampled{u.Core.With(fields)} }

func (u unsampled) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	now := entry.Time
	entry.Time = endOfTime
	checked = u.Core.Check(entry, checked)
	if checked != nil {
		checked.Time = now
	}
	return checked
}

// slogHandler turns slog's records into zap's.
type slogHandler struct {
	log       *zap.Logger
	addCaller bool
	// groups are the groups that have no field yet. Slog leaves out an empty
	// group, so each becomes a namespace only when a field follows it.
	groups []zapcore.Field
}

func zapLevel(level slog.Level) zapcore.Level {
	switch {
	case level >= slog.LevelError:
		return zapcore.ErrorLevel
	case level >= slog.LevelWarn:
		return zapcore.WarnLevel
	case level >= slog.LevelInfo:
		return zapcore.InfoLevel
	}
	return zapcore.DebugLevel
}

func (h *slogHandler) Enabled(_ context.Context, level slog.Level) bool {
	return h.log.Core().Enabled(zapLevel(level))
}

func (h *slogHandler) WithGroup(name string) slog.Handler {
	with := *h
	with.groups = append(slices.Clip(h.groups), zap.Namespace(name))
	return &with
}

func (h *slogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	fields := appendFields(slices.Clone(h.groups), attrs...)
	if len(fields) == len(h.groups) {
		return h
	}
	return &slogHandler{log: h.log.With(fields...), addCaller: h.addCaller}
}

func (h *slogHandler) Handle(_ context.Context, record slog.Record) error {
	checked := h.log.Check(zapLevel(record.Level), record.Message)
	if checked == nil {
		return nil
	}
	checked.Time = record.Time
	if h.addCaller && record.PC != 0 {
		frame, _ := runtime.CallersFrames([]uintptr{record.PC}).Next()
		checked.Caller = zapcore.EntryCaller{Defined: true, PC: frame.PC, File: frame.File, Line: frame.Line, Function: frame.Function}
	}
	fields := make([]zapcore.Field, 0, len(h.groups)+record.NumAttrs())
	fields = append(fields, h.groups...)
	for a := range record.Attrs {
		fields = appendFields(fields, a)
	}
	if len(fields) == len(h.groups) {
		fields = nil
	}
	checked.Write(fields...)
	return nil
}

// appendFields appends the fields that stand for attrs. The redacting handler has
// resolved their values.
func appendFields(fields []zapcore.Field, attrs ...slog.Attr) []zapcore.Field {
	for _, a := range attrs {
		switch {
		case a.Value.Kind() != slog.KindGroup:
			if !a.Equal(slog.Attr{}) {
				fields = append(fields, fieldOf(a))
			}
		case a.Key == "":
			fields = appendFields(fields, a.Value.Group()...)
		default:
			if members := appendFields(nil, a.Value.Group()...); len(members) > 0 {
				fields = append(fields, zap.Dict(a.Key, members...))
			}
		}
	}
	return fields
}

func fieldOf(a slog.Attr) zapcore.Field {
	switch a.Value.Kind() {
	case slog.KindString:
		return zap.String(a.Key, a.Value.String())
	case slog.KindInt64:
		return zap.Int64(a.Key, a.Value.Int64())
	case slog.KindDuration:
		return zap.Duration(a.Key, a.Value.Duration())
	default:
		return zap.Any(a.Key, a.Value.Any())
	}
}
