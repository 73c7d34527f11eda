package idempotent

import (
	"context"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/belay/belay/core/internal/steps"
)

// encodeResult returns the entry of a step that has finished with value, and the value as a
// later attempt will read it. The step has acted, so an error is an unknown outcome.
func encodeResult[T any](ctx context.Context, e steps.Entry, value T) (done steps.Entry, stored T, err error) {
	plain, err := json.Marshal(&value) // A pointer has the methods of both receivers.
	if err == nil {
		err = json.Unmarshal(plain, &stored)
	}
	if err == nil {
		e.Result, err = steps.RingOf(ctx).Seal(e.Key, plain)
	}
	if err != nil {
		return e, stored, fmt.Errorf("%w: its result cannot be stored: %w", ErrOutcomeUnknown, err)
	}
	e.State = steps.Done
	return e, stored, nil
}

func decodeResult[T any](ctx context.Context, e steps.Entry) (T, error) {
	var result T
	plain, err := steps.RingOf(ctx).Open(e.Key, e.Result)
	if err == nil {
		err = json.Unmarshal(plain, &result)
	}
	if err != nil {
		return *new(T), fmt.Errorf("idempotent: reading the stored result of the step %q: %w", e.Name, err)
	}
	return result, nil
}

// checkStorable returns an error if a value of type t would not come back from JSON whole.
// seen holds the types that have been visited, as a type can contain itself.
func checkStorable(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || decodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("JSON has no form for %v", t)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Errorf("JSON cannot be read into the interface %v", t)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkStorable(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if err := checkField(t, field, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkField(owner reflect.Type, field reflect.StructField, seen map[reflect.Type]bool) error {
	promotesFields := field.Anonymous && field.Type.Kind() == reflect.Struct
	switch {
	case field.Name == "_", field.Tag.Get("json") == "-":
		return nil
	case !field.IsExported() && !promotesFields:
		return fmt.Errorf("the field %s of %v is not exported; return a type of your own with what you need", field.Name, owner)
	}
	return checkStorable(field.Type, seen)
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
