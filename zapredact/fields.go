package zapredact

import (
	"fmt"
	"math"
	"math/bits"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
)

// scope is where fields are being added.
type scope struct {
	redactor *redact.Redactor // without the secrets of any context
	record   redact.Field
	group    redact.Field // the innermost namespace or object
	forms    redact.Form
}

func newScope(r *redact.Redactor, forms redact.Form) scope {
	if r == nil {
		r = redact.Default()
	}
	return scope{redactor: r, record: r.Record(), group: r.Record(), forms: forms}
}

// entry redacts *e, and returns its fields redacted. It leaves s as it is.
func (s *scope) entry(e *zapcore.Entry, fields []zapcore.Field) []zapcore.Field {
	s = s.with(fields, new(scope))
	if cleared, all := s.screen(e, fields); !all {
		return s.rewrite(nil, e, fields, cleared)
	}
	return fields
}

// rewrite is entry for what the screen did not clear. If a field changes, the
// list is copied into spare.
func (s scope) rewrite(spare []zapcore.Field, e *zapcore.Entry, fields []zapcore.Field, cleared uint64) []zapcore.Field {
	if cleared&1 == 0 {
		e.Message, _ = s.record.Text(e.Message)
	}
	if e.LoggerName != "" || e.Stack != "" {
		e.LoggerName, _ = s.record.Text(e.LoggerName)
		e.Stack, _ = s.record.Text(e.Stack)
	}
	return s.fields(spare, fields, cleared>>1)
}

// screen returns a bit for the message, then one for each field, that is set if
// it has nothing to mask, and whether the same goes for the whole record.
func (s *scope) screen(e *zapcore.Entry, fields []zapcore.Field) (cleared uint64, all bool) {
	const (
		plain    uint64 = 1<<zapcore.StringType | 1<<zapcore.BoolType | 1<<zapcore.DurationType | 1<<zapcore.TimeType
		integers uint64 = 1<<zapcore.Int64Type | 1<<zapcore.Int32Type | 1<<zapcore.Uint64Type | 1<<zapcore.Uint32Type
	)
	var screen redact.Screen
	screen.Begin(s.group)
	screen.Text(0, "", e.Message)
	for i := range fields {
		switch f := &fields[i]; {
		case plain>>f.Type&1 != 0:
			screen.Text(i+1, f.Key, f.String)
		case integers>>f.Type&1 != 0:
			screen.Int(i+1, f.Key, f.Integer)
		case f.Type == zapcore.Float64Type:
			screen.Float(i+1, f.Key, floatOf(f))
		case f.Type == zapcore.NamespaceType || f.Type == zapcore.InlineMarshalerType:
			if _, isContext := contextOf(f); !isContext {
				return 0, false // It may change how the others are read.
			}
			screen.Text(i+1, "", "")
		}
	}
	cleared = screen.Cleared()
	return cleared, bits.OnesCount64(cleared) > len(fields) && e.LoggerName == "" && e.Stack == ""
}

// fields redacts the fields whose bits are not in cleared, and copies the list
// into spare first if it must change. A namespace in it moves s.
func (s *scope) fields(spare, fields []zapcore.Field, cleared uint64) []zapcore.Field {
	out, copied := fields, false
	for i := range fields {
		if cleared>>i&1 != 0 {
			continue
		}
		f := fields[i]
		named, _ := s.child(f.Key, fields)
		if !s.member(named, &f, nil) {
			continue
		}
		if !copied {
			spare = append(spare, fields...)
			out, copied = spare, true
		}
		out[i] = f
	}
	return out
}

// child returns the field called key, which is one of fields, and whether the
// others change how it is read.
func (s *scope) child(key string, fields []zapcore.Field) (redact.Field, bool) {
	return s.group.Child(key).Among(len(fields), func(i int) (name, text string) { return fields[i].Key, fields[i].String })
}

// member redacts the key and value of *f, and reports whether either changed. If a
// marshaller added the field, r is the recorder that it added it to.
func (s *scope) member(named redact.Field, f *zapcore.Field, r *recorder) bool {
	changed := s.value(named, f, r)
	if name, renamed := named.Name(); renamed {
		f.Key = name
		return true
	}
	return changed
}

// value redacts the value of *f, which can also be an element of an array.
func (s *scope) value(named redact.Field, f *zapcore.Field, r *recorder) bool {
	var text string
	var changed bool
	switch f.Type {
	case zapcore.StringType:
		text, changed = named.Text(f.String)
	case zapcore.Int64Type, zapcore.Int32Type, zapcore.Int16Type, zapcore.Int8Type:
		text, changed = named.Int(f.Integer)
	case zapcore.Uint64Type, zapcore.Uint32Type, zapcore.Uint16Type, zapcore.Uint8Type, zapcore.UintptrType:
		text, changed = named.Uint(uint64(f.Integer))
	case zapcore.BoolType, zapcore.SkipType:
	case zapcore.DurationType, zapcore.TimeType, zapcore.TimeFullType:
		text, changed = named.Time()
	case zapcore.Complex128Type, zapcore.Complex64Type:
		text, changed = named.Whole()
	case zapcore.Float64Type, zapcore.Float32Type:
		text, changed = named.Float(floatOf(f))
	default:
		return s.composite(named, f, r)
	}
	if changed {
		*f = zap.String(f.Key, text)
	}
	return changed
}

func floatOf(f *zapcore.Field) float64 {
	if f.Type == zapcore.Float32Type {
		return float64(math.Float32frombits(uint32(f.Integer)))
	}
	return math.Float64frombits(uint64(f.Integer))
}

func (s *scope) composite(named redact.Field, f *zapcore.Field, r *recorder) bool {
	switch f.Type {
	case zapcore.NamespaceType:
		s.group = named
		return false
	case zapcore.ObjectMarshalerType, zapcore.ArrayMarshalerType, zapcore.InlineMarshalerType:
		return s.marshaler(named, f, r)
	case zapcore.StringerType:
		value, _ := f.Interface.(fmt.Stringer)
		text, changed := named.Stringer(value)
		if changed {
			*f = zap.String(f.Key, text)
		}
		return changed
	case zapcore.ErrorType:
		value, _ := f.Interface.(error)
		masked, changed := named.Err(value)
		f.Interface = masked
		return changed
	default:
		return s.reflected(named, f)
	}
}

// reflected redacts bytes, or a value that zap encodes by reflection.
func (s *scope) reflected(named redact.Field, f *zapcore.Field) bool {
	masked, changed := named.Value(f.Interface, s.forms)
	if text, ok := masked.(string); changed && ok {
		*f = zap.String(f.Key, text)
	} else if changed {
		f.Interface = masked
	}
	return changed
}
