package redact

import (
	"encoding"
	"fmt"
	"io"
	"reflect"
	"strconv"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/typeplan"
)

// Form is a set of ways in which a logger may write a Go value. It is for writing
// logger adapters.
type Form uint8

// A value shows different things in each form: JSON follows pointers, and text
// prints unexported fields. Use both for a logger whose form is unknown.
const (
	AsJSON Form = 1 << iota // with encoding/json
	AsText                  // with MarshalText, or else fmt's %+v
)

// The limits on a Go value. A value that contains itself passes the first.
const (
	maxDepth  = 1000
	maxValues = 1_000_000
)

// Value redacts any value, as it would be written in the given forms. It honours
// struct tags, protobuf's debug_redact, and LogValue methods at any depth. The
// replacement is written in each of those forms as the original would be, but masked.
//
// A value is masked whole if it contains itself, is more than 1,000 levels deep,
// holds more than a million values that need a look, or has a method that panics.
func (f Field) Value(value any, forms Form) (any, bool) {
	switch v := value.(type) {
	case nil, bool, Secret:
		return value, false
	case string:
		if text, changed := f.Text(v); changed {
			return text, true
		}
		return value, false
	case []byte:
		text, changed := f.Text(view(v))
		switch {
		case !changed:
			return value, false
		case f.hidesAll():
			return text, true
		}
		return []byte(text), true
	}
	v := reflect.ValueOf(value)
	if isNil(v) {
		return value, false
	}
	if mask, ok := f.byName(v); ok {
		return mask, true
	}
	if forms == AsText {
		if text, changed := f.asText(value); changed {
			return text, true
		}
		return value, false
	}
	value, copied := f.maskedCopy(value)
	value, changed := f.inForms(value, forms)
	return value, changed || copied
}

// inForms is Value for forms that include JSON.
func (f Field) inForms(value any, forms Form) (any, bool) {
	w := borrowWalk()
	defer w.release()
	found := w.inspect(f, value, true)
	var out rendered
	var jsonChanged, textChanged bool
	mayBeDirty := !w.screenedClean(f)
	if mayBeDirty {
		w.out, jsonChanged, out.err = w.appendJSON(w.out[:0], f, value, found)
	}
	if forms&AsText != 0 {
		if jsonChanged {
			f = f.silent() // Each value is reported once.
		}
		out.text, textChanged = f.asText(value)
	}
	if !jsonChanged && !textChanged {
		return value, false
	}
	if !mayBeDirty {
		w.out, _, out.err = w.appendJSON(w.out[:0], f, value, found)
	}
	if out.err != nil && forms == AsJSON {
		return "!ERROR:" + out.err.Error(), true
	}
	out.json = string(w.out)
	switch {
	case forms == AsJSON:
		out.text = jsonbytes.Unquote(out.json)
	case !textChanged && out.text == "":
		out.text = fmt.Sprintf("%+v", value)
	}
	isString := out.err == nil && out.json[0] == '"'
	if isString && jsonbytes.Unquote(out.json) == out.text {
		return out.text, true
	}
	return out, true
}

// byName returns the replacement for a value that the field's name masks whole.
// Such a value is not rendered at all.
func (f Field) byName(v reflect.Value) (string, bool) {
	if !f.hidesAll() {
		return "", false
	}
	v = pointee(v)
	if isNil(v) || v.Kind() == reflect.Bool {
		return "", false
	}
	text, isScalar := scalarText(v)
	switch {
	case !isScalar:
		return f.r.mask(DetectKey), true
	case f.Hides(text):
		return f.r.replace(DetectKey, text), true
	}
	return "", false
}

// asText redacts a value as slog's text handler writes it: by its own method if
// it has one, and otherwise with fmt. It may return the text although nothing in
// it changed.
func (f Field) asText(value any) (string, bool) {
	v, isReflected := value.(reflect.Value) // Fmt prints what it holds.
	if !isReflected {
		v = reflect.ValueOf(value)
	}
	marshal := textMethod(value)
	if marshal == nil || f.r.plans.Of(v.Type()).Inert {
		return f.formatted(v)
	}
	text, changed := f.selfRendered(v, func() string {
		text, err := marshal()
		if err != nil {
			return "!ERROR:" + err.Error()
		}
		return string(text)
	})
	if !changed { // Some handlers use fmt even so.
		_, changed = f.formatted(v)
	}
	return text, changed
}

// textMethod returns the method that slog's text handler calls on value, or nil.
func textMethod(value any) func() ([]byte, error) {
	if appender, ok := value.(encoding.TextAppender); ok && slogAppendsText {
		return func() ([]byte, error) { return appender.AppendText(nil) }
	}
	if marshaler, ok := value.(encoding.TextMarshaler); ok {
		return marshaler.MarshalText
	}
	return nil
}

// Stringer redacts what value.String returns.
func (f Field) Stringer(value fmt.Stringer) (string, bool) {
	v := reflect.ValueOf(value)
	if isNil(v) {
		return "", false
	}
	return f.selfRendered(v, value.String)
}

// rendered is a redacted value in both forms.
type rendered struct {
	json string
	err  error
	text string
}

func (r rendered) MarshalJSON() ([]byte, error) { return []byte(r.json), r.err }
func (r rendered) String() string               { return r.text }
func (r rendered) Format(s fmt.State, _ rune)   { _, _ = io.WriteString(s, r.text) }

// guard runs a user's code, and reports whether it returned without a panic.
func guard(run func()) (ok bool) {
	defer func() { ok = recover() == nil }()
	run()
	return true
}

func isNil(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Invalid:
		return true
	case reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface, reflect.Func, reflect.Chan:
		return v.IsNil()
	default:
		return false
	}
}

// pointee looks through a few pointers and interfaces.
func pointee(v reflect.Value) reflect.Value {
	for range 8 {
		isIndirect := v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface
		if !isIndirect || v.IsNil() {
			break
		}
		v = v.Elem()
	}
	return v
}

// scalarText returns the text of a string, a number or a byte slice.
func scalarText(v reflect.Value) (string, bool) {
	switch {
	case v.Kind() == reflect.String:
		return v.String(), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits()), true
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return string(v.Bytes()), true
	}
	return "", false
}

// withMethods returns v, or its address if that has the methods in want and v has not.
// The plan's MethodsOf must include them.
func withMethods(v reflect.Value, p *typeplan.Plan, want typeplan.Methods) reflect.Value {
	if p.Methods&want == 0 {
		return v.Addr()
	}
	return v
}
