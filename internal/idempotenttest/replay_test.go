package idempotenttest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

func TestAReplayHasTheHandlersHeadersAndNoOthers(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		outer := before(func(w http.ResponseWriter, r *http.Request) {
			try := r.Header.Get("Try")
			for _, name := range []string{"Ratelimit-Remaining", "Vary", "Cache-Control", "X-Frame-Options", "Set-Cookie"} {
				w.Header().Set(name, "outer-"+try)
			}
		})
		store := newSpy()
		s := setup{store: store, outer: []frameworks.Middleware{outer}, handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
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
	})
}

func TestResponsesWithNoBody(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for want, statuses := range map[int][]int{200: nil, 204: {204}, 303: {103, 303}} {
			s := setup{handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
				w.Header().Set("Location", "/7")
				for _, status := range statuses {
					if status >= 200 || f.Name != "echo" { // Echo takes any status for the final one.
						w.WriteHeader(status)
					}
				}
				return nil
			}}.start(t, f)
			first := s.send(payment()).isFresh(want).has("Location", "/7")
			s.send(payment()).isReplayOf(first).has("Location", "/7")
		}
	})
}

func TestTheFirstResponseHasItsTrailers(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		url, _ := setup{handler: func(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Trailer", "digest")
			defer w.Header().Set("Digest", "1")
			defer w.Header().Set(http.TrailerPrefix+"Took", "2")
			return write(w, 200, "body")
		}}.start(t, f).listen()
		response, err := post(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if _, err := io.ReadAll(response.Body); err != nil || response.Trailer.Get("Digest") != "1" || response.Trailer.Get("Took") != "2" {
			t.Errorf("trailers %v, error %v", response.Trailer, err)
		}
	})
}

func TestCompressionOnEitherSide(t *testing.T) {
	accepts := []string{"gzip", "br, gzip;q=0.5", "zstd, gzip", "br", "identity", ""}
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for _, body := range []string{"short", strings.Repeat("long ", 1000)} {
			for side, c := range map[string]setup{"outside": {outer: []frameworks.Middleware{compression()}}, "inside": {inner: []frameworks.Middleware{compression()}}} {
				t.Run(fmt.Sprint(side, len(body)), func(t *testing.T) {
					c.handler = func(_ context.Context, w http.ResponseWriter, _ *http.Request) error { return write(w, 201, body) }
					for _, firstAccepts := range accepts {
						s := c.start(t, f)
						for i, accept := range append([]string{firstAccepts}, accepts...) {
							if side == "outside" {
								accept = strings.TrimPrefix(accept, "zstd, ") // The test reads only gzip.
							}
							got := s.send(payment("Accept-Encoding", accept))
							if !strings.Contains(accept, "gzip") {
								got.has("Content-Encoding")
							} else if len(body) > 1024 && (i == 0 || side == "outside") {
								got.has("Content-Encoding", "gzip")
							}
							if got = got.plain(); got.status != 201 || got.body != body || got.replayed() != (i > 0) {
								t.Fatalf("first %q, then %q: got %d %.40q", firstAccepts, accept, got.status, got.body)
							}
						}
					}
				})
			}
		}
	})
}

func TestAResponseTooLargeToStoreDoesNotRunAgain(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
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
			{size: 1, header: 5 << 20},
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
				s.send(payment()).isProblem(410).has("Location", "/exports/7").has("Idempotent-Replayed", "true")
			}
			s.ran(1)
		}
	})
}

func TestProblemRenderer(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := setup{options: options{web.WithProblemRenderer(func(w http.ResponseWriter, _ *http.Request, p web.Problem) {
			_ = write(w, p.Status, "ours: "+p.Title)
		})}}.start(t, f)
		if got := s.send(request("POST /pay", "")).isFresh(400); got.body != "ours: Bad Request" {
			t.Errorf("got %q", got.body)
		}
	})
}
