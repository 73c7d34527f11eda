package websuite

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var timeCases = cases{
	testAKeyInFlightIsRefused,
	testARetryCanWaitForAKeyInFlight,
	testAWaitEndsWithItsClient,
	testConcurrentRetriesRunOnce,
	testAClientThatGoesStopsNothing,
	testAHandlerThatGivesUpInSilenceHasNotSucceeded,
	testAHandlerPastItsLimitIsLoggedAndKeepsItsKey,
	testTheFrameworksContextCarriesTheTimeLimit,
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

// paused is a handler that waits for the test.
type paused struct{ entered, resume chan struct{} }

func newPaused() paused { return paused{make(chan struct{}, 64), make(chan struct{})} }

func (p paused) handle(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	p.entered <- struct{}{}
	<-p.resume
	return write(w, 201, "done")
}

// sendInBackground sends r, and returns a function that waits for its reply.
func (s *service) sendInBackground(r *http.Request) func() reply {
	done := make(chan reply, 1)
	go func() { done <- s.send(r) }()
	return func() reply { return <-done }
}

func testAKeyInFlightIsRefused(t *testing.T, f *Framework) {
	handler := newPaused()
	s := setup{handler: handler.handle}.start(t, f)
	first := s.sendInBackground(payment())
	<-handler.entered
	s.send(payment()).isProblem(409, request.CodeKeyInFlight).has("Retry-After", "1")
	s.send(newRequest("POST /other", "", keyHeader, "k")).isProblem(422, request.CodeKeyMismatch)
	close(handler.resume)
	first().isFresh(201)
	s.ran(1)
}

func testARetryCanWaitForAKeyInFlight(t *testing.T, f *Framework) {
	for _, wait := range []time.Duration{3 * time.Second, time.Minute} {
		onFakeClock(t, f, func(t *testing.T) {
			s := setup{handler: slow, options: options{web.WithInFlightWait(wait)}}.start(t, f)
			defer s.sendInBackground(payment())()
			synctest.Wait()

			start := time.Now()
			got := s.send(payment())
			if wait < 10*time.Second {
				got.isProblem(409, request.CodeKeyInFlight)
			} else {
				got.isReplayOf(reply{status: 201, body: "done"})
			}
			if took, least := time.Since(start), min(wait, 10*time.Second); took < least || took > least+time.Second/4 {
				t.Errorf("with a wait of %v, the answer took %v", wait, took)
			}
			s.ran(1)
		})
	}
}

func testAWaitEndsWithItsClient(t *testing.T, f *Framework) {
	skipIf(t, f.NoDisconnect, "NoDisconnect")
	onFakeClock(t, f, func(t *testing.T) {
		s := setup{handler: slow, options: options{web.WithInFlightWait(time.Minute)}}.start(t, f)
		defer s.sendInBackground(payment())()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		s.send(payment().WithContext(ctx))
		synctest.Wait()
		s.hadOutcomes("in_flight")
	})
}

// sendAtOnce sends n payments together, to each of the services in turn, and requires that
// all get the response of one run.
func sendAtOnce(t *testing.T, n int, services ...*service) {
	t.Helper()
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() {
			if got := services[i%len(services)].send(payment()); got.status != 201 || got.body != "run 1" {
				t.Errorf("got %d %q", got.status, got.body)
			}
		})
	}
	all.Wait()
	var runs int32
	for _, s := range services {
		runs += s.runs.Load()
	}
	if runs != 1 {
		t.Errorf("the handler ran %d times", runs)
	}
}

func testConcurrentRetriesRunOnce(t *testing.T, f *Framework) {
	sendAtOnce(t, 50, setup{options: options{web.WithInFlightWait(time.Minute)}}.start(t, f))
}

func testAClientThatGoesStopsNothing(t *testing.T, f *Framework) {
	skipIf(t, f.NoDisconnect, "NoDisconnect")
	ctx, hangUp := context.WithCancel(t.Context())
	clients := make(chan context.Context, 2)
	watch := f.Before(func(_ http.ResponseWriter, r *http.Request) { clients <- r.Context() })
	s := setup{outer: []Middleware{watch}, handler: func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
		hangUp()
		client := <-clients
		<-client.Done()
		if err := r.Context().Err(); err != nil {
			return err
		}
		return write(w, 201, "done")
	}}.start(t, f)
	s.send(payment().WithContext(ctx))
	s.logs.awaitRequests(1)
	s.send(payment()).isReplayOf(reply{status: 201, body: "done"})
}

var threeSeconds = options{web.WithHandlerTimeout(3 * time.Second)}

// loggedOverrun requires one record, apart from access records, of a handler past its limit.
func (s *service) loggedOverrun() {
	s.t.Helper()
	others := s.logs.others()
	if len(others) != 1 {
		s.t.Fatalf("want one record of the overrun, got %v", others)
	}
	expect(s.t, others[0], record{"level": "ERROR", "msg": "web: a handler has passed its time limit"})
}

func testAHandlerThatGivesUpInSilenceHasNotSucceeded(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		s, start := setup{handler: slow, options: threeSeconds}.start(t, f), time.Now()
		s.send(payment()).isProblem(503, request.CodeHandlerTimeout).has("Retry-After", "1")
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("it ended after %v", took)
		}
		s.hadOutcomes("released")
		s.loggedOverrun()

		holds := setup{options: threeSeconds, handler: func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
			defer web.HoldKey(ctx)
			return slow(ctx, w, r)
		}}.start(t, f)
		holds.send(payment()).isProblem(503, request.CodeKeyHeld).has("Retry-After")
		holds.send(payment()).isProblem(409, request.CodeKeyHeld)
	})
}

func testAHandlerPastItsLimitIsLoggedAndKeepsItsKey(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		handler := newPaused()
		s := setup{handler: handler.handle, options: threeSeconds}.start(t, f)
		first := s.sendInBackground(payment())
		time.Sleep(3 * time.Second)
		synctest.Wait()
		s.loggedOverrun()

		time.Sleep(time.Hour)
		s.send(payment()).isProblem(409, request.CodeKeyInFlight)
		close(handler.resume)
		late := first().isFresh(201) // There was no transaction to roll back, so the work is done.
		s.send(payment()).isReplayOf(late)
		s.loggedOverrun()
	})
}

func testTheFrameworksContextCarriesTheTimeLimit(t *testing.T, f *Framework) {
	s := setup{options: options{web.WithHandlerTimeout(time.Hour)}, handler: func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
		deadline, _ := request.Context(ctx).Deadline()
		return write(w, 201, fmt.Sprint(time.Until(deadline).Round(time.Hour)))
	}}.start(t, f)
	s.send(payment()).says("1h0m0s")
}
