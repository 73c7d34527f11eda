package websuite

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var replayCases = cases{
	testAReplayHasTheHandlersHeadersAndNoOthers,
	testAResponseTooLargeToStoreDoesNotRunAgain,
	testResponsesWithNoBody,
	testAReplayHasTheSameTrailers,
	testAReplayIsUnzippedForAClientThatNeedsIt,
}

func testAReplayHasTheHandlersHeadersAndNoOthers(t *testing.T, f *Framework) {
	outer := f.Before(func(w http.ResponseWriter, r *http.Request) {
		try := r.Header.Get("Try")
		for _, name := range []string{"Ratelimit-Remaining", "Vary", "Cache-Control", "X-Frame-Options", "Set-Cookie"} {
			w.Header().Set(name, "outer-"+try)
		}
	})
	store := newSpy()
	s := setup{store: store, outer: []Middleware{outer}, handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		h := w.Header()
		h.Set("Content-Type", "application/octet-stream")
		h["Link"] = []string{"<b>", "<a>"}
		h.Add("Vary", "Origin")
		h.Set("Cache-Control", "private")
		h.Del("X-Frame-Options")
		h.Add("Set-Cookie", "private-cookie")
		h.Set("Connection", "x-hop")
		h.Set("X-Hop", "private-hop")
		h.Set("Keep-Alive", "private-hop")
		h.Set("X-Seen", fmt.Sprint(h.Get("Ratelimit-Remaining") != ""))
		defer h.Set("X-Late", "after the write")
		return write(w, 202, "\x00\xff\n\nbinary")
	}}.start(t, f)

	first := s.send(payment("Try", "1")).isFresh(202).has("Set-Cookie", "outer-1", "private-cookie").has("X-Hop", "private-hop")
	if value := string(store.value); strings.Contains(value, "outer-") || strings.Contains(value, "private-") || strings.Contains(value, "Request-Id") {
		t.Errorf("stored too much: %q", value)
	}
	second := s.send(payment("Try", "2")).isReplayOf(first).has("Set-Cookie", "outer-2").has("X-Hop").has("Connection")
	for try, r := range map[string]reply{"1": first, "2": second} {
		r.has("Content-Type", "application/octet-stream").has("Link", "<b>", "<a>").has("Cache-Control", "private").has("X-Seen", "true")
		r.has("Ratelimit-Remaining", "outer-"+try).has("Vary", "outer-"+try, "Origin").has("X-Frame-Options").has("X-Late")
	}
	if first.header.Get("X-Request-Id") == second.header.Get("X-Request-Id") {
		t.Error("the replay has the first request's ID")
	}
}

func testAResponseTooLargeToStoreDoesNotRunAgain(t *testing.T, f *Framework) {
	for _, c := range []struct {
		size, header int
		options      options
		stored       bool
	}{
		{size: 1 << 20, stored: true},
		{size: 1<<20 + 1},
		{size: 17 << 20},
		{size: 11, options: options{web.WithMaxResponseBytes(10)}},
		{size: 3 << 20, options: options{web.WithMaxResponseBytes(3 << 20), web.WithEncryption(key1)}, stored: true},
		{size: 1, header: 65 << 10},
	} {
		body := strings.Repeat("x", c.size)
		s := setup{options: c.options, handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Location", "/exports/7")
			w.Header().Set("X-Large", strings.Repeat("x", c.header))
			_ = write(w, 201, body[:1])
			_, err := io.WriteString(w, body[1:])
			return err
		}}.start(t, f)
		first := s.send(payment()).isFresh(201)
		if first.body != body {
			t.Fatalf("the client got %d of %d bytes", len(first.body), c.size)
		}
		if c.stored {
			s.send(payment()).isReplayOf(first)
		} else {
			s.send(payment()).isProblem(410, request.CodeResponseNotKept).has("Location", "/exports/7").has("Idempotent-Replayed", "true")
		}
		s.ran(1)
	}
}

func testResponsesWithNoBody(t *testing.T, f *Framework) {
	for written, want := range map[int]int{0: 200, 204: 204, 303: 303} {
		s := setup{handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Location", "/7")
			if written != 0 {
				w.WriteHeader(written)
			}
			return nil
		}}.start(t, f)
		first := s.send(payment()).isFresh(want).has("Location", "/7")
		s.send(payment()).isReplayOf(first).has("Location", "/7")
	}
}

// withTrailers sets one trailer that it has declared, and one that it has not.
func withTrailers(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Trailer", "digest")
	err := write(w, 200, "body")
	w.Header().Set("Digest", "1")
	w.Header()[http.TrailerPrefix+"Took"] = []string{"2", "3"}
	return err
}

// hasTrailers requires the trailers of [withTrailers], and that neither came as a header.
func (r reply) hasTrailers() {
	r.t.Helper()
	r.has("Digest").has("Took")
	if got := fmt.Sprint(r.trailer); got != "map[Digest:[1] Took:[2 3]]" {
		r.t.Errorf("the trailers are %s", got)
	}
}

func testAReplayHasTheSameTrailers(t *testing.T, f *Framework) {
	skipIf(t, f.NoTrailers, "NoTrailers")
	for _, opts := range []options{nil, {web.WithEncryption(key1)}} {
		s := setup{handler: withTrailers, options: opts}.start(t, f)
		first := s.send(payment()).isFresh(200)
		first.hasTrailers()
		s.send(payment()).isReplayOf(first).hasTrailers()
	}

	s := setup{handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Count", "header")
		defer w.Header().Set(http.TrailerPrefix+"Count", "trailer")
		return write(w, 200, "body")
	}}.start(t, f)
	for range 2 {
		if got := s.send(payment()).has("Count", "header"); fmt.Sprint(got.trailer) != "map[Count:[trailer]]" {
			t.Errorf("with none declared, the trailers are %v (replayed: %v)", got.trailer, got.replayed())
		}
	}
}

func testAReplayIsUnzippedForAClientThatNeedsIt(t *testing.T, f *Framework) {
	var zipped strings.Builder
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, "plain")
	_ = zipper.Close()
	compressing := func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Accepted", r.Header.Get("Accept-Encoding"))
		if r.Header.Get("Accept-Encoding") != "gzip" {
			return write(w, 201, "plain")
		}
		w.Header().Set("Content-Encoding", "gzip")
		return write(w, 201, zipped.String())
	}
	s := setup{handler: compressing}.start(t, f)
	first := s.send(payment("Accept-Encoding", "br, gzip;q=0.5")).isFresh(201).has("Accepted", "gzip")
	s.send(payment("Accept-Encoding", "GZIP")).isReplayOf(first).has("Content-Encoding", "gzip")
	for _, accepted := range []string{"", "br", "gzip;q=0"} {
		s.send(payment("Accept-Encoding", accepted)).isReplayOf(reply{status: 201, body: "plain"}).has("Content-Encoding")
	}
	s.send(payment("Accept-Encoding", "br", "Account", "ann")).isFresh(201).has("Accepted", "identity")
}
