package websuite

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var bodyCases = cases{
	testAConsumedBodyIsRefusedByName,
	testAConsumedBodyCannotHideACard,
	testABodyThatIsPutBackOrIgnoredWorks,
	testAnEmptyChunkedBodyWorks,
	testWithoutLoggerAConsumedBodyIsRefused,
	testWithoutLoggerADoubtfulBodyGetsOneWarning,
	testABodyThatFailsDoesNotUseTheKey,
	testTheLimitOnARequest,
}

func consumeAll(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

// consumers are the ways in which earlier middleware can spoil a body.
var consumers = map[string]func(http.ResponseWriter, *http.Request){
	"all":  consumeAll,
	"half": func(_ http.ResponseWriter, r *http.Request) { _, _ = io.CopyN(io.Discard, r.Body, 11) },
	"under a limit": func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 1000)
		consumeAll(w, r)
	},
	"and close": func(w http.ResponseWriter, r *http.Request) {
		consumeAll(w, r)
		_ = r.Body.Close()
	},
}

func testAConsumedBodyIsRefusedByName(t *testing.T, f *Framework) {
	skipIf(t, f.BuffersRequests, "BuffersRequests")
	for name, consume := range consumers {
		t.Run(name, func(t *testing.T) {
			s := setup{outer: []Middleware{f.Before(consume)}}.start(t, f)
			for _, r := range []*http.Request{payment(), chunked(payment())} {
				s.send(r).isProblem(500, request.CodeBodyConsumed)
				s.wantNoted(map[string]string{"idempotency_error": "an earlier middleware has consumed the request's body"})
			}
			s.ran(0)
		})
	}
}

func testAConsumedBodyCannotHideACard(t *testing.T, f *Framework) {
	skipIf(t, f.BuffersRequests, "BuffersRequests")
	for name, consume := range consumers {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, f, f.Before(consume), f.Rules(acmeEngine(), cardInForm(f)))
			stolen := with(acme, asForm).sending("card=" + stolenCard)
			s.send(stolen.request()).isProblem(500, request.CodeBodyConsumed)
			s.send(chunked(stolen.request())).isProblem(500, request.CodeBodyConsumed)
			s.wantNoted(map[string]string{"rules_error": "an earlier middleware has consumed the request's body"})
		})
	}
}

func testABodyThatIsPutBackOrIgnoredWorks(t *testing.T, f *Framework) {
	skipIf(t, f.BuffersRequests, "BuffersRequests")
	putBack := f.Before(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(bytes.TrimSpace(body)))
	})
	s := setup{outer: []Middleware{putBack}, handler: echoBody}.start(t, f)
	first := s.send(chunked(paymentOf(`{"amount":5}`))).isFresh(200).says(`{"amount":5}`)
	s.send(paymentOf(`{"amount":5}  `)).isReplayOf(first)
	s.send(chunked(paymentOf(`{"amount":50}`))).isProblem(422, request.CodeKeyMismatch)
	s.logs.hasNoWarning()

	s = setup{outer: []Middleware{f.Before(consumeAll)}, options: options{web.WithIgnoredBody()}}.start(t, f)
	first = s.send(payment()).isFresh(201)
	s.send(chunked(payment())).isReplayOf(first)
}

func testAnEmptyChunkedBodyWorks(t *testing.T, f *Framework) {
	s := setup{}.start(t, f)
	first := s.send(chunked(paymentOf(""))).isFresh(201)
	s.send(paymentOf("")).isReplayOf(first)
	s.logs.hasNoWarning()
}

func testWithoutLoggerAConsumedBodyIsRefused(t *testing.T, f *Framework) {
	skipIf(t, f.BuffersRequests, "BuffersRequests")
	s := newService(t, f)
	s.logs.captureDefault()
	s.serve("/pay", respond(201, ""), f.Before(consumeAll), f.Idempotent(idempotent.NewMemoryStore()))
	s.send(chunked(payment())).isProblem(500, request.CodeBodyConsumed)
	s.send(payment()).isProblem(500, request.CodeBodyConsumed)
	s.ran(0)

	s = newService(t, f)
	s.serve("/pay", respond(201, ""), f.Idempotent(idempotent.NewMemoryStore()))
	first := s.send(chunked(paymentOf(""))).isFresh(201)
	s.send(chunked(paymentOf(""))).isReplayOf(first)
}

func testWithoutLoggerADoubtfulBodyGetsOneWarning(t *testing.T, f *Framework) {
	skipIf(t, f.BuffersRequests, "BuffersRequests")
	for _, contentType := range [][]string{{"application/json"}, nil} {
		s := newService(t, f)
		s.logs.captureDefault()
		// Behind another reader, the server's own cannot be asked.
		s.serve("/pay", respond(201, ""), f.Before(consumers["under a limit"]), f.Idempotent(idempotent.NewMemoryStore()))
		for range 2 {
			r := chunked(payment())
			r.Header["Content-Type"] = contentType
			s.send(r)
		}
		s.ran(1)
		s.logs.hasOneWarning("consumed")
		s.send(payment()).isProblem(500, request.CodeBodyConsumed)
	}
}

func testABodyThatFailsDoesNotUseTheKey(t *testing.T, f *Framework) {
	skipIf(t, f.BuffersRequests, "BuffersRequests")
	cut := f.Before(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cut") != "" {
			r.Body = io.NopCloser(io.MultiReader(io.LimitReader(r.Body, 5), iotest.ErrReader(errors.New("reset"))))
		}
	})
	s := setup{outer: []Middleware{cut}}.start(t, f)
	s.send(payment("Cut", "yes")).isProblem(400, request.CodeRequestUnreadable)
	s.send(payment()).isFresh(201)
}

func testTheLimitOnARequest(t *testing.T, f *Framework) {
	setups := map[int]setup{1 << 20: {}, 10: {options: options{web.WithMaxRequestBytes(10)}}}
	if !f.BuffersRequests {
		outerLimit := func(w http.ResponseWriter, r *http.Request) { r.Body = http.MaxBytesReader(w, r.Body, 20) }
		setups[20] = setup{outer: []Middleware{f.Before(outerLimit)}}
	}
	sized := func(n int) *http.Request { return newRequest("POST /pay", strings.Repeat("x", n), keyHeader, "k") }
	for limit, c := range setups {
		s := c.start(t, f)
		s.send(chunked(sized(limit+1))).isProblem(413, request.CodeBodyTooLarge)
		s.send(sized(limit+1)).isProblem(413, request.CodeBodyTooLarge)
		s.send(sized(limit)).isFresh(201)
	}
}
