package typeplan

import (
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/protodebug"
)

// Methods is a set of ways in which a type takes charge of how it is shown.
type Methods uint8

// The ways.
const (
	Marshaler Methods = 1 << iota // encoding/json calls one of its methods
	Printer                       // fmt does
	LogValuer                     // it has slog's LogValue
	Protobuf                      // it is a protobuf message
	Error                         // it is an error
	Unwrapper                     // it has an Unwrap method
)

func methodsOf(t reflect.Type) Methods {
	var methods Methods
	if implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t) || hasNewMarshaler(t) && isJSONv2() {
		methods |= Marshaler
	}
	if implements[fmt.Formatter](t) || implements[fmt.Stringer](t) {
		methods |= Printer
	}
	if implements[error](t) {
		methods |= Printer | Error
	}
	if _, unwraps := t.MethodByName("Unwrap"); unwraps && implements[error](t) {
		methods |= Unwrapper
	}
	if implements[slog.LogValuer](t) {
		methods |= LogValuer
	}
	if protodebug.IsMessage(t) {
		methods |= Protobuf
	}
	return methods
}

func implements[I any](t reflect.Type) bool { return t.Implements(reflect.TypeFor[I]()) }

// hasNewMarshaler reports whether t has a method that only encoding/json/v2 calls.
func hasNewMarshaler(t reflect.Type) bool {
	_, marshalsTo := t.MethodByName("MarshalJSONTo")
	return marshalsTo || implements[encoding.TextAppender](t)
}

// isJSONv2 reports whether encoding/json is built on encoding/json/v2, as it is by
// default from Go 1.27.
var isJSONv2 = sync.OnceValue(func() bool {
	text, _ := json.Marshal(appender{})
	return string(text) == `"called"`
})

type appender struct{}

func (appender) AppendText(dst []byte) ([]byte, error) { return append(dst, "called"...), nil }

func isInert(t reflect.Type, methods Methods) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
		return t == reflect.TypeFor[time.Time]() || isSecret(t)
	}
	switch t.Kind() {
	case reflect.Bool, reflect.Int8, reflect.Int16, reflect.Uint8, reflect.Uint16:
		return methods == 0
	default:
		return t == reflect.TypeFor[time.Time]() || isSecret(t)
	}
}

// isSecret reports whether t is redact.Secret, which masks itself in every form.
// This package cannot name that type, because package redact imports it.
func isSecret(t reflect.Type) bool {
	return t.Name() == "Secret" && t.PkgPath() == "github.com/belay/belay/core/redact"
}
