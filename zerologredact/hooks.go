package zerologredact

import (
	"github.com/rs/zerolog"

	"github.com/belay/belay/core/redact"
)

// declarations masks what a writer cannot see, because it is gone from the JSON.
var declarations redact.Declarations

// This is done at start-up because the variables cannot be set safely once any
// goroutine logs.
func init() {
	marshalValue := zerolog.InterfaceMarshalFunc
	zerolog.InterfaceMarshalFunc = func(v any) ([]byte, error) { return declarations.Marshal(v, marshalValue) }

	marshalError := zerolog.ErrorMarshalFunc
	zerolog.ErrorMarshalFunc = func(err error) any {
		if _, writesItself := err.(zerolog.LogObjectMarshaler); !writesItself {
			err = declarations.Err(err)
		}
		return marshalError(err)
	}
}
