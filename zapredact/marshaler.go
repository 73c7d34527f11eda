package zapredact

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
)

// The limits on what marshallers add, so that one that contains itself ends.
const (
	maxDepth  = 64
	maxFields = 1_000_000
)

// recorder collects and redacts what a marshaller adds. If any of it changes,
// the recording is logged in the marshaller's place.
type recorder struct {
	fields      []zapcore.Field // of the marshallers that are running, outermost first
	depth, seen int
	frame       frame
}

// frame is the state of the innermost marshaller.
type frame struct {
	scope          scope
	first          int // the index of its first field
	array, changed bool
}

var recorders = sync.Pool{New: func() any { return new(recorder) }}

func (r *recorder) add(f zapcore.Field) {
	r.seen++
	if r.seen > maxFields {
		return
	}
	s, array := r.frame.scope, r.frame.array
	var changed bool
	if array {
		changed = s.value(s.group.Element(len(r.fields)-r.frame.first), &f, r)
	} else {
		changed = s.member(s.group.Child(f.Key), &f, r)
	}
	r.frame.scope, r.frame.changed = s, r.frame.changed || changed
	r.fields = append(r.fields, f)
}

// relate redacts what the innermost marshaller added as a whole, since one of its
// fields can be the name of another.
func (r *recorder) relate() {
	s, end := r.frame.scope, len(r.fields)
	if r.frame.array {
		r.relateElements(r.fields[r.frame.first:])
		return
	}
	for i := r.frame.first; i < end; i++ {
		f := r.fields[i]
		named, related := s.child(f.Key, r.fields[r.frame.first:end])
		if related && s.value(named, &f, r) {
			r.fields[i], r.frame.changed = f, true
		}
	}
}

func (r *recorder) relateElements(elements []zapcore.Field) {
	isString := func(f zapcore.Field) bool { return f.Type == zapcore.StringType }
	if len(elements) < 2 || !slices.ContainsFunc(elements, isString) {
		return
	}
	texts := make([]string, 0, 16)
	for i := range elements {
		texts = append(texts, elements[i].String)
	}
	masked, changed := r.frame.scope.group.Strings(texts)
	for i := 0; changed && i < len(elements); i++ {
		if masked[i] != texts[i] {
			elements[i] = zap.String("", masked[i])
			r.frame.changed = true
		}
	}
}

// marshaler redacts an object, an array or an inline object.
func (s *scope) marshaler(named redact.Field, f *zapcore.Field, r *recorder) bool {
	inline := f.Type == zapcore.InlineMarshalerType
	if inline {
		named = s.group
	} else if mask, ok := named.Whole(); ok {
		*f = zap.String(f.Key, mask)
		return true
	}
	if r == nil {
		r = recorders.Get().(*recorder)
		defer r.release()
	}
	outer, first := r.frame, len(r.fields)
	inside := *s
	inside.group = named.WrittenBy(f.Interface)
	r.frame = frame{scope: inside, first: first, array: f.Type == zapcore.ArrayMarshalerType}
	finished, err := r.run(f)
	if finished {
		r.relate()
	}
	inner := r.frame
	if openedNamespace := inner.scope.group != inside.group; inline && openedNamespace {
		s.group = inner.scope.group
	}
	if err != nil {
		if text, changed := s.record.WrittenBy(f.Interface).Text(err.Error()); changed {
			err = errors.New(text)
			inner.changed = true
		}
	}
	switch {
	case !finished:
		*f = unreadable(named, *f)
	case inner.changed:
		f.Interface = &recording{slices.Clone(r.fields[first:]), err}
	}
	clear(r.fields[first:])
	r.frame, r.fields = outer, r.fields[:first]
	return !finished || inner.changed
}

// run calls a marshaller, and reports whether it finished within the limits.
func (r *recorder) run(f *zapcore.Field) (finished bool, err error) {
	if r.depth == maxDepth || r.seen > maxFields {
		return false, nil
	}
	r.depth++
	defer func() {
		r.depth--
		finished = recover() == nil && r.seen <= maxFields
	}()
	if r.frame.array {
		return true, f.Interface.(zapcore.ArrayMarshaler).MarshalLogArray(adder{r})
	}
	return true, f.Interface.(zapcore.ObjectMarshaler).MarshalLogObject(adder{r})
}

func unreadable(named redact.Field, f zapcore.Field) zapcore.Field {
	v := reflect.ValueOf(f.Interface)
	isNil := !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
	switch {
	case f.Type == zapcore.InlineMarshalerType && isNil:
		return zap.Skip()
	case f.Type == zapcore.InlineMarshalerType:
		return zap.String("Error", named.Unreadable()) // zap's key for an inline object that fails
	case isNil:
		return zap.Reflect(f.Key, nil)
	}
	return zap.String(f.Key, named.Unreadable())
}

func (r *recorder) release() {
	const maxPooled = 1024
	r.seen = 0
	if cap(r.fields) <= maxPooled {
		recorders.Put(r)
	}
}

// recording replays a marshaller, redacted.
type recording struct {
	fields []zapcore.Field
	err    error
}

func (r *recording) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	for _, f := range r.fields {
		f.AddTo(enc)
	}
	return r.err
}

func (r *recording) MarshalLogArray(enc zapcore.ArrayEncoder) error {
	for _, f := range r.fields {
		if err := appendTo(enc, f); err != nil {
			return err
		}
	}
	return r.err
}

// appendTo is Field.AddTo for an array.
func appendTo(enc zapcore.ArrayEncoder, f zapcore.Field) error {
	switch f.Type {
	case zapcore.ArrayMarshalerType:
		return enc.AppendArray(f.Interface.(zapcore.ArrayMarshaler))
	case zapcore.ObjectMarshalerType:
		return enc.AppendObject(f.Interface.(zapcore.ObjectMarshaler))
	case zapcore.StringType:
		enc.AppendString(f.String)
	case zapcore.ByteStringType:
		enc.AppendByteString(f.Interface.([]byte))
	case zapcore.BoolType:
		enc.AppendBool(f.Integer == 1)
	case zapcore.Int64Type, zapcore.Int32Type, zapcore.Int16Type, zapcore.Int8Type:
		enc.AppendInt64(f.Integer)
	case zapcore.Uint64Type, zapcore.Uint32Type, zapcore.Uint16Type, zapcore.Uint8Type, zapcore.UintptrType:
		enc.AppendUint64(uint64(f.Integer))
	case zapcore.Float64Type:
		enc.AppendFloat64(floatOf(&f))
	case zapcore.Float32Type:
		enc.AppendFloat32(math.Float32frombits(uint32(f.Integer)))
	case zapcore.Complex128Type:
		enc.AppendComplex128(f.Interface.(complex128))
	case zapcore.Complex64Type:
		enc.AppendComplex64(f.Interface.(complex64))
	case zapcore.DurationType:
		enc.AppendDuration(time.Duration(f.Integer))
	case zapcore.TimeType:
		enc.AppendTime(time.Unix(0, f.Integer).In(f.Interface.(*time.Location)))
	case zapcore.TimeFullType:
		enc.AppendTime(f.Interface.(time.Time))
	default:
		return enc.AppendReflected(f.Interface)
	}
	return nil
}
