package websuite

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// service is a handler behind some middleware, on a listener of its own.
type service struct {
	t        *testing.T
	f        *Framework
	listener *listener
	logs     *logs
	runs     atomic.Int32
}

func newService(t *testing.T, f *Framework) *service {
	return &service{t: t, f: f, listener: newListener(), logs: &logs{t: t}}
}

// serve starts s. The chain is outermost first.
func (s *service) serve(route string, h Handler, chain ...Middleware) *service {
	counted := func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		s.runs.Add(1)
		return h(ctx, w, r)
	}
	s.t.Cleanup(s.f.Serve(s.listener, route, counted, chain))
	return s
}

// logger returns the Logger middleware, with a logger that redacts nothing.
func (s *service) logger(opts ...web.LoggerOption) Middleware {
	return s.f.Logger(s.logs.logger(), opts...)
}

// auth stands for an application's authentication. It takes the caller from the headers
// Tenant, Account and Nickname, if the request has any of them.
func (f *Framework) auth() Middleware {
	return f.Authenticate(func(h http.Header) (web.Caller, bool) {
		who := web.Caller{Tenant: h.Get("Tenant"), Account: h.Get("Account"), Nickname: h.Get("Nickname")}
		return who, who != web.Caller{}
	})
}

func (s *service) ran(times int) {
	s.t.Helper()
	if got := int(s.runs.Load()); got != times {
		s.t.Fatalf("the handler ran %d times, want %d", got, times)
	}
}

// noted returns a field of each access record that has it.
func (s *service) noted(field string) []string {
	var values []string
	for _, r := range s.logs.requests() {
		if value, ok := r[field].(string); ok {
			values = append(values, value)
		}
	}
	return values
}

func (s *service) hadOutcomes(want ...string) {
	s.t.Helper()
	if got := s.noted("idempotency"); !slices.Equal(got, want) {
		s.t.Errorf("the access records have the outcomes %q, want %q", got, want)
	}
}

func write(w http.ResponseWriter, status int, body string) error {
	w.WriteHeader(status)
	if body == "" {
		return nil
	}
	_, err := io.WriteString(w, body)
	return err
}

func respond(status int, body string) Handler {
	return func(_ context.Context, w http.ResponseWriter, _ *http.Request) error { return write(w, status, body) }
}

// echoBody answers with the request's body.
func echoBody(_ context.Context, w http.ResponseWriter, r *http.Request) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return write(w, http.StatusOK, string(body))
}

type options = []web.IdempotentOption

// setup describes a service with Logger, authentication and Idempotent, on the route
// /{name}. Its zero value has a memory store, and a handler that answers 201 with the
// number of the run.
type setup struct {
	store        idempotent.Store
	options      options
	handler      Handler
	outer, inner []Middleware
}

func (c setup) start(t *testing.T, f *Framework) *service {
	s := newService(t, f)
	if c.store == nil {
		c.store = idempotent.NewMemoryStore()
	}
	if c.handler == nil {
		c.handler = func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			return write(w, http.StatusCreated, fmt.Sprint("run ", s.runs.Load()))
		}
	}
	chain := slices.Concat([]Middleware{s.logger(), f.auth()}, c.outer, []Middleware{f.Idempotent(c.store, c.options...)}, c.inner)
	return s.serve("/{name}", c.handler, chain...)
}

type effect = func(context.Context) ([]byte, error)

// storeFunc is a store that fails in a way of the test's choosing.
type storeFunc func(context.Context, idempotent.Op, effect) (idempotent.Result, error)

func (f storeFunc) Do(ctx context.Context, op idempotent.Op, run effect) (idempotent.Result, error) {
	return f(ctx, op, run)
}

// failingCommit runs the effect, and then fails with err.
func failingCommit(err error) storeFunc {
	return func(ctx context.Context, _ idempotent.Op, run effect) (idempotent.Result, error) {
		if _, failed := run(ctx); failed != nil {
			return idempotent.Result{}, failed
		}
		return idempotent.Result{}, err
	}
}

// holding is a store in which every key has this value.
func holding(value string) storeFunc {
	return func(context.Context, idempotent.Op, effect) (idempotent.Result, error) {
		return idempotent.Result{Value: []byte(value), Replayed: true}, nil
	}
}

// spy is a memory store that shows what it was last given.
type spy struct {
	*idempotent.MemoryStore
	mu    sync.Mutex
	op    idempotent.Op
	value []byte
}

func newSpy() *spy { return &spy{MemoryStore: idempotent.NewMemoryStore()} }

func (s *spy) Do(ctx context.Context, op idempotent.Op, run effect) (idempotent.Result, error) {
	result, err := s.MemoryStore.Do(ctx, op, run)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.op, s.value = op, bytes.Clone(result.Value)
	s.op.Fingerprint = bytes.Clone(op.Fingerprint)
	return result, err
}
