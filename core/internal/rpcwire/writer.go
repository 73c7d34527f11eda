package rpcwire

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/belay/belay/core/request"
)

// The codes that this package gives to a status that it cannot make out.
const (
	codeUnknown  request.RPCCode = 2
	codeInternal request.RPCCode = 13
	lastCode     request.RPCCode = 16
)

// Writer passes a response on, and learns from it how the call ended.
//
// It goes by the response's own Content-Type, and not the request's. A client can send any
// type to a handler that is not an RPC handler, and that handler's success must still count.
type Writer struct {
	http.ResponseWriter
	// HoldEnd keeps back what would tell the client that the call has succeeded: the last
	// frame, which [Writer.Held] then returns, and any flush of a response that may be unary.
	HoldEnd bool

	began    bool
	protocol Protocol // None unless the response has frames
	frames   frames
	text     base64Decoder
	held     []byte
}

// begin notes the protocol, now that the response's headers are final.
func (w *Writer) begin(status int) {
	if w.began || status < http.StatusOK {
		return
	}
	w.began = true
	if status == http.StatusOK {
		w.protocol = framedProtocol(w.Header())
	}
	switch w.protocol {
	case ConnectStream:
		w.frames.lastFlag = connectLastFlag
	case GRPCWeb, GRPCWebText:
		w.frames.lastFlag = webTrailersFlag
	}
}

// WriteHeader implements [http.ResponseWriter].
func (w *Writer) WriteHeader(status int) {
	w.begin(status)
	w.ResponseWriter.WriteHeader(status)
}

// Write implements [http.ResponseWriter].
func (w *Writer) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	passed := len(p)
	switch w.protocol {
	case None:
	case GRPCWebText:
		w.frames.add(w.text.decode(p))
		if w.frames.last != nil {
			passed = 0 // A frame can begin inside a group of base64, so the whole write waits.
		}
	default:
		passed = w.frames.add(p)
	}
	if !w.HoldEnd || passed == len(p) {
		return w.ResponseWriter.Write(p)
	}
	w.held = append(w.held, p[passed:]...)
	if n, err := w.ResponseWriter.Write(p[:passed]); err != nil {
		return n, err
	}
	return len(p), nil
}

// Flush implements [http.Flusher]. A gRPC server flushes a unary call's one message too, and
// only a second message shows that the response is a stream.
func (w *Writer) Flush() {
	w.begin(http.StatusOK)
	isStream := w.frames.messages > 1 || w.protocol == ConnectStream && w.frames.messages > 0
	if w.HoldEnd && w.protocol != None && !isStream {
		w.ResponseWriter.WriteHeader(http.StatusOK)
		return
	}
	_ = http.NewResponseController(w.ResponseWriter).Flush() // The next write fails too.
}

// Unwrap lets the handler set deadlines through [http.ResponseController].
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Held returns the end of the body, which HoldEnd has kept back.
func (w *Writer) Held() []byte { return w.held }

// DropHeld forgets the end of the body.
func (w *Writer) DropHeld() { w.held = nil }

// Ending is how a call ended.
type Ending struct {
	// IsRPC is false for a response that has no frames, whose HTTP status tells the truth.
	IsRPC bool
	Code  request.RPCCode
	// Unreadable says that the response has no status that could be read. Code is then
	// "internal", because a call has not succeeded until it says so.
	Unreadable bool
}

// Ending tells how the call ended. The handler must have returned.
func (w *Writer) Ending() Ending {
	protocol := w.protocol
	if !w.began { // A response with no body has its status among its headers.
		protocol = framedProtocol(w.Header())
	}
	if protocol == None {
		return Ending{}
	}
	var code request.RPCCode
	var found bool
	if w.frames.last != nil {
		code, found = codeInLastFrame(protocol, w.frames.last)
	} else if protocol != ConnectStream {
		code, found = codeInHeader(w.Header())
	}
	if !found {
		return Ending{IsRPC: true, Code: codeInternal, Unreadable: true}
	}
	return Ending{IsRPC: true, Code: code}
}

// codeInHeader finds Grpc-Status, as a trailer or as a header, in any letter case.
func codeInHeader(header http.Header) (code request.RPCCode, found bool) {
	for name, values := range header {
		if !strings.EqualFold(strings.TrimPrefix(name, http.TrailerPrefix), "Grpc-Status") {
			continue
		}
		for _, value := range values {
			// Should a response have several, any failure among them counts.
			code, found = max(code, parseCode(value)), true
		}
	}
	return code, found
}

func parseCode(text string) request.RPCCode {
	number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil {
		return codeUnknown
	}
	return request.RPCCode(number)
}

func codeInLastFrame(protocol Protocol, frame []byte) (code request.RPCCode, found bool) {
	payload, _, ok := cutFrame(frame, maxLastFrame)
	if !ok {
		return 0, false
	}
	if protocol == ConnectStream {
		return codeInConnectEnd(payload)
	}
	trailers := http.Header{}
	for line := range strings.Lines(string(payload)) {
		name, value, _ := strings.Cut(line, ":")
		trailers[name] = append(trailers[name], value)
	}
	return codeInHeader(trailers)
}

// codeInConnectEnd reads the JSON object that ends a Connect stream. It has an error only if
// the call failed.
func codeInConnectEnd(payload []byte) (code request.RPCCode, found bool) {
	var end struct{ Error *struct{ Code string } }
	if err := json.Unmarshal(payload, &end); err != nil {
		return 0, false
	}
	if end.Error == nil {
		return 0, true
	}
	for code = 1; code <= lastCode; code++ {
		if code.String() == end.Error.Code {
			return code, true
		}
	}
	return codeUnknown, true
}
