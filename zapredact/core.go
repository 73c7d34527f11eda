package zapredact

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
)

// NewCore returns a core that masks secrets and passes the rest to next. It is
// for cores that have no encoder, such as OpenTelemetry's, Sentry's or a tee.
// A nil r means [redact.Default].
//
// Next still decides what is logged, and where, so its levels and sampling hold,
// and a record that it drops is not redacted. The logger's Panic methods raise
// the masked message.
func NewCore(next zapcore.Core, r *redact.Redactor) zapcore.Core {
	c := newCore(next, newScope(r, formsOf(reflect.ValueOf(next))))
	if r == nil {
		c.root = next
	}
	return c
}

// The types of zap's own cores, which it does not export.
var (
	encodingCoreType = reflect.TypeOf(zapcore.NewCore(nil, nil, nil))
	samplerType      = reflect.TypeOf(zapcore.NewSamplerWithOptions(nil, 0, 0, 0))
	teeType          = reflect.TypeOf(zapcore.NewTee(nil, nil))
)

// formsOf returns the forms in which a core may write a Go value. A core that has
// an encoder writes JSON, and any other may also use fmt, which takes a second look.
func formsOf(core reflect.Value) redact.Form {
	if core.Kind() == reflect.Interface {
		core = core.Elem()
	}
	switch {
	case !core.IsValid():
	case core.Type() == encodingCoreType:
		return redact.AsJSON
	case core.Type() == samplerType:
		return formsOf(core.Elem().FieldByName("Core"))
	case core.Type() == teeType && core.Kind() == reflect.Slice:
		forms := redact.AsJSON
		for _, branch := range core.Seq2() {
			forms |= formsOf(branch)
		}
		return forms
	}
	return redact.AsJSON | redact.AsText
}

type core struct {
	next  zapcore.Core
	scope scope
	// checksOnlyLevel is set if next is zap's basic core, whose Check is its Enabled.
	checksOnlyLevel bool

	// The rest is set only if the core uses the default redactor. When that
	// changes, a successor is made by adding the bound fields to root again.
	root      zapcore.Core
	bound     []zapcore.Field
	successor atomic.Pointer[core]
}

func newCore(next zapcore.Core, s scope) *core {
	return &core{next: next, scope: s, checksOnlyLevel: reflect.TypeOf(next) == encodingCoreType}
}

// current returns c, or its successor if the default redactor has changed.
func (c *core) current() *core {
	if c.root == nil {
		return c
	}
	r := redact.Default()
	if c.scope.redactor == r {
		return c
	}
	successor := c.successor.Load()
	if successor == nil || successor.scope.redactor != r {
		unbound := newCore(c.root, newScope(r, c.scope.forms))
		unbound.root = c.root
		successor = unbound.with(c.bound)
		c.successor.Store(successor)
	}
	return successor
}

func (c *core) Enabled(level zapcore.Level) bool { return c.next.Enabled(level) }
func (c *core) Level() zapcore.Level             { return zapcore.LevelOf(c.next) }
func (c *core) Sync() error                      { return c.next.Sync() }

func (c *core) With(fields []zapcore.Field) zapcore.Core {
	if probe, ok := probeAmong(fields); ok {
		probe.answer(c.root != nil, c.scope.redactor)
		return c
	}
	return c.current().with(fields)
}

func (c *core) with(fields []zapcore.Field) *core {
	s := *c.scope.with(fields, new(scope))
	fields = s.fields(nil, fields, 0)
	with := newCore(c.next.With(fields), s)
	with.root = c.root
	if c.root != nil {
		with.bound = slices.Concat(c.bound, fields)
	}
	return with
}

// Check lets next choose its own cores. Adding c itself would send the record
// to every branch of a tee, whatever that branch's level.
func (c *core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	// The logger panics with the message even if no core takes the record.
	mayPanic := entry.Level >= zapcore.DPanicLevel
	if c.checksOnlyLevel && !mayPanic {
		if !c.next.Enabled(entry.Level) {
			return checked
		}
		return checked.AddCore(entry, c)
	}
	c = c.current()
	inner := c.next.Check(entry, nil)
	if inner == nil && !mayPanic {
		return checked
	}
	a := acceptances.Get().(*accepted)
	a.core, a.inner = c, inner
	a.outer = checked.AddCore(entry, a)
	return a.outer
}

func (c *core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	c = c.current()
	fields = c.scope.entry(&entry, fields)
	return c.next.Write(entry, fields)
}

// accepted writes one record to the cores that agreed to take it.
type accepted struct {
	*core
	inner    *zapcore.CheckedEntry // nil if none did
	outer    *zapcore.CheckedEntry // the logger's own
	failures failures
}

var acceptances = sync.Pool{New: func() any { return new(accepted) }}

func (a *accepted) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	fields = a.scope.entry(&entry, fields)
	if entry.Level >= zapcore.DPanicLevel {
		a.outer.Message = entry.Message // This is what the logger panics with.
	}
	if a.inner != nil {
		// The logger added the caller and the stack after Check.
		a.inner.Entry, a.inner.ErrorOutput = entry, &a.failures
		a.inner.Write(fields...)
	}
	err := a.failures.err
	*a = accepted{}
	acceptances.Put(a)
	return err
}

// failures turns what a CheckedEntry reports back into an error, for the
// logger's own error output.
type failures struct{ err error }

func (f *failures) Write(p []byte) (int, error) {
	_, cause, _ := strings.Cut(strings.TrimSpace(string(p)), "write error: ")
	f.err = errors.New(cause)
	return len(p), nil
}

func (*failures) Sync() error { return nil }
