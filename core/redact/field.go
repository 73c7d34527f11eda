package redact

import (
	"context"
	"math"
	"strconv"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
)

// Field redacts the values of one named field of a structured record. It is for
// writing logger adapters, and programs that only log have no need of it.
//
// Each method that takes a value returns its replacement and true, or false if
// the value has nothing to mask and should be logged as it is. None changes the
// value.
type Field struct {
	r     *Redactor
	name  string
	class keys.Class
}

// Record returns the field that stands for a whole record. Its children are the
// record's fields. If r is nil, the field keeps the redactor that is the default
// now, so an adapter calls Record for each record.
func (r *Redactor) Record() Field { return Field{r: r.orDefault(), class: keys.Plain} }

// For returns f as [Redactor.For] would have made it.
func (f Field) For(ctx context.Context) Field {
	f.r = f.r.For(ctx)
	return f
}

// Child returns the field called name inside f. Everything inside a sensitive
// field is sensitive.
func (f Field) Child(name string) Field {
	class := f.r.engine.Keys.Class(name)
	if f.class&(keys.Sensitive|keys.Lead) != 0 {
		class = f.inherit(name, class)
	}
	return Field{f.r, name, class}
}

func (f Field) inherit(name string, class keys.Class) keys.Class {
	switch {
	case f.hidesAll():
		return keys.Secret | class&keys.Plain
	case class.Is(keys.Sensitive | keys.Exempt):
		return class
	case f.class.Is(keys.Phone) && scan.NamesID(name):
		return class
	case f.class.Is(keys.Phone):
		return class | keys.Phone
	case f.class.Is(keys.Lead):
		return class | f.r.engine.ClassUnder(f.name, name)
	}
	return class
}

// silent returns f with a redactor that calls no hook.
func (f Field) silent() Field {
	if f.r.hook != nil {
		r := *f.r
		r.hook, f.r = nil, &r
	}
	return f
}

// hidesAll reports whether the name masks a value of any type.
func (f Field) hidesAll() bool { return f.class&(keys.Secret|keys.Counted) == keys.Secret }

// Sensitive reports whether the field's name alone can cause a value to be
// masked. If not, booleans, times, durations and floats need no look.
func (f Field) Sensitive() bool { return f.class.Is(keys.Sensitive) }

// Hides reports whether the field's name causes this value to be masked. Unlike
// [Field.Text], it calls no hook.
func (f Field) Hides(value string) bool {
	return f.Sensitive() && !f.r.engine.Masked(value) && !scan.Harmless(f.class, value)
}

// Name redacts the field's name, which can be data when it is the key of a map.
func (f Field) Name() (string, bool) {
	if f.class.Is(keys.Plain) && !f.r.hasValues() {
		return f.name, false
	}
	return f.redactName()
}

func (f Field) redactName() (string, bool) {
	if f.class.Is(keys.Plain) && !f.r.engine.Known(f.name, f.r.local) {
		return f.name, false
	}
	return f.r.text("", f.name)
}

func (r *Redactor) hasValues() bool { return !r.local.Empty() || !r.engine.Values.Empty() }

// Whole returns the replacement for an object or a group, if the field's name
// masks it whole. Otherwise each of its members is redacted as a child.
func (f Field) Whole() (string, bool) {
	if !f.hidesAll() {
		return "", false
	}
	return f.r.mask(DetectKey), true
}

// Time returns the replacement for a time or a duration, if the field's name masks
// it. A name such as token_refreshed does not, though it would mask a string.
func (f Field) Time() (string, bool) {
	if f.class.Is(keys.Qualified | keys.Generated) {
		return "", false
	}
	return f.Whole()
}

// Unreadable returns the replacement for a value that is past a limit, or whose
// marshaller panicked.
func (f Field) Unreadable() string { return f.r.mask(DetectLimit) }

// Text redacts a string.
func (f Field) Text(value string) (string, bool) {
	if f.class.Is(keys.Sensitive) {
		return f.sensitiveText(value)
	}
	if f.r.hints != nil {
		text, _ := f.r.text(f.name, f.r.hints.hide(value))
		return text, text != value
	}
	return f.r.text(f.name, value)
}

// Bytes is [Field.Text] for bytes.
func (f Field) Bytes(value []byte) ([]byte, bool) {
	if f.Sensitive() {
		if text, changed := f.sensitiveText(view(value)); changed {
			return []byte(text), true
		}
		return value, false
	}
	return f.r.append(nil, f.name, value)
}

func (f Field) sensitiveText(value string) (string, bool) {
	r := f.r
	switch {
	case r.engine.Masked(value):
		return value, false
	case f.class.Is(keys.Phone):
		w := r.borrow()
		defer w.release()
		if !w.PhonesIn(value) {
			return value, false
		}
		w.out = r.finish(w.out[:0], w, "", value)
		return string(w.out), true
	case scan.Harmless(f.class, value):
		return r.text(f.name, value)
	}
	return r.replace(DetectKey, value), true
}

// Int redacts an integer.
func (f Field) Int(value int64) (string, bool) {
	if value < 0 {
		return f.integer(-uint64(value), "-")
	}
	return f.integer(uint64(value), "")
}

// Uint redacts an unsigned integer.
func (f Field) Uint(value uint64) (string, bool) { return f.integer(value, "") }

// Float redacts a floating-point number. JSON that was decoded into a map holds
// its integers as floats, so a whole number is read as an integer.
func (f Field) Float(value float64) (string, bool) {
	if value == math.Trunc(value) && math.Abs(value) < 1<<63 {
		return f.Int(int64(value))
	}
	if !f.Sensitive() || f.class.Is(keys.Qualified) {
		return "", false
	}
	return f.number(strconv.FormatFloat(value, 'f', -1, 64))
}

func (f Field) integer(value uint64, sign string) (string, bool) {
	if !f.Sensitive() && f.r.hints == nil && f.r.plainInteger(value) {
		return "", false
	}
	w := f.r.borrow()
	defer w.release()
	w.out = strconv.AppendUint(append(w.out[:0], sign...), value, 10)
	if masked, ok := f.number(view(w.out)); ok {
		return masked, true
	}
	return "", false
}

// plainInteger reports whether n has nothing to mask, unless by its name.
func (r *Redactor) plainInteger(n uint64) bool {
	const shortestKnown = 1e6 // with a sign, as long as the shortest known value
	return !r.engine.HasPatterns() && (n < shortestKnown || r.plainLargeInteger(n))
}

func (r *Redactor) plainLargeInteger(n uint64) bool {
	return n < 1<<63 && !r.hasValues() && !r.engine.MayMask(n)
}

// number redacts the digits of a number.
func (f Field) number(digits string) (string, bool) {
	if f.class.Is(keys.Counted) {
		return f.r.text(f.name, digits)
	}
	return f.Text(digits)
}
