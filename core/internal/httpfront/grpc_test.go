package httpfront_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
)

// A gRPC-Web response is a frame with the message, and then a frame with the call's status.
const (
	messageFrame     = "\x00\x00\x00\x00\x02\x08\x07"
	okFrame          = "\x80\x00\x00\x00\x10grpc-status: 0\r\n"
	unavailableFrame = "\x80\x00\x00\x00\x11grpc-status: 14\r\n"
)

func TestAnRPCIsJudgedByItsOwnStatusAndNotBy200(t *testing.T) {
	limiter, err := ratelimit.New("api", ratelimit.Window(1, time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	logger := web.NewAccessLog(slog.New(slog.NewTextHandler(&log, nil)))
	limit := web.NewRateGate(limiter, web.WithRefundOnFailure())
	guard := web.NewIdempotency(idempotent.NewMemoryStore())

	runs := 0
	call := func(key, answer string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/shop.Payments/Pay", strings.NewReader(messageFrame))
		r.Header = http.Header{"Content-Type": {"application/grpc-web"}, "Idempotency-Key": {key}}
		e := logger.Begin(w, r)
		defer e.End(web.Outcome{})
		limit.Serve(e.Writer(), e.Request, nil, func(w http.ResponseWriter, r *http.Request) web.Failure {
			guard.Serve(w, r, func(w http.ResponseWriter, _ *http.Request) web.Failure {
				runs++
				w.Header().Set("Content-Type", "application/grpc-web")
				_, err := w.Write([]byte(answer))
				return web.Failure{Err: err}
			})
			return web.Failure{}
		})
		return w
	}

	if w := call("a", unavailableFrame); w.Body.String() != unavailableFrame || !strings.Contains(log.String(), "rpc_code=unavailable") {
		t.Errorf("the failure was sent as %q, and logged as %s", w.Body, &log)
	}
	// The failure has freed the key, and was refunded.
	if w := call("a", messageFrame+okFrame); w.Body.String() != messageFrame+okFrame {
		t.Errorf("the second attempt got %q", w.Body)
	}
	if w := call("a", unavailableFrame); w.Body.String() != messageFrame+okFrame {
		t.Errorf("past the limit, the retry got %q", w.Body)
	}
	const resourceExhausted = "8"
	if w := call("b", messageFrame+okFrame); w.Header().Get("Grpc-Status") != resourceExhausted {
		t.Errorf("past the limit, a new key got %v %q", w.Header(), w.Body)
	}
	if runs != 2 {
		t.Errorf("the handler ran %d times", runs)
	}
}
