// Package once is the logic of the Idempotent middleware: it runs a request's handler once
// for each key, and answers a retry with the stored response. It knows no transport. A
// front supplies each request as an [Exchange].
//
// [Guard.Serve] takes a request through four steps, each in a file of its own:
//
//  1. identify.go finds the client's key, the key of its record in the store, and the
//     request's fingerprint.
//  2. store.go asks the store. The store replays a record, refuses, or calls the handler.
//  3. handler.go runs the handler, with its response held back, and decides the key's
//     disposition: the response is kept, the key is released, or the key is held.
//  4. answer.go answers the client, now that the store has settled the key.
//
// Other files add to those steps: limited.go works with the rate limiters outside the guard,
// rotation.go looks under each encryption key, tx.go watches the handler's transaction,
// watchdog.go its time limit, and secrets.go and warnings.go report a set-up that is unsafe.
package once

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/internal/keyring"
	"github.com/belay/belay/core/internal/ledger"
	"github.com/belay/belay/core/internal/steps"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/request"
)

// Options are a guard's options. A zero field was not given, and means the default.
type Options struct {
	Service string
	Methods []string
	// Source says where the key is. Overridden names the options that chose a source
	// before the last one did.
	Source     KeySource
	Overridden []string
	Optional   bool
	// KeylessTx, unless it is nil, runs a request that has no key in a transaction.
	KeylessTx  Transactor
	RequiredTx bool
	// Scoped says that [Exchange.KeyScope] is to be asked.
	Scoped bool

	NewHash       func() hash.Hash
	IgnoredFields []string
	IgnoredBody   bool
	Ring          keyring.Ring

	Keep                 func(status int) bool
	TTL, Wait, TimeLimit time.Duration
	MaxRequest           int64
	MaxResponse          int
}

func (o Options) withDefaults() Options {
	if o.Methods == nil {
		o.Methods = []string{"POST", "PATCH"}
	}
	if o.Source.Option == "" {
		o.Source.Headers = []string{"Idempotency-Key", "X-Idempotency-Key"}
	}
	if o.NewHash == nil {
		o.NewHash = sha256.New
	}
	if o.Keep == nil {
		o.Keep = func(status int) bool { return status < 400 }
	}
	o.Service = cmp.Or(o.Service, "http")
	o.TTL = cmp.Or(o.Source.Window, o.TTL, idempotent.DefaultTTL)
	o.TimeLimit = cmp.Or(o.TimeLimit, time.Minute)
	o.MaxRequest = cmp.Or(o.MaxRequest, 1<<20)
	o.MaxResponse = cmp.Or(o.MaxResponse, 1<<20)
	return o
}

// Guard is one Idempotent middleware.
type Guard struct {
	Options         // with the defaults filled in
	given   Options // as the program gave them
	store   idempotent.Store
	hasher  fingerprint.Hasher

	optionsWarning sync.Once
	// comparedWith holds each *Guard that has been found outside this one.
	comparedWith sync.Map
	secrets      secretWatch
}

// NewGuard returns the guard that keeps its keys in store.
func NewGuard(store idempotent.Store, given Options) *Guard {
	g := &Guard{Options: given.withDefaults(), given: given, store: store}
	g.hasher.New, g.hasher.Omit, g.hasher.OmitBody = g.NewHash, g.IgnoredFields, g.IgnoredBody
	if len(g.Ring) == 0 {
		secretFinder() // It takes some milliseconds to build, which no request should wait for.
	}
	return g
}

// Served is what [Guard.Serve] leaves for the front to do.
type Served int

const (
	// Answered means that the response has been written.
	Answered Served = iota
	// Unguarded means that the request needs no key. The front calls the handler.
	Unguarded
	// Failed means that nothing has been written, and that the framework is to answer the
	// handler's [Failure].
	Failed
)

// Call is one request on its way through a guard. The front provides the memory, and sets
// the exported fields.
type Call struct {
	Scope    *request.Scope
	Exchange Exchange
	Response Recording
	// Request lacks its body, which [Exchange.ReadBody] adds if the request is guarded.
	Request fingerprint.Request
	// ResponseHeader is where the limiters have described themselves. It can be nil.
	ResponseHeader map[string][]string
	// Route is the pattern that matched the request, if the front knows it.
	Route string

	guard  *Guard
	ctx    context.Context // the request's
	values callValues
	outer  *Call // of a guard that is mounted outside this one
	limits *ledger.Entry

	owner       owner
	key, record string // the client's key, and the store's
	fingerprint []byte
	digest      [33]byte // the memory of fingerprint
	sourceName  string   // the result of source, once it is known

	handlerCtx  context.Context // the handler's, once it runs
	ran         bool
	chosen      atomic.Int32 // the disposition that the handler asked for
	disposition Disposition
	effectErr   error // what the store was told of a response that is not kept
	failed      bool  // The handler's Failure has no answer yet.
	panicked    any   // to raise again once the key is held
	watchdog    watchdog
	keyless     bool // The handler runs in a transaction, with no key.
}

// Guards reports whether requests with this method need a key.
func (g *Guard) Guards(method string) bool { return slices.Contains(g.Methods, method) }

// Serve answers a request from the store, refuses it, or runs its handler once, on this
// goroutine. The front calls it only for a method that the guard [Guard.Guards].
func (g *Guard) Serve(ctx context.Context, c *Call) Served {
	ctx = ctxval.Request(ctx)
	c.guard, c.ctx, c.outer = g, ctx, callOf(ctx)
	c.values.call = c
	g.optionsWarning.Do(c.warnOfIneffectiveOptions)

	c.limits = ledger.Of(ctx)
	if c.limits.PastLimit() {
		return c.servePastLimit()
	}
	err := c.identify()
	switch {
	case errors.Is(err, errNoKey) && g.KeylessTx != nil:
		return c.serveKeyless()
	case errors.Is(err, errNoKey) && g.Optional:
		return Unguarded
	case err != nil:
		return c.refuse(err)
	case c.guardedOutside():
		return Unguarded
	}
	c.noteKey()

	defer c.finish()
	result, err := c.awaitWithinLimits()
	switch {
	case c.ran:
		return c.answer(err)
	case err != nil:
		return c.refuse(err)
	}
	return c.replay(result.Value)
}

func (c *Call) noteKey() {
	c.Scope.Note("idempotency_key", c.key)
	c.Scope.Note("idempotency_record", c.record)
}

type callKey struct{}

// callValues is the request's context without its end, and with the call and its time limit.
// It does what [context.WithoutCancel] and [context.WithValue] would, with no allocation.
type callValues struct{ call *Call }

func (*callValues) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*callValues) Done() <-chan struct{}       { return nil }
func (*callValues) Err() error                  { return nil }

func (v *callValues) Value(key any) any {
	switch key {
	case callKey{}:
		return v.call
	case timelimit.Key{}:
		return v.call.watchdog.deadline
	case steps.RingKey{}:
		if ring := v.call.guard.Ring; len(ring) > 0 {
			return ring
		}
	}
	return v.call.ctx.Value(key)
}

func callOf(ctx context.Context) *Call { return ctxval.Get[*Call](ctx, callKey{}) }

// ClientKey returns the key of the request that ctx belongs to, as the client gave it, or
// "" if no guard has the request.
func ClientKey(ctx context.Context) string {
	if c := callOf(ctx); c != nil {
		return c.key
	}
	return ""
}

// Choose records what the handler wants done with its key. It does nothing outside a guard.
func Choose(ctx context.Context, d Disposition) {
	if c := callOf(ctx); c != nil {
		c.chosen.Store(int32(d))
	}
}
