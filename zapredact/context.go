package zapredact

import (
	"context"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Context returns a field that logs nothing, and has the secrets that ctx
// carries masked in the record: see [redact.ContextWithSecrets]. Give it to one
// call, or to With ahead of the other fields.
//
// [redact.ContextWithSecrets]: https://pkg.go.dev/github.com/belay/belay/core/redact#ContextWithSecrets
func Context(ctx context.Context) zap.Field { return zap.Inline(contextField{ctx}) }

type contextField struct{ ctx context.Context }

// MarshalLogObject is how the field reaches an encoder from With.
func (c contextField) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	if e, ok := enc.(*encoder); ok {
		e.scope.include(c)
		e.remember(zap.Inline(c))
	}
	return nil
}

func (s *scope) include(c contextField) {
	s.record = s.record.For(c.ctx)
	s.group = s.group.For(c.ctx)
}

// with returns s with the secrets of any contexts among fields. It does not change s:
// if there are such contexts, the result is in room.
func (s *scope) with(fields []zapcore.Field, room *scope) *scope {
	for i := range fields {
		if c, ok := contextOf(&fields[i]); ok {
			*room = *s
			room.include(c)
			s = room
		}
	}
	return s
}

func contextOf(f *zapcore.Field) (contextField, bool) {
	if f.Type != zapcore.InlineMarshalerType {
		return contextField{}, false
	}
	c, ok := f.Interface.(contextField)
	return c, ok
}
