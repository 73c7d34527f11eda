package idempotenttest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

var errHandler = errors.New("the handler's error")

// ending is one way for a handler to end, and what must come of it.
type ending struct {
	options options
	choose  func(context.Context)
	writes  int // a status, or zero for nothing
	err     error
	panics  bool

	status  int // that the client sees
	outcome string
}

var keepAll = options{web.WithKeptStatuses(func(int) bool { return true })}

var endings = map[string]ending{
	"201":                       {writes: 201, status: 201, outcome: "stored"},
	"399":                       {writes: 399, status: 399, outcome: "stored"},
	"400":                       {writes: 400, status: 400, outcome: "released"},
	"500":                       {writes: 500, status: 500, outcome: "released"},
	"not a status":              {writes: 42, status: 500, outcome: "released"},
	"panic":                     {panics: true, status: 500, outcome: "released"},
	"panic after a 201":         {writes: 201, panics: true, status: 500, outcome: "released"},
	"error":                     {err: errHandler, status: 500, outcome: "released"},
	"error after a 201":         {writes: 201, err: errHandler, status: 500, outcome: "released"},
	"error after a 402":         {writes: 402, err: errHandler, status: 402, outcome: "released"},
	"error of unknown outcome":  {err: fmt.Errorf("charge: %w", idempotent.ErrOutcomeUnknown), status: 500, outcome: "held"},
	"option, 402":               {options: keepAll, writes: 402, status: 402, outcome: "stored"},
	"option, error":             {options: keepAll, err: errHandler, status: 500, outcome: "stored"},
	"option, error after a 201": {options: keepAll, writes: 201, err: errHandler, status: 500, outcome: "stored"},
	"option, panic":             {options: keepAll, panics: true, status: 500, outcome: "released"},
	"option, release":           {options: keepAll, choose: web.ReleaseKey, writes: 402, status: 402, outcome: "released"},
	"keep a 402":                {choose: web.KeepResponse, writes: 402, status: 402, outcome: "stored"},
	"keep a 201 and an error":   {choose: web.KeepResponse, writes: 201, err: errHandler, status: 201, outcome: "stored"},
	"keep, then panic":          {choose: web.KeepResponse, panics: true, status: 500, outcome: "held"},
	"release a 200":             {choose: web.ReleaseKey, writes: 200, status: 200, outcome: "released"},
	"hold a 504":                {choose: web.HoldKey, writes: 504, status: 504, outcome: "held"},
	"hold, then panic":          {choose: web.HoldKey, writes: 201, panics: true, status: 500, outcome: "held"},
	"hold, then keep":           {choose: func(ctx context.Context) { web.HoldKey(ctx); web.KeepResponse(ctx) }, writes: 201, status: 201, outcome: "stored"},
}

func (e ending) handle(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
	if e.choose != nil {
		e.choose(ctx)
	}
	if e.writes != 0 {
		w.Header().Set("X-Written", "yes")
		_ = write(w, e.writes, "written")
	}
	if e.panics {
		panic("the handler's panic")
	}
	return e.err
}

// eachEnding runs test for each ending that the framework has.
func eachEnding(t *testing.T, f frameworks.Framework, test func(*testing.T, ending)) {
	for name, e := range endings {
		if e.err == nil || f.Name != "nethttp" {
			t.Run(name, func(t *testing.T) { test(t, e) })
		}
	}
}

func TestWhatBecomesOfAKey(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		eachEnding(t, f, func(t *testing.T, e ending) {
			s := setup{options: e.options, handler: e.handle}.start(t, f)
			first := s.send(payment()).isFresh(e.status)
			if sent := e.status == e.writes; strings.Contains(first.body, "written") != sent || (first.header.Get("X-Written") != "") != sent {
				t.Errorf("the handler wrote a %d, and the client got %v %q", e.writes, first.header, first.body)
			}
			if e.panics && len(s.noted("panic")) != 1 {
				t.Errorf("the panic did not reach Logger: %s", &s.logs)
			}
			switch retry := s.send(payment()); e.outcome {
			case "stored":
				retry.isReplayOf(first)
				s.hadOutcomes("stored", "replayed")
				s.ran(1)
			case "held":
				retry.isProblem(409).has("Retry-After")
				s.hadOutcomes("held", "held")
				s.ran(1)
			default:
				retry.isFresh(e.status)
				s.hadOutcomes("released", "released")
				s.ran(2)
			}
		})
	})
}

