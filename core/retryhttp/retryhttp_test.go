package retryhttp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/retryhttp"
)

// step is what a scripted server does with one attempt.
type step func(*http.Request) (*http.Response, error)

func status(code int, header ...string) step {
	return func(*http.Request) (*http.Response, error) {
		response := &http.Response{StatusCode: code, Header: make(http.Header), Body: http.NoBody}
		for pair := range slices.Chunk(header, 2) {
			response.Header.Set(pair[0], pair[1])
		}
		return response, nil
	}
}

func failure(err error) step { return func(*http.Request) (*http.Response, error) { return nil, err } }

func hang(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

// script takes its steps in order, and then repeats the last.
type script struct {
	steps        []step
	keys, bodies []string
	times        []time.Time
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
		r.Body.Close()
	}
	s.keys, s.bodies, s.times = append(s.keys, r.Header.Get("Idempotency-Key")), append(s.bodies, string(body)), append(s.times, time.Now())
	return s.steps[min(len(s.keys), len(s.steps))-1](r)
}

func request(ctx context.Context, method string, body io.Reader) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, method, "http://pay.test/charges", body)
	return r
}

// send returns the final status, or zero and the error.
func (s *script) send(r *http.Request, opts ...retryhttp.Option) (int, error) {
	response, err := retryhttp.NewTransport(s, opts...).RoundTrip(r)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestWhatIsRetried(t *testing.T) {
	for name, c := range map[string]struct {
		first    step
		attempts int
	}{
		"a lost connection":        {failure(io.ErrUnexpectedEOF), 2},
		"429":                      {status(429), 2},
		"502":                      {status(502), 2},
		"503":                      {status(503), 2},
		"504":                      {status(504), 2},
		"a key in flight":          {status(409, "Retry-After", "1"), 2},
		"the application's 409":    {status(409), 1},
		"422":                      {status(422), 1},
		"500":                      {status(500), 1},
		"a replayed 503":           {status(503, "Idempotent-Replayed", "true"), 1},
		"a wait above the limit":   {status(503, "Retry-After", "11"), 1},
		"a wait beyond all ranges": {status(503, "Retry-After", "99999999999999999999999"), 1},
		"a wait that is no number": {status(503, "Retry-After", "soon"), 2},
		"an untrusted certificate": {failure(&tls.CertificateVerificationError{Err: io.EOF}), 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &script{steps: []step{c.first, status(201)}}
			code, _ := s.send(request(t.Context(), http.MethodPost, nil))
			if len(s.keys) != c.attempts || (code == 201) != (c.attempts == 2) {
				t.Errorf("%s: %d attempts ended in %d, want %d attempts", name, len(s.keys), code, c.attempts)
			}
		})
	}
}

func TestEveryAttemptHasTheSameKeyAndBody(t *testing.T) {
	uuid := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	synctest.Test(t, func(t *testing.T) {
		used := make(map[string]bool)
		for _, body := range []io.Reader{strings.NewReader("pay"), iotest.OneByteReader(strings.NewReader("pay"))} {
			s, r := &script{steps: []step{status(503)}}, request(t.Context(), http.MethodPatch, body)
			if code, err := s.send(r); code != 503 {
				t.Fatalf("want the last response, got %d, %v", code, err)
			}
			key := s.keys[0]
			if !uuid.MatchString(key) || used[key] || !slices.Equal(s.keys, slices.Repeat([]string{key}, 5)) {
				t.Errorf("want a new UUID five times, got %q", s.keys)
			}
			used[key] = true
			if !slices.Equal(s.bodies, slices.Repeat([]string{"pay"}, 5)) {
				t.Errorf("the bodies were %q", s.bodies)
			}
			if len(r.Header) > 0 {
				t.Errorf("the caller's request was changed: %v", r.Header)
			}
		}
	})
}

func TestOtherMethodsAreRetriedOnlyWithAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for key, want := range map[string][]string{"": {""}, "mine": {"mine", "mine"}} {
			s, r := &script{steps: []step{status(503), status(204)}}, request(t.Context(), http.MethodDelete, nil)
			r.Header.Set("Idempotency-Key", key)
			if _, err := s.send(r); err != nil || !slices.Equal(s.keys, want) {
				t.Errorf("sent %q, want %q: %v", s.keys, want, err)
			}
		}
	})
}

