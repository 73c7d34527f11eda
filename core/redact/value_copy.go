package redact

import (
	"reflect"

	"github.com/belay/belay/core/internal/typeplan"
)

// maskedCopy is a short cut for the commonest value with a secret: a struct that has
// it in a string field. It returns a shallow copy in which such fields hold their
// masks, or false if there are none. The copy is then redacted like any other value.
// Usually nothing is left to mask, and the logger can encode the copy itself.
func (f Field) maskedCopy(value any) (any, bool) {
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Struct && v.Kind() != reflect.Pointer {
		return value, false
	}
	p := f.r.plans.Of(v.Type())
	isPointer := p.Kind == reflect.Pointer
	if isPointer {
		v, p = v.Elem(), p.Elem
	}
	canCopy := !isPointer || p.Copyable && v.IsValid()
	if len(p.Settable) == 0 || !canCopy {
		return value, false
	}
	var duplicate reflect.Value
	for i := range p.Settable {
		field := &p.Settable[i]
		mask, changed := f.maskOf(field, field.In(v).String())
		if !changed {
			continue
		}
		if !duplicate.IsValid() {
			duplicate = reflect.New(p.Type).Elem()
			duplicate.Set(v)
		}
		field.In(duplicate).SetString(mask)
	}
	switch {
	case !duplicate.IsValid():
		return value, false
	case isPointer:
		return duplicate.Addr().Interface(), true
	}
	return duplicate.Interface(), true
}

// maskOf returns the replacement for the text of a settable field.
func (f Field) maskOf(field *typeplan.Field, text string) (string, bool) {
	switch {
	case field.Tag == typeplan.None:
		return f.r.Record().Child(field.JSONName).Text(text)
	case f.r.engine.Masked(text):
		return text, false
	}
	f.r.fired(DetectTag)
	return f.r.tagReplacement(field.Tag, text), true
}
