package zapredact

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
)

// redactorOf returns the redactor of the first encoder or core of this package
// inside c that has its own. It returns nil, which means the default, if none has.
//
// A core cannot list what it wraps, but it passes on the fields of With. So this
// binds a field that logs nothing, and that those encoders and cores recognise.
func redactorOf(c zapcore.Core) *redact.Redactor {
	p := new(probe)
	c.With([]zapcore.Field{zap.Inline(p)})
	return p.redactor
}

// probe is the field that redactorOf binds.
type probe struct{ redactor *redact.Redactor }

// MarshalLogObject is how the field reaches an encoder.
func (p *probe) MarshalLogObject(enc zapcore.ObjectEncoder) error {
	if e, ok := enc.(*encoder); ok {
		p.answer(e.root != nil, e.scope.redactor)
	}
	return nil
}

func (p *probe) answer(isDefault bool, r *redact.Redactor) {
	if p.redactor == nil && !isDefault {
		p.redactor = r
	}
}

func probeAmong(fields []zapcore.Field) (*probe, bool) {
	if len(fields) != 1 {
		return nil, false
	}
	p, ok := fields[0].Interface.(*probe)
	return p, ok
}
