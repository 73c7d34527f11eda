package rpcwire

import (
	"encoding/base64"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/request"
)

// The suite in internal/rpctests reads these refusals with the real clients.

var errInFlight = &request.Refusal{Status: 409, Code: request.CodeKeyInFlight, Detail: "It is 50% done.", RetryAfter: 1500 * time.Millisecond}

func TestARefusalEndsTheCallInItsOwnProtocol(t *testing.T) {
	const aborted = 10
	for _, contentType := range []string{"application/grpc", "application/grpc-web+json", "application/grpc-web-text", "application/connect+proto"} {
		r := post("Content-Type", contentType)
		client := httptest.NewRecorder()
		w := &Writer{ResponseWriter: client}
		Refuse(w, r, Of(r), errInFlight, "id-1")
		if got := w.Ending(); got != rpc(aborted) || client.Header().Get("Content-Type") != contentType {
			t.Errorf("%s: got %+v, with %v", contentType, got, client.Header())
		}
	}
}

func TestAGRPCRefusalHasItsDetails(t *testing.T) {
	w := httptest.NewRecorder()
	Refuse(w, post("Content-Type", "application/grpc"), GRPC, errInFlight, "id-1")
	details, err := base64.RawStdEncoding.DecodeString(w.Header().Get("Grpc-Status-Details-Bin"))
	const retryDelay = "\x08\x01\x10\x80\xca\xb5\xee\x01" // one second, and 500,000,000 ns
	for _, want := range []string{"google.rpc.ErrorInfo", "KEY_IN_FLIGHT", "id-1", "google.rpc.RetryInfo", retryDelay} {
		if err != nil || !strings.Contains(string(details), want) {
			t.Errorf("%q lacks %q: %v", details, want, err)
		}
	}
	if got := w.Header().Get("Grpc-Message"); got != "It%20is%2050%25%20done." {
		t.Errorf("the message is %q", got)
	}
}

func TestAUnaryConnectRefusalIsJSON(t *testing.T) {
	w := httptest.NewRecorder()
	Refuse(w, post(), ConnectUnary, &request.Refusal{Status: 500, Code: request.CodeInternal}, "")
	const want = `{"code":"internal","message":"internal_error","details":[{"type":"google.rpc.ErrorInfo","value":"`
	if w.Code != 500 || w.Header().Get("Content-Type") != "application/json" || !strings.HasPrefix(w.Body.String(), want) {
		t.Errorf("got %d %v %s", w.Code, w.Header(), w.Body)
	}
}
