package idempotenttest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/nethttpmw"
)

const keyHeader = "Idempotency-Key"

type options = []web.IdempotentOption

func guard(s idempotent.Store, opts ...web.IdempotentOption) frameworks.Middleware {
	return frameworks.Middleware{HTTP: nethttpmw.Idempotent(s, opts...), Gin: ginmw.Idempotent(s, opts...), Echo: echomw.Idempotent(s, opts...)}
}

// setup describes a service. Its zero value has a memory store, and a handler that
// answers 201 with the number of the run.
type setup struct {
	store        idempotent.Store
	options      options
	handler      frameworks.Handler
	outer, inner []frameworks.Middleware
}

// service is Logger, authentication, Idempotent and a handler on the route /{name}.
type service struct {
	http.Handler
	t    *testing.T
	runs atomic.Int32
	logs frameworks.Logs
}

func (c setup) start(t *testing.T, f frameworks.Framework) *service {
	s := &service{t: t}
	if c.store == nil {
		c.store = idempotent.NewMemoryStore()
	}
	chain := slices.Concat([]frameworks.Middleware{frameworks.Logger(s.logs.Logger()), frameworks.Auth()}, c.outer, []frameworks.Middleware{guard(c.store, c.options...)}, c.inner)
	s.Handler = f.Serve("/{name}", func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		run := s.runs.Add(1)
		if c.handler != nil {
			return c.handler(ctx, w, r)
		}
		return write(w, http.StatusCreated, fmt.Sprint("run ", run))
	}, chain...)
	return s
}

func write(w http.ResponseWriter, status int, body string) error {
	w.WriteHeader(status)
	_, err := io.WriteString(w, body)
	return err
}

// request takes a line such as "POST /pay", a body, and the names and values of headers.
func request(line, body string, header ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for pair := range slices.Chunk(header, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

// payment is one request, with the key "k".
func payment(header ...string) *http.Request {
	return request("POST /pay", `{"amount":5}`, append(header, keyHeader, "k", "Content-Type", "application/json")...)
}

// reply is a response that has been read.
type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (s *service) send(r *http.Request) reply {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	response := w.Result()
	defer response.Body.Close()
	return reply{s.t, w.Code, response.Header, w.Body.String()}
}

func (r reply) replayed() bool { return r.header.Get("Idempotent-Replayed") == "true" }

// isFresh requires a response that is not a replay.
func (r reply) isFresh(status int) reply {
	r.t.Helper()
	if r.status != status || r.replayed() {
		r.t.Fatalf("want a fresh %d, got %d (replayed: %v): %.200s", status, r.status, r.replayed(), r.body)
	}
	return r
}

func (r reply) isReplayOf(first reply) reply {
	r.t.Helper()
	if r.status != first.status || r.body != first.body || !r.replayed() {
		r.t.Fatalf("want a replay of %d %.200q, got %d %.200q (replayed: %v)", first.status, first.body, r.status, r.body, r.replayed())
	}
	return r
}

// isProblem requires a refusal in the form of RFC 9457.
func (r reply) isProblem(status int) reply {
	r.t.Helper()
	var problem web.Problem
	err := json.Unmarshal([]byte(r.body), &problem)
	if err != nil || r.status != status || problem.Status != status || r.header.Get("Content-Type") != "application/problem+json" {
		r.t.Fatalf("want a problem with status %d, got %d %s: %.200s", status, r.status, r.header.Get("Content-Type"), r.body)
	}
	return r
}

// has requires a header to have these values and no others.
func (r reply) has(name string, values ...string) reply {
	r.t.Helper()
	if got := r.header.Values(name); !slices.Equal(got, values) {
		r.t.Errorf("%s is %q, want %q", name, got, values)
	}
	return r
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
	for _, record := range s.logs.Records(s.t) {
		if value, ok := record[field].(string); ok {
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

// listen serves on loopback. Each request that ends sends on the channel.
func (s *service) listen() (url string, ended <-chan struct{}) {
	done := make(chan struct{}, 16)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() { done <- struct{}{} }()
		s.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(&s.logs, "", 0)
	server.Start()
	s.t.Cleanup(server.Close)
	return server.URL, done
}

// post sends [payment] over a connection of its own.
func post(ctx context.Context, url string) (*http.Response, error) {
	like := payment()
	r, err := http.NewRequestWithContext(ctx, like.Method, url+like.URL.Path, like.Body)
	if err != nil {
		return nil, err
	}
	r.Header, r.Close = like.Header, true
	return http.DefaultClient.Do(r)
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
	s.op, s.value = op, slices.Clone(result.Value)
	s.op.Fingerprint = slices.Clone(op.Fingerprint)
	return result, err
}
