package zerologredact

import (
	"reflect"

	"github.com/rs/zerolog"

	"github.com/belay/belay/core/redact"
)

// redactorOf returns the redactor of the first writer of this package that l
// writes to and that has its own. It returns nil, which means the default, if
// there is none.
//
// A zerolog logger does not give out its writer, so this reads it by reflection.
// It looks inside other writers too, such as zerolog.MultiLevelWriter.
func redactorOf(l zerolog.Logger) *redact.Redactor { return search(reflect.ValueOf(l), 0) }

// search follows only the fields and elements that are writers. Those do not
// change while a logger is in use, so reading them is no data race.
func search(v reflect.Value, depth int) *redact.Redactor {
	const maxDepth = 32
	if !v.IsValid() || depth == maxDepth {
		return nil
	}
	var inside []reflect.Value
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.Type() == reflect.TypeFor[*writer]() && !v.IsNil() {
			return (*writer)(v.UnsafePointer()).redactor
		}
		inside = append(inside, v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			inside = append(inside, v.Index(i))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if holdsWriters(field.Type) {
				inside = append(inside, value)
			}
		}
	default:
	}
	for _, inner := range inside {
		if r := search(inner, depth+1); r != nil {
			return r
		}
	}
	return nil
}

// holdsWriters reports whether t is an interface with a Write method, or a slice of those.
func holdsWriters(t reflect.Type) bool {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	_, writes := t.MethodByName("Write")
	return t.Kind() == reflect.Interface && writes
}