func TestNoSuccessIsSeenBeforeTheCommit(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for err, status := range map[error]int{
			idempotent.ErrUnavailable: 503,
			idempotent.ErrLeaseLost:   409,
			errors.Join(idempotent.ErrUnavailable, idempotent.ErrOutcomeUnknown): 503,
		} {
			s := setup{store: failingCommit(err), handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
				w.Header().Set("Location", "/7")
				w.Header().Set("Set-Cookie", "paid=1")
				return errors.Join(write(w, 201, strings.Repeat("x", 2<<20)), http.NewResponseController(w).Flush())
			}}.start(t, f)
			s.send(payment()).isProblem(status).has("Retry-After", "1").has("Location").has("Set-Cookie")
		}
	})
}

func TestWithTheStoreDownTheHandlerDoesNotRun(t *testing.T) {
	down := storeFunc(func(context.Context, idempotent.Op, effect) (idempotent.Result, error) {
		return idempotent.Result{}, fmt.Errorf("%w: db.internal refused", idempotent.ErrUnavailable)
	})
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{store: down, options: options{web.WithOptionalKey()}}.start(t, f)
		got := s.send(payment()).isProblem(503).has("Retry-After", "1")
		if s.ran(0); strings.Contains(got.body, "db.internal") || !strings.Contains(s.logs.String(), "db.internal") {
			t.Errorf("the cause belongs in the log alone; the client got %s", got.body)
		}
	})
}

// slow takes ten seconds.
func slow(_ context.Context, w http.ResponseWriter, r *http.Request) error {
	select {
	case <-time.After(10 * time.Second):
		return write(w, 201, "done")
	case <-r.Context().Done():
		return nil
	}
}

func TestAKeyInFlight(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for wait, want := range map[time.Duration]int{0: 409, 3 * time.Second: 409, time.Minute: 201} {
			synctest.Test(t, func(t *testing.T) {
				s := setup{handler: slow, options: options{web.WithInFlightWait(wait)}}.start(t, f)
				var first sync.WaitGroup
				first.Go(func() { s.send(payment()) })
				defer first.Wait()
				synctest.Wait()

				s.send(request("POST /other", "", keyHeader, "k")).isProblem(422)
				start := time.Now()
				if got := s.send(payment()); want == 409 {
					got.isProblem(409).has("Retry-After", "1")
				} else {
					got.isReplayOf(reply{status: 201, body: "done"})
				}
				if took, least := time.Since(start), min(wait, 10*time.Second); took < least || took > least+time.Second/4 {
					t.Errorf("with a wait of %v, the answer took %v", wait, took)
				}
				s.ran(1)
			})
		}
	})
}

func TestAWaitEndsWithItsClient(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		synctest.Test(t, func(t *testing.T) {
			s := setup{handler: slow, options: options{web.WithInFlightWait(time.Minute)}}.start(t, f)
			var first sync.WaitGroup
			first.Go(func() { s.send(payment()) })
			defer first.Wait()
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			s.send(payment().WithContext(ctx)).isProblem(409)
		})
	})
}

func TestConcurrentRetriesRunOnce(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{options: options{web.WithInFlightWait(time.Minute)}}.start(t, f)
		var all sync.WaitGroup
		for range 50 {
			all.Go(func() {
				if got := s.send(payment()); got.status != 201 || got.body != "run 1" {
					t.Errorf("got %d %q", got.status, got.body)
				}
			})
		}
		all.Wait()
		s.ran(1)
	})
}

func TestAClientThatGoesStopsNothing(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		ctx, hangUp := context.WithCancel(t.Context())
		var client context.Context
		watch := before(func(_ http.ResponseWriter, r *http.Request) { client = r.Context() })
		s := setup{outer: []frameworks.Middleware{watch}, handler: func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
			hangUp()
			<-client.Done()
			select {
			case <-r.Context().Done(): // as a driver would ask
				return r.Context().Err()
			default:
				return write(w, 201, "done")
			}
		}}.start(t, f)
		url, ended := s.listen()
		if response, err := post(ctx, url); err == nil {
			response.Body.Close()
		}
		<-ended
		s.send(payment()).isReplayOf(reply{status: 201, body: "done"})
	})
}

func TestTheHandlerHasItsOwnTimeLimit(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		synctest.Test(t, func(t *testing.T) {
			limit := options{web.WithHandlerTimeout(3 * time.Second)}
			s, start := setup{handler: slow, options: limit}.start(t, f), time.Now()
			if s.send(payment()).isProblem(503); time.Since(start) != 3*time.Second {
				t.Errorf("it ended after %v", time.Since(start))
			}
			s.hadOutcomes("released") // A handler that gives up in silence has not succeeded.

			late := setup{options: limit, handler: func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
				deadline, _ := r.Context().Deadline()
				time.Sleep(time.Until(deadline) + time.Second)
				return write(w, 201, fmt.Sprint(r.Context().Err()))
			}}.start(t, f)
			late.send(payment()).isFresh(201)
			late.send(payment()).isReplayOf(reply{status: 201, body: context.DeadlineExceeded.Error()})
		})
	})
}
