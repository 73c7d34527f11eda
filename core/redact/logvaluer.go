package redact

import (
	"log/slog"
	"reflect"
	"slices"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/typeplan"
)

// resolve is slog.Value.Resolve, but a panic or an endless chain gives the mask.
// A nil pointer whose method panics is nil. The tagged fields of the valuer are
// masked in the result, as they would be if another logger wrote the valuer.
func (f Field) resolve(v slog.Value) slog.Value {
	const maxChain = 100 // as in slog
	var hiders []*hider
	for calls := 0; v.Kind() == slog.KindLogValuer; calls++ {
		valuer := v.LogValuer()
		resolved := calls < maxChain && guard(func() { v = valuer.LogValue() })
		switch {
		case !resolved && isNil(reflect.ValueOf(valuer)):
			return slog.AnyValue(nil)
		case !resolved:
			return slog.StringValue(f.Unreadable())
		case f.r.plans.Of(reflect.TypeOf(valuer)).Declares:
			hiders = append(hiders, f.hintsOf(reflect.ValueOf(valuer), typeplan.None))
		}
	}
	for _, h := range hiders {
		v = h.hideInValue(v, 0)
	}
	return v
}

// hideInValue masks the hints in the strings and integers of v.
func (h *hider) hideInValue(v slog.Value, depth int) slog.Value {
	switch kind := v.Kind(); {
	case h == nil || depth == maxDepth:
	case kind == slog.KindGroup:
		members := slices.Clone(v.Group())
		for i := range members {
			members[i].Value = h.hideInValue(members[i].Value, depth+1)
		}
		return slog.GroupValue(members...)
	case kind == slog.KindString || kind == slog.KindInt64 || kind == slog.KindUint64:
		if hidden := h.hide(v.String()); hidden != v.String() {
			return slog.StringValue(hidden)
		}
	}
	return v
}

// preferLogValue decides what to show for a slog.LogValuer that a logger did not
// resolve, because it is inside another value or the logger is not slog. The JSON
// that the logger would write for it is dst[start:].
//
// If LogValue shows all of that, it hides nothing, and the JSON stays. Otherwise
// the result of LogValue takes its place. That result must not reveal what the
// logger would not have shown, such as an unexported field, so the valuer's other
// contents are masked in it.
func (f Field) preferLogValue(dst []byte, start int, valuer slog.LogValuer) (_ []byte, replaced bool) {
	written, preferred := string(dst[start:]), f.logValueJSON(valuer)
	shown := map[string]bool{"": true}
	jsonbytes.Scalars(preferred, func(text string, _, _ int) { shown[text] = true })
	v := reflect.ValueOf(valuer)
	// The keys of a map are data too.
	hidesSomething := pointee(v).Kind() == reflect.Map && pointee(v).Len() > 0 && written != preferred
	jsonbytes.Scalars(written, func(text string, _, _ int) { hidesSomething = hidesSomething || !shown[text] })
	if !hidesSomething {
		return dst, false
	}
	f.r.fired(DetectTag)
	return f.silent().hintsNotIn(v, written).appendJSON(dst[:start], preferred), true
}

// logValueJSON returns the redacted JSON of what LogValue gives.
func (f Field) logValueJSON(valuer slog.LogValuer) string {
	// The result can hold a value that holds the valuer again.
	const maxNesting = 8
	if f.r.nesting == maxNesting {
		return string(jsonbytes.AppendString(nil, f.Unreadable()))
	}
	nested := *f.r
	nested.hook, nested.nesting = nil, f.r.nesting+1
	f.r = &nested

	j := borrowRecord(nil)
	defer j.release()
	v := f.resolve(slog.AnyValue(valuer))
	if v.Kind() != slog.KindGroup {
		j.value(f, v)
		return string(j.buf)
	}
	j.buf = append(j.buf, '{')
	j.attrs(f, v.Group(), 0)
	return string(j.buf) + "}"
}
