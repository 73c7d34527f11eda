package websuite

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var outcomeCases = cases{
	testWhatBecomesOfAKey,
	testNoSuccessIsSeenBeforeTheCommit,
	testWithTheStoreDownTheHandlerDoesNotRun,
	testTheStoresFindingIsLoggedWhateverTheStatus,
	testAHandlerThatWasRefusedATransactionGetsA503,
}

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
	"hold, then keep":           {choose: holdThenKeep, writes: 201, status: 201, outcome: "stored"},
}

func holdThenKeep(ctx context.Context) {
	web.HoldKey(ctx)
	web.KeepResponse(ctx)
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
func eachEnding(t *testing.T, f *Framework, test func(*testing.T, ending)) {
	for name, e := range endings {
		answersItsOwnError := e.err != nil && e.writes >= 400
		isImpossible := e.err != nil && f.NoHandlerErrors || answersItsOwnError && f.ErrorsReplaceResponses
		if !isImpossible {
			t.Run(name, func(t *testing.T) { test(t, e) })
		}
	}
}

func testWhatBecomesOfAKey(t *testing.T, f *Framework) {
	eachEnding(t, f, func(t *testing.T, e ending) {
		s := setup{options: e.options, handler: e.handle}.start(t, f)
		first := s.send(payment()).isFresh(e.status)
		if sent := e.status == e.writes; strings.Contains(first.body, "written") != sent || (first.header.Get("X-Written") != "") != sent {
			t.Errorf("the handler wrote a %d, and the client got %v %q", e.writes, first.header, first.body)
		}
		if e.panics && len(s.noted("panic")) != 1 {
			t.Errorf("the panic did not reach Logger: %s", s.logs)
		}
		switch retry := s.send(payment()); e.outcome {
		case "stored":
			retry.isReplayOf(first)
			s.hadOutcomes("stored", "replayed")
			s.ran(1)
		case "held":
			retry.isProblem(409, request.CodeKeyHeld).has("Retry-After")
			s.hadOutcomes("held", "held")
			s.ran(1)
		default:
			retry.isFresh(e.status)
			s.hadOutcomes("released", "released")
			s.ran(2)
		}
	})
}

func testNoSuccessIsSeenBeforeTheCommit(t *testing.T, f *Framework) {
	unavailable := web.Problem{Status: 503, Code: request.CodeStoreUnavailable}
	for err, want := range map[error]web.Problem{
		idempotent.ErrUnavailable: unavailable,
		idempotent.ErrLeaseLost:   {Status: 409, Code: request.CodeLeaseLost},
		errors.Join(idempotent.ErrUnavailable, idempotent.ErrOutcomeUnknown): unavailable,
		timelimit.ErrExceeded: {Status: 503, Code: request.CodeHandlerTimeout},
	} {
		s := setup{store: failingCommit(err), handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Location", "/7")
			w.Header().Set("Set-Cookie", "paid=1")
			return errors.Join(write(w, 201, strings.Repeat("x", 2<<20)), http.NewResponseController(w).Flush())
		}}.start(t, f)
		s.send(payment()).isProblem(want.Status, want.Code).has("Retry-After", "1").has("Location").has("Set-Cookie")
	}
}

func testWithTheStoreDownTheHandlerDoesNotRun(t *testing.T, f *Framework) {
	down := storeFunc(func(context.Context, idempotent.Op, effect) (idempotent.Result, error) {
		return idempotent.Result{}, fmt.Errorf("%w: db.internal refused", idempotent.ErrUnavailable)
	})
	s := setup{store: down, options: options{web.WithOptionalKey()}}.start(t, f)
	got := s.send(payment()).isProblem(503, request.CodeStoreUnavailable).has("Retry-After", "1")
	s.ran(0)
	if strings.Contains(got.body, "db.internal") || !strings.Contains(s.logs.String(), "db.internal") {
		t.Errorf("the cause belongs in the log alone; the client got %s", got.body)
	}
}

// adding returns a store that runs the effect, and adds its own finding to the effect's error.
func adding(finding error) storeFunc {
	return func(ctx context.Context, _ idempotent.Op, run effect) (idempotent.Result, error) {
		_, err := run(ctx)
		return idempotent.Result{}, fmt.Errorf("%w: %w", finding, err)
	}
}

func testTheStoresFindingIsLoggedWhateverTheStatus(t *testing.T, f *Framework) {
	ended := fmt.Errorf("the effect ended its own transaction: %w", idempotent.ErrOutcomeUnknown)
	for _, status := range []int{400, 500} {
		s := newService(t, f)
		s.serve("/pay", respond(status, "own"), s.logger(f.WithSkip(func(*http.Request) bool { return true })), f.Idempotent(adding(ended)))
		s.send(payment()).isFresh(status).says("own")
		s.hadOutcomes("held")
		if cause := s.noted("idempotency_error"); len(cause) != 1 || !strings.Contains(cause[0], "ended its own transaction") {
			t.Errorf("after a %d, the cause is %q", status, cause)
		}
	}
}

// overloadError is a store's refusal of a transaction, with advice on when to come back.
type overloadError struct{}

func (overloadError) Error() string             { return "too many transactions" }
func (overloadError) Unwrap() error             { return idempotent.ErrUnavailable }
func (overloadError) RetryAfter() time.Duration { return 2500 * time.Millisecond }

func testAHandlerThatWasRefusedATransactionGetsA503(t *testing.T, f *Framework) {
	returnsError := func(context.Context, http.ResponseWriter, *http.Request) error { return overloadError{} }
	for _, handler := range []Handler{respond(500, "own"), returnsError} {
		s := setup{store: adding(overloadError{}), handler: handler}.start(t, f)
		s.send(payment()).isProblem(503, request.CodeStoreUnavailable).has("Retry-After", "3")
		s.hadOutcomes("unavailable")
	}
	setup{store: adding(overloadError{}), handler: respond(402, "own")}.start(t, f).send(payment()).isFresh(402)
}
