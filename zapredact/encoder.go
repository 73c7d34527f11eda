// Package zapredact keeps secrets out of zap's logs.
//
// With a [zap.Config], change one string:
//
//	cfg := zap.NewProductionConfig()
//	cfg.Encoding = zapredact.JSON
//
// Otherwise wrap an encoder with [NewEncoder], or a core with [NewCore].
//
// Both read the message and every field, change nothing that the caller owns,
// and pass on a field with nothing to mask as it is. To read a marshaller,
// Stringer or error they call its method, so zap's call is a second one.
//
// # Encoder or core
//
// An encoder is a little faster. A core serves destinations that have no encoder,
// and sees more. In With, zap turns an error, a Stringer or an inline object into text
// before an encoder gets it, so only a core can apply its struct tags. And only a
// core can mask the message that Panic raises.
//
// # Requests
//
// Zap's methods take no context, so give a record the field [Context] to have the
// secrets of its request masked. [Slog] connects a zap logger to Belay's middleware.
package zapredact

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/buffer"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
)

// The names of zap's two encoders behind [redact.Default], for [zap.Config.Encoding].
// Importing this package registers them. [redact.SetDefault] gives them options.
const (
	JSON    = "redact-json"
	Console = "redact-console"
)

func init() {
	for name, newEncoder := range map[string]func(zapcore.EncoderConfig) zapcore.Encoder{
		JSON: zapcore.NewJSONEncoder, Console: zapcore.NewConsoleEncoder,
	} {
		err := zap.RegisterEncoder(name, func(cfg zapcore.EncoderConfig) (zapcore.Encoder, error) {
			return NewEncoder(newEncoder(cfg), nil), nil
		})
		if err != nil {
			panic(err) // Another package took the name, and logs would go out unmasked.
		}
	}
}

// NewEncoder returns an encoder that masks secrets and passes the rest to next.
// A nil r means [redact.Default].
func NewEncoder(next zapcore.Encoder, r *redact.Redactor) zapcore.Encoder {
	e := newEncoder(next, newScope(r, redact.AsJSON))
	if r == nil {
		e.root = next.Clone()
	}
	return e
}

// encoder's Add methods receive the fields of With, once.
type encoder struct {
	adder
	next  zapcore.Encoder
	scope scope
	bound []zapcore.Field // redacted

	// The rest is set only if the encoder uses the default redactor. When that
	// changes, a successor is made by adding the bound fields to root again.
	root      zapcore.Encoder
	successor atomic.Pointer[encoder]
}

func newEncoder(next zapcore.Encoder, s scope) *encoder {
	e := &encoder{next: next, scope: s}
	e.to = e
	return e
}

// current returns e, or its successor if the default redactor has changed.
func (e *encoder) current() *encoder {
	if e.root == nil {
		return e
	}
	r := redact.Default()
	if e.scope.redactor == r {
		return e
	}
	successor := e.successor.Load()
	if successor == nil || successor.scope.redactor != r {
		successor = newEncoder(e.root.Clone(), newScope(r, e.scope.forms))
		successor.root = e.root
		for _, f := range e.bound {
			f.AddTo(successor)
		}
		e.successor.Store(successor)
	}
	return successor
}

func (e *encoder) Clone() zapcore.Encoder {
	e = e.current()
	clone := newEncoder(e.next.Clone(), e.scope)
	clone.root = e.root
	clone.bound = slices.Clip(e.bound)
	return clone
}

// remember keeps a bound field, for the fields after it and for a successor.
func (e *encoder) remember(f zapcore.Field) {
	e.bound = append(e.bound, f)
	e.successor.Store(nil)
}

func (e *encoder) add(f zapcore.Field) {
	// By now zap has spread an error over several keys, of which only the first
	// is the caller's.
	for _, suffix := range [...]string{"Verbose", "Causes"} {
		if key, ok := strings.CutSuffix(f.Key, suffix); ok {
			if mask, whole := e.scope.group.Child(key).Whole(); whole {
				f = zap.String(f.Key, mask)
			}
		}
	}
	// It has also called a Stringer, and printed the value of its panic.
	if strings.HasSuffix(f.Key, "Error") && strings.HasPrefix(f.String, "PANIC=") {
		f.String = e.scope.group.Unreadable()
	}
	e.remember(f)
	bound := &e.bound[len(e.bound)-1]
	named, _ := e.scope.child(f.Key, e.bound)
	e.scope.member(named, bound, nil)
	bound.AddTo(e.next)
}

func (e *encoder) EncodeEntry(entry zapcore.Entry, fields []zapcore.Field) (*buffer.Buffer, error) {
	e = e.current()
	s := e.scope.with(fields, new(scope))
	cleared, all := s.screen(&entry, fields)
	if all {
		return e.next.EncodeEntry(entry, fields)
	}
	// Unlike a core, an encoder has finished with the fields when it returns.
	spare := spares.Get().(*[spareLen]zapcore.Field)
	fields = s.rewrite(spare[:0], &entry, fields, cleared)
	buf, err := e.next.EncodeEntry(entry, fields)
	clear(spare[:min(len(fields), spareLen)])
	spares.Put(spare)
	return buf, err
}

const spareLen = 32

var spares = sync.Pool{New: func() any { return new([spareLen]zapcore.Field) }}
