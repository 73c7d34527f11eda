// Package retryhttp is the client's side of the Idempotent middleware: an
// [http.RoundTripper] that gives each request a key, and retries with that key.
//
// Use it only for servers that honour Idempotency-Key. Any other may carry a
// retried request out twice.
//
// # Why a retry needs a key
//
// When a reply is lost, a client cannot tell whether its request took effect. To give up may lose
// a payment, and to send a new request may make it twice. The transport sends the same request
// with the same idempotency key, so the server either runs it for the first time or replays the
// response that it stored.
//
// One call of the client is one operation, and gets one key. If your program can repeat the call
// itself, as after a restart, set the Idempotency-Key header from something that it has stored,
// such as an order's number.
//
// # When it retries
//
// The transport retries what a later attempt could mend: a lost reply, an overloaded server, or a
// key whose first request is still in flight. It tells those from final answers by the code in
// Belay's refusals, and otherwise by the status. [NewTransport] has the exact rules.
//
// The pauses between attempts grow, and are never shorter than a Retry-After header asks. The
// request's context bounds all the attempts together, and [WithAttemptTimeout] bounds each.
package retryhttp

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/belay/belay/core/internal/backoff"
)

const keyHeader = "Idempotency-Key"

// maxBuffered is the largest body that is held in memory, in either direction.
const maxBuffered = 1 << 20

// NewTransport returns a transport that sends through next, or through
// [http.DefaultTransport] if that is nil. It is safe for concurrent use.
//
// It gives each POST and PATCH a random key, unless it has one. Set the key yourself
// if a retry may come from another call or another process. Other requests with no
// key pass through untouched.
//
// It retries when no whole response came, unless no retry could help, as with a misspelt
// URL or an untrusted certificate. It obeys the code of a refusal by Belay's middleware: it
// retries a key that is in flight, and never one that is held. Other responses are retried
// if their status is 429, 502, 503 or 504, or 409 with Retry-After. So is a 409 with no
// problem code after a lost reply, because it may be about the earlier attempt. A replay
// is never retried.
//
// It returns the last response or error when the attempts run out, or when the next would
// start after the request's deadline. A body over 1 MiB is sent only once, unless the
// request has GetBody.
func NewTransport(next http.RoundTripper, opts ...Option) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	t := &transport{next: next, attempts: 5, base: 100 * time.Millisecond, max: 10 * time.Second}
	for _, opt := range opts {
		opt(t)
	}
	return t
}

type transport struct {
	next               http.RoundTripper
	attempts           int
	base, max, timeout time.Duration
}

// CloseIdleConnections serves [http.Client.CloseIdleConnections].
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.next}).CloseIdleConnections()
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	keyed := r.Header.Get(keyHeader) != "" || r.Header.Get("X-"+keyHeader) != ""
	if !keyed && r.Method != http.MethodPost && r.Method != http.MethodPatch {
		return t.next.RoundTrip(r)
	}
	ctx := r.Context()
	r = r.Clone(ctx)
	if !keyed {
		if r.Header == nil {
			r.Header = make(http.Header)
		}
		r.Header.Set(keyHeader, newKey())
	}
	repeatable, err := makeRepeatable(r)
	if err != nil {
		return nil, err
	}

	pauses := backoff.Policy{Base: t.base, Max: t.max, Jitter: 0.5}
	lostReply := false
	for attempt := 1; ; attempt++ {
		response, start, err := t.try(r)
		retry := isRetryableError(r, err) || err == nil && isRetryableResponse(response, start, lostReply)
		if attempt == t.attempts || !repeatable || ctx.Err() != nil || !retry {
			return response, err
		}
		lostReply = lostReply || mayHaveArrived(response, err)
		pause := max(pauses.Delay(attempt), retryAfter(response))
		deadline, hasDeadline := ctx.Deadline()
		endsTooLate := hasDeadline && time.Until(deadline) <= pause
		if pause > t.max || endsTooLate {
			return response, err
		}
		if response != nil {
			_ = response.Body.Close() // Nothing in it is wanted.
		}
		if !backoff.Sleep(ctx, pause) {
			return nil, context.Cause(ctx)
		}
		if r.GetBody != nil {
			r = r.WithContext(ctx) // A copy, since next may still be reading the last one.
			r.Body, err = r.GetBody()
			if err != nil {
				return nil, fmt.Errorf("retryhttp: getting the body again: %w", err)
			}
		}
	}
}

// newKey returns a random UUID, the form that the IETF draft recommends.
func newKey() string {
	var b [16]byte
	rand.Read(b[:])
	b[6] = b[6]&0x0f | 0x40 // version 4
	b[8] = b[8]&0x3f | 0x80 // the variant of RFC 9562
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// makeRepeatable gives r a GetBody if it needs one, or returns false if the body is too large.
func makeRepeatable(r *http.Request) (bool, error) {
	if r.Body == nil || r.Body == http.NoBody || r.GetBody != nil {
		return true, nil
	}
	start, err := io.ReadAll(io.LimitReader(r.Body, maxBuffered+1))
	if len(start) > maxBuffered && err == nil {
		r.Body = body{io.MultiReader(bytes.NewReader(start), r.Body), r.Body.Close}
		return false, nil
	}
	err = errors.Join(err, r.Body.Close())
	if err != nil {
		return false, fmt.Errorf("retryhttp: reading the body: %w", err)
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(start)), nil }
	r.Body, err = r.GetBody()
	return true, err
}

type body struct {
	io.Reader
	close func() error
}

func (b body) Close() error { return b.close() }

// errAttemptTimeout is a [context.DeadlineExceeded].
var errAttemptTimeout = fmt.Errorf("retryhttp: the attempt took too long: %w", context.DeadlineExceeded)

// try makes one attempt. It reads ahead in the response, so that one that is cut
// short counts as none, and also returns what it read.
func (t *transport) try(r *http.Request) (_ *http.Response, start []byte, _ error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	if t.timeout > 0 {
		defer time.AfterFunc(t.timeout, func() { cancel(errAttemptTimeout) }).Stop()
	}
	response, err := t.next.RoundTrip(r.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, nil, err
	}
	stream := response.Body
	end := func() error {
		defer cancel(nil)
		return stream.Close()
	}
	if isDocument(response) {
		start, err = io.ReadAll(io.LimitReader(stream, maxBuffered))
		if err != nil {
			_ = end() // The read's error says more.
			return nil, nil, fmt.Errorf("retryhttp: reading the response: %w", err)
		}
	}
	response.Body = body{io.MultiReader(bytes.NewReader(start), stream), end}
	return response, start, nil
}

// isDocument reports whether a response is of no use before its end, unlike a stream
// of events. The length is unknown for one that was compressed or sent in chunks.
func isDocument(response *http.Response) bool {
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.ContentLength > 0 || media == "application/json" || media == "application/problem+json"
}

// retryAfter returns the wait that the server asks for, in seconds or as a date.
func retryAfter(response *http.Response) time.Duration {
	if response == nil {
		return 0
	}
	value := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}