func TestALargeStreamIsSentWholeAndOnce(t *testing.T) {
	large := strings.Repeat("x", 1<<20+100)
	s := &script{steps: []step{status(503)}}
	if code, _ := s.send(request(t.Context(), http.MethodPost, io.MultiReader(strings.NewReader(large)))); code != 503 || !slices.Equal(s.bodies, []string{large}) {
		t.Errorf("status %d after %d attempts, the first of %d bytes", code, len(s.bodies), len(s.bodies[0]))
	}
}

func TestAnUnreadableBodyIsNotSent(t *testing.T) {
	s := &script{steps: []step{status(201)}}
	if _, err := s.send(request(t.Context(), http.MethodPost, iotest.ErrReader(io.ErrClosedPipe))); !errors.Is(err, io.ErrClosedPipe) || len(s.keys) > 0 {
		t.Errorf("%d attempts, error %v", len(s.keys), err)
	}
}

func TestPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := time.Now().Add(20 * time.Second).UTC().Format(http.TimeFormat)
		s := &script{steps: []step{status(429, "Retry-After", date), status(429, "Retry-After", "7"), status(503)}}
		if _, err := s.send(request(t.Context(), http.MethodPost, nil), retryhttp.WithAttempts(8), retryhttp.WithBackoff(time.Second, 20*time.Second)); err != nil {
			t.Fatal(err)
		}
		for i, want := range [][2]float64{{20, 20}, {7, 7}, {2, 4}, {4, 8}, {8, 16}, {10, 20}, {10, 20}} {
			if got := s.times[i+1].Sub(s.times[i]).Seconds(); got < want[0] || got > want[1] {
				t.Errorf("pause %d took %v s, want within %v", i+1, got, want)
			}
		}
	})
}

func TestTheContextEndsTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: []step{status(503, "Retry-After", "5")}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if code, err := s.send(request(ctx, http.MethodPost, nil)); code != 503 {
			t.Errorf("with no time for a retry, want the response; got %d, %v", code, err)
		}

		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, err := s.send(request(ctx, http.MethodPost, nil)); !errors.Is(err, context.Canceled) || len(s.keys) != 2 {
			t.Errorf("cancelled in a pause: %v after %d attempts in all", err, len(s.keys))
		}
	})
}

func TestAttemptTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{steps: []step{hang, status(201)}}
		if code, err := s.send(request(t.Context(), http.MethodPost, nil), retryhttp.WithAttemptTimeout(time.Second)); code != 201 {
			t.Errorf("got %d, %v", code, err)
		}
		s = &script{steps: []step{hang}}
		if _, err := s.send(request(t.Context(), http.MethodPost, nil), retryhttp.WithAttemptTimeout(time.Second)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAResponseCutShortIsRetried(t *testing.T) {
	for _, announced := range []bool{true, false} {
		var attempts atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			if announced {
				w.Header().Set("Content-Length", "8")
			}
			fmt.Fprint(w, `{"id"`)
			w.(http.Flusher).Flush()
			if attempts.Add(1) == 1 {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, `:7}`)
		}))
		defer server.Close()
		client := http.Client{Transport: retryhttp.NewTransport(server.Client().Transport, retryhttp.WithBackoff(time.Millisecond, time.Second))}
		response, err := client.Post(server.URL, "", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != `{"id":7}` || attempts.Load() != 2 {
			t.Errorf("length announced: %v; got %q, %v after %d attempts", announced, body, err, attempts.Load())
		}
	}
}

func TestAStreamIsReadAsItComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events, w := io.Pipe()
		var attempt context.Context
		s := &script{steps: []step{func(r *http.Request) (*http.Response, error) {
			attempt = r.Context()
			return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: events}, nil
		}}}
		response, err := retryhttp.NewTransport(s, retryhttp.WithAttemptTimeout(time.Second)).RoundTrip(request(t.Context(), http.MethodPost, nil))
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if attempt.Err() != nil {
			t.Error("the attempt's time limit cut the stream")
		}
		response.Body.Close()
		if _, err := w.Write([]byte("late")); err == nil || attempt.Err() == nil {
			t.Error("closing the body did not end the attempt")
		}
	})
}

func TestBadOptionsPanic(t *testing.T) {
	for i, opt := range []retryhttp.Option{retryhttp.WithAttempts(0), retryhttp.WithBackoff(0, 1), retryhttp.WithBackoff(2, 1), retryhttp.WithAttemptTimeout(0)} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("option %d was accepted", i)
				}
			}()
			retryhttp.NewTransport(nil, opt)
		}()
	}
}
