package redact

import (
	"sync"
	"sync/atomic"
)

// builtinDefault is the default redactor of a program that has set none.
var builtinDefault = sync.OnceValue(func() *Redactor {
	r, err := New()
	if err != nil {
		panic(err) // There is no option to be wrong.
	}
	return r
})

var (
	currentDefault atomic.Pointer[Redactor] // nil until it is first needed or set
	settingDefault sync.Mutex
)

// Default returns the redactor that nil stands for. That is the one given to
// [SetDefault], or else the program's one redactor with no options. A secret
// added to it is masked by every adapter that was given nil.
func Default() *Redactor {
	if r := currentDefault.Load(); r != nil {
		return r
	}
	currentDefault.CompareAndSwap(nil, builtinDefault())
	return currentDefault.Load()
}

// SetDefault makes r the redactor that nil stands for. It applies at once to
// every handler, encoder, writer and middleware that was given nil, including
// those made earlier and the encoders that zapredact registers. Fields that were
// bound to such a logger are redacted again with r. SetDefault can be called
// while logging runs.
//
// The values that [Redactor.AddSecret] gave to the previous default are added to
// r, so that they stay masked. SetDefault(nil) goes back to the redactor with no
// options, which knows only the values that were added to it.
func SetDefault(r *Redactor) {
	settingDefault.Lock()
	defer settingDefault.Unlock()
	if r.isDefault() {
		currentDefault.Store(nil)
		return
	}
	previous := currentDefault.Load()
	if previous != nil && r != builtinDefault() {
		r.engine.Values.AddAll(&previous.engine.Values)
	}
	currentDefault.Store(r)
}

// isDefault reports whether r is nil or the zero Redactor, which stand for
// whichever redactor is the default when they are used.
func (r *Redactor) isDefault() bool { return r == nil || r.engine == nil }

func (r *Redactor) orDefault() *Redactor {
	if r.isDefault() {
		return Default()
	}
	return r
}
