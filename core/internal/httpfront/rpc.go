package httpfront

import (
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/internal/recorder"
	"github.com/belay/belay/core/internal/rpcwire"
	"github.com/belay/belay/core/internal/stored"
	"github.com/belay/belay/core/request"
)

// gRPC, gRPC-Web and Connect's streams answer with the HTTP status 200 whether or not the call
// has succeeded. The middleware goes by statuses, so this file gives it the one that stands for
// the call's true ending.

// watchRPC returns a writer that learns how the call ends, or nil if r has no frames.
func watchRPC(w http.ResponseWriter, r *http.Request) *rpcwire.Writer {
	if !rpcwire.Of(r).Framed() {
		return nil
	}
	return &rpcwire.Writer{ResponseWriter: w}
}

// trueStatus returns the status that stands for a response's ending. rpc can be nil.
func trueStatus(status int, rpc *rpcwire.Writer) int {
	if rpc == nil || status != http.StatusOK {
		return status
	}
	if ending := rpc.Ending(); ending.IsRPC {
		return ending.Code.Status()
	}
	return status
}

// rpcRecording is the [once.Recording] of a request that has frames. Beyond what its buffer holds
// back, it keeps the last frame until the key is settled, even in a stream.
type rpcRecording struct {
	*recorder.Buffer
	writer rpcwire.Writer
}

func newRPCRecording(buffer *recorder.Buffer) *rpcRecording {
	r := &rpcRecording{Buffer: buffer}
	r.forgetFrames()
	return r
}

func (r *rpcRecording) forgetFrames() {
	r.writer = rpcwire.Writer{ResponseWriter: r.Buffer, HoldEnd: true}
}

func (r *rpcRecording) Status() int {
	if r.Buffer.Status() == 0 && r.writer.Ending().IsRPC {
		r.WriteHeader(http.StatusOK) // The whole answer is in the headers.
	}
	return trueStatus(r.Buffer.Status(), &r.writer)
}

var errNoRPCStatus = errors.New("web: the RPC response has no status that can be read, so it counts as a failure; only gzip compression is understood")

// failure returns what the guard must know of the handler's ending, beyond its status.
func (r *rpcRecording) failure(scope *request.Scope) once.Failure {
	ending := r.writer.Ending()
	switch {
	case ending.Unreadable:
		// The client might be able to read a success in it, so it is not sent.
		r.writer.DropHeld()
		scope.Alert("rpc_error", errNoRPCStatus.Error())
		return once.Failure{Err: errNoRPCStatus}
	case ending.Code != 0 && r.Sent():
		// The client has seen a part of the effect, so the guard holds the key.
		return once.Failure{Err: fmt.Errorf("the stream ended with the code %s", ending.Code)}
	}
	return once.Failure{}
}

// Encode adds the last frame. It can simply be appended, since a stored response ends with its body.
func (r *rpcRecording) Encode() []byte {
	value := r.Buffer.Encode()
	if response, _ := stored.Decode(value); response.Omitted {
		return value
	}
	return append(value, r.writer.Held()...)
}

func (r *rpcRecording) Send() {
	r.Buffer.Send()
	if end := r.writer.Held(); len(end) > 0 {
		_, _ = r.Write(end) // It fails only if the client has gone.
	}
}

func (r *rpcRecording) Discard() {
	r.Buffer.Discard()
	r.forgetFrames()
}

func (r *rpcRecording) Restart() {
	r.Buffer.Restart()
	r.forgetFrames()
}

// serveRPCPastLimit is [servePastLimit] for a request that has frames. Such a call's status is
// known only at its end, so the whole response is held back.
func serveRPCPastLimit(w http.ResponseWriter, r *http.Request, scope *request.Scope, pass *gate.Pass, next func(http.ResponseWriter, *http.Request) once.Failure) bool {
	response := newRPCRecording(new(recorder.Buffer))
	response.Begin(w, 0)
	defer response.Release()
	response.WriteHeader(statusOf(next(&response.writer, r)))
	refusal := pass.End(response.Status())
	if refusal == nil || response.Sent() {
		response.Send()
		return true
	}
	response.Discard()
	Refuse(w, r, scope, refusal)
	return false
}

// narrowEncodings returns header or, if it accepts an encoding other than gzip, a copy that does not.
func narrowEncodings(header http.Header) http.Header {
	for _, name := range [...]string{"Accept-Encoding", "Grpc-Accept-Encoding", "Connect-Accept-Encoding"} {
		if narrower := stored.NarrowEncodings(header[name]); narrower != "" {
			header = maps.Clone(header)
			header[name] = []string{narrower}
		}
	}
	return header
}
