package web

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/fingerprint"
)

// Idempotency is the Idempotent middleware. It is for writing a framework's adapter.
type Idempotency struct {
	idempotentConfig
	store idempotent.Store
}

// NewIdempotency returns the middleware that keeps its keys in store.
func NewIdempotency(store idempotent.Store, opts ...IdempotentOption) *Idempotency {
	if store == nil {
		panic("web: Idempotent: the store is nil")
	}
	m := &Idempotency{store: store, idempotentConfig: idempotentConfig{
		service:     "http",
		methods:     []string{http.MethodPost, http.MethodPatch},
		source:      headerSource("Idempotency-Key", "X-Idempotency-Key"),
		hasher:      fingerprint.Hasher{New: sha256.New},
		keep:        func(status int) bool { return status < 400 },
		timeLimit:   time.Minute,
		maxRequest:  1 << 20,
		maxResponse: 1 << 20,
	}}
	for _, opt := range opts {
		opt.applyIdempotent(&m.idempotentConfig)
	}
	m.validate()
	return m
}

// Failure is an error that a handler gave to its framework. The zero Failure is none.
type Failure struct {
	Err error
	// Status is what the framework would answer with. Below 400, it counts as 500.
	Status int
	// Render, unless it is nil, writes that answer to the handler's writer. It is
	// called only if the answer is to be stored.
	Render func()
}

// Served is what [Idempotency.Serve] leaves for the adapter to do.
type Served int

const (
	// Answered means that the response has been written.
	Answered Served = iota
	// Unguarded means that the request needs no key. The adapter calls the handler.
	Unguarded
	// Failed means that nothing has been written, and that the framework is to
	// answer the handler's [Failure] with an error.
	Failed
)

// Serve answers r from the store, refuses it, or calls handler once, on this
// goroutine. It panics with [http.ErrAbortHandler] to cut off a streamed response
// that was not committed.
func (m *Idempotency) Serve(w http.ResponseWriter, r *http.Request, handler func(http.ResponseWriter, *http.Request) Failure) Served {
	if !slices.Contains(m.methods, r.Method) {
		return Unguarded
	}
	c := &call{m: m, w: w, r: r, handler: handler}
	if err := c.identify(); errors.Is(err, errNoKey) && m.optional {
		return Unguarded
	} else if err != nil {
		return c.refuse(err)
	}
	if outer := callOf(r.Context()); outer != nil && outer.record == c.record {
		return Unguarded // Mounted twice, it would wait for itself.
	}
	c.note("idempotency_key", c.key)
	c.note("idempotency_record", c.record)

	defer c.finish()
	result, err := c.await()
	switch {
	case c.ran:
		return c.answer(err)
	case err != nil:
		return c.refuse(err)
	}
	return c.replay(result.Value)
}

// waitBackoff paces a request that waits for its key's first request to end.
var waitBackoff = backoff.Policy{Base: 5 * time.Millisecond, Max: 200 * time.Millisecond}

// await asks the store until the key is no longer in flight, or the wait is over.
func (c *call) await() (idempotent.Result, error) {
	var end time.Time
	for tries := 1; ; tries++ {
		result, err := c.do()
		if c.ran || !errors.Is(err, idempotent.ErrInFlight) {
			return result, err
		}
		if end.IsZero() {
			end = time.Now().Add(c.m.wait)
		}
		left := time.Until(end)
		if left <= 0 || !backoff.Sleep(c.r.Context(), min(waitBackoff.Delay(tries), left)) {
			return result, err
		}
	}
}

// do calls the store. A record may have been written under an older encryption
// key, or none, so after a mismatch it tries the fingerprint under each in turn.
func (c *call) do() (result idempotent.Result, err error) {
	ctx := newCallContext(c)
	defer ctx.end()
	op := idempotent.Op{Key: c.record, TTL: c.m.ttl, TraceID: traceIDOf(c.r)}
	for i := range len(c.m.ring) + 1 {
		op.Fingerprint = c.m.ring.Sign(i, c.fingerprint)
		if result, err = c.m.store.Do(ctx, op, c.effect); c.ran || !errors.Is(err, idempotent.ErrMismatch) {
			break
		}
	}
	return result, err
}

// traceIDOf returns the ID of the W3C trace that r belongs to, or else the request's.
func traceIDOf(r *http.Request) string {
	if parent := r.Header["Traceparent"]; len(parent) > 0 && len(parent[0]) >= 55 && isRequestID(parent[0]) {
		return parent[0][3:35]
	}
	return RequestID(r.Context())
}

// readBody reads the whole body, and puts it back for the handler.
func (c *call) readBody() ([]byte, error) {
	r, limit := c.r, c.m.maxRequest
	if r.Body == nil || r.Body == http.NoBody {
		return nil, nil
	}
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	// A client's word for the length is good for only so much memory.
	body := make([]byte, 0, min(max(r.ContentLength, 0), 64<<10)+1)
	for {
		if len(body) == cap(body) {
			body = slices.Grow(body, max(len(body), 512))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; int64(len(body)) > limit {
			return nil, tooLarge(limit)
		}
		switch {
		case err == io.EOF:
			c.body.Reset(body)
			r.Body = &c.body
			return body, nil
		case err != nil:
			if outer, ok := errors.AsType[*http.MaxBytesError](err); ok {
				return nil, tooLarge(outer.Limit)
			}
			return nil, badRequest("The request's body could not be read.")
		}
	}
}

func tooLarge(limit int64) error {
	return &requestError{status: http.StatusRequestEntityTooLarge, detail: fmt.Sprintf("The request's body is larger than %d bytes.", limit)}
}

// bufferedBody is a request's body, read ahead.
type bufferedBody struct{ bytes.Reader }

func (*bufferedBody) Close() error { return nil }
