package webtests

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	gingzip "github.com/gin-contrib/gzip"
	"github.com/klauspost/compress/gzhttp"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/frameworks"
)

// compression is each framework's usual compressor. Given a short body, the ones for
// net/http and gin change their minds after the handler has written it.
func compression() frameworks.Middleware {
	return frameworks.Middleware{
		HTTP: func(next http.Handler) http.Handler { return gzhttp.GzipHandler(next) },
		Gin:  gingzip.Gzip(gzip.DefaultCompression, gingzip.WithMinLength(1024)),
		Echo: echomiddleware.Gzip(),
	}
}

// decoded returns the body as a client would read it, and its encoding.
func decoded(t *testing.T, w *httptest.ResponseRecorder) (body, encoding string) {
	t.Helper()
	response := w.Result()
	defer response.Body.Close()
	encoding = response.Header.Get("Content-Encoding")
	if encoding == "" {
		return w.Body.String(), ""
	}
	unzipped, err := gzip.NewReader(w.Body)
	if err != nil {
		t.Fatalf("the body, in %s, is not gzip: %v", encoding, err)
	}
	plain, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	return string(plain), encoding
}

func TestCompressionOnEitherSide(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for _, body := range []string{"short", strings.Repeat("long ", 1000)} {
			for _, outside := range []bool{true, false} {
				t.Run(fmt.Sprintf("%d bytes, outside: %v", len(body), outside), func(t *testing.T) { testCompression(t, f, body, outside) })
			}
		}
	})
}

// testCompression retries each first request with every other Accept-Encoding.
func testCompression(t *testing.T, f frameworks.Framework, body string, outside bool) {
	accepts := []string{"gzip", "br, gzip;q=0.5", "br", "identity", ""}
	chain := []frameworks.Middleware{compression(), frameworks.Idempotent(idempotent.NewMemoryStore())}
	if !outside {
		slices.Reverse(chain)
		accepts = append(accepts, "zstd, gzip") // Outside, this could give zstd, which the test cannot read.
	}
	s := start(t, f, func(_ context.Context, w http.ResponseWriter, _ *http.Request) error { return write(w, 201, body) }, chain...)

	for key, first := range accepts {
		for try, accept := range append([]string{first}, accepts...) {
			w := s.send(payment(fmt.Sprint(key), "Accept-Encoding", accept))
			got, encoding := decoded(t, w)
			mayCompress := strings.Contains(accept, "gzip")
			mustCompress := mayCompress && len(body) > 1024 && (try == 0 || outside)
			rightEncoding := encoding == "gzip" && mayCompress || encoding == "" && !mustCompress
			replayed := w.Header().Get("Idempotent-Replayed") == "true"
			if w.Code != 201 || got != body || !rightEncoding || replayed != (try > 0) {
				t.Fatalf("first %q, then %q: got %d in %q: %.40q", first, accept, w.Code, encoding, got)
			}
		}
	}
}
