package rpcwire

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/belay/belay/core/request"
)

func frame(flags byte, payload string) []byte { return appendFrame(nil, flags, []byte(payload)) }

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func inBase64(frame []byte) []byte { return base64.StdEncoding.AppendEncode(nil, frame) }

// message holds the flags of a last frame, which must not be taken for one.
var message = frame(0, "\x80\x02 reply")

func rpc(code request.RPCCode) Ending { return Ending{IsRPC: true, Code: code} }

var unreadable = Ending{IsRPC: true, Code: codeInternal, Unreadable: true}

var responses = []struct {
	name        string
	contentType string
	body, end   []byte
	after       http.Header // set after the body
	want        Ending
}{
	{"plain HTTP", "application/json", []byte("\x80{}"), nil, http.Header{"Grpc-Status": {"14"}}, Ending{}},
	{"gRPC, OK", "application/grpc", message, nil, http.Header{"Trailer:Grpc-Status": {"0"}}, rpc(0)},
	{"gRPC, a declared trailer", "application/grpc+proto", message, nil, http.Header{"Grpc-Status": {"14"}}, rpc(14)},
	{"gRPC, lower case", "Application/GRPC", message, nil, http.Header{"Trailer:grpc-status": {"5"}}, rpc(5)},
	{"gRPC, no body", "application/grpc", nil, nil, http.Header{"Trailer:Grpc-Status": {"7"}}, rpc(7)},
	{"gRPC, two statuses", "application/grpc", message, nil, http.Header{"Grpc-Status": {"3", "0"}}, rpc(3)},
	{"gRPC, no number", "application/grpc", message, nil, http.Header{"Grpc-Status": {"fine"}}, rpc(codeUnknown)},
	{"gRPC, no status", "application/grpc", message, nil, nil, unreadable},
	{"gRPC-Web, OK", "application/grpc-web+proto", message, frame(0x80, "a: b\r\ngrpc-status: 0\r\n"), nil, rpc(0)},
	{"gRPC-Web, failed", "application/grpc-web", message, frame(0x80, "grpc-status:14\r\n"), nil, rpc(14)},
	{"gRPC-Web, gzip", "application/grpc-web", nil, frame(0x81, zipped("grpc-status: 9\r\n")), nil, rpc(9)},
	{"gRPC-Web, headers only", "application/grpc-web", nil, nil, http.Header{"Grpc-Status": {"14"}}, rpc(14)},
	{"gRPC-Web, zstd", "application/grpc-web", message, frame(0x81, "\x28\xb5\x2f\xfd"), nil, unreadable},
	{"gRPC-Web, cut short", "application/grpc-web", message, frame(0x80, "grpc-status: 0\r\n")[:9], nil, unreadable},
	{"Connect, OK", "application/connect+json", message, frame(2, `{"metadata":{}}`), nil, rpc(0)},
	{"Connect, failed", "application/connect+proto", message, frame(2, `{"error":{"code":"not_found"}}`), nil, rpc(5)},
	{"Connect, a new code", "application/connect+proto", nil, frame(2, `{"error":{"code":"ok"}}`), nil, rpc(codeUnknown)},
	{"Connect, no JSON", "application/connect+proto", message, frame(2, `{`), nil, unreadable},
	{"Connect, no end", "application/connect+proto", message, nil, nil, unreadable},
}

func newWriter(contentType string, holdEnd bool) (*Writer, *httptest.ResponseRecorder) {
	client := httptest.NewRecorder()
	client.Header().Set("Content-Type", contentType)
	return &Writer{ResponseWriter: client, HoldEnd: holdEnd}, client
}

func writeInPieces(t *testing.T, w *Writer, body []byte, size int) {
	t.Helper()
	for piece := range slices.Chunk(body, size) {
		if n, err := w.Write(piece); n != len(piece) || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(piece), err)
		}
	}
}

func TestTheEndingIsFoundHoweverTheBodyIsCut(t *testing.T) {
	for _, c := range responses {
		for _, size := range []int{1, 3, 1000} {
			w, client := newWriter(c.contentType, true)
			writeInPieces(t, w, slices.Concat(c.body, c.end), size)
			maps.Copy(w.Header(), c.after)
			if got := w.Ending(); got != c.want {
				t.Errorf("%s, in pieces of %d: got %+v, want %+v", c.name, size, got, c.want)
			}
			if !bytes.Equal(client.Body.Bytes(), c.body) || !bytes.Equal(w.Held(), c.end) {
				t.Errorf("%s, in pieces of %d: sent %q and held %q", c.name, size, client.Body, w.Held())
			}
		}
	}
}

func TestTheTextFormOfGRPCWebIsDecoded(t *testing.T) {
	body := slices.Concat(inBase64(message), inBase64(frame(0x80, "grpc-status: 14\r\n")))
	for _, size := range []int{1, 5, 1000} {
		w, client := newWriter("application/grpc-web-text+proto", true)
		writeInPieces(t, w, body, size)
		if got := w.Ending(); got != rpc(14) || len(w.Held()) == 0 || client.Body.String()+string(w.Held()) != string(body) {
			t.Errorf("in pieces of %d: got %+v, sent %q and held %q", size, got, client.Body, w.Held())
		}
	}
}

func TestAnHTTPErrorIsNoRPCResponse(t *testing.T) {
	w, _ := newWriter("application/grpc", true)
	w.WriteHeader(http.StatusUnsupportedMediaType)
	if got := w.Ending(); got.IsRPC {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyAStreamIsFlushedWhileItsEndIsHeld(t *testing.T) {
	for _, c := range []struct {
		contentType string
		holdEnd     bool
		messages    int
		want        bool
	}{
		{"application/grpc", true, 1, false},
		{"application/grpc", true, 2, true},
		{"application/grpc", false, 1, true},
		{"application/connect+proto", true, 0, false},
		{"application/connect+proto", true, 1, true},
		{"text/event-stream", true, 0, true},
	} {
		w, client := newWriter(c.contentType, c.holdEnd)
		writeInPieces(t, w, bytes.Repeat(message, c.messages), 100)
		w.Flush()
		if client.Flushed != c.want {
			t.Errorf("%+v: flushed is %t", c, client.Flushed)
		}
	}
}

// Whatever a handler writes, no byte is lost, and the ending does not depend on the writes.
func FuzzWriter(f *testing.F) {
	for _, c := range responses {
		f.Add(c.contentType, slices.Concat(c.body, c.end), uint8(2))
	}
	f.Fuzz(func(t *testing.T, contentType string, body []byte, size uint8) {
		whole, _ := newWriter(contentType, false)
		writeInPieces(t, whole, body, len(body)+1)
		cut, client := newWriter(contentType, true)
		writeInPieces(t, cut, body, int(size)+1)
		if whole.Ending() != cut.Ending() || client.Body.String()+string(cut.Held()) != string(body) {
			t.Errorf("whole: %+v; in pieces: %+v, with %q sent and %q held", whole.Ending(), cut.Ending(), client.Body, cut.Held())
		}
	})
}
