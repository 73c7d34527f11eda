package once

import (
	"context"

	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/internal/stored"
	"github.com/belay/belay/core/request"
)

// Exchange is one request and its client, in the transport's own terms.
type Exchange interface {
	// ReadBody reads the whole body into r, and leaves it for the handler to read again.
	// Its error is a [request.Refusal]. It is called at most once.
	ReadBody(r *fingerprint.Request, limit int64) error
	// Key calls the program's function for a [KeySource] that has Func set.
	Key(body []byte) (string, error)
	// KeyScope calls the program's function, if [Options] has Scoped set.
	KeyScope() string

	// Run calls the handler with ctx, and with its response going to the call's
	// [Recording], which stores a body of up to limit bytes. It is called at most once.
	Run(ctx context.Context, limit int) Failure
	// RecordRefusal writes a refusal to the Recording, as if the handler had.
	RecordRefusal(*request.Refusal)

	// Refuse sends a refusal to the client.
	Refuse(*request.Refusal)
	// Replay sends a stored response to the client, marked as a replay. If refusal is not
	// nil, it takes the place of the response's status and body.
	Replay(response stored.Response, refusal *request.Refusal)
	// Abort cuts off a response that has been sent in part, so that the client does not
	// take it for a whole one. It can panic to do that.
	Abort()
}

// Recording is a handler's response, held back from the client until its key is settled.
// Its methods are called only after [Exchange.Run].
type Recording interface {
	// Status returns the status that the handler wrote, or zero.
	Status() int
	// WriteHeader sets the status, unless the handler has.
	WriteHeader(status int)
	// Sent reports whether some of the response has gone out already, as a stream does.
	Sent() bool
	// Encode returns the response in the format of package stored. The memory lasts until
	// Release.
	Encode() []byte
	// Restart forgets the response, so that another can be recorded.
	Restart()

	// Send passes the response on to the client.
	Send()
	// Discard forgets the response, so that a refusal can be sent in its place.
	Discard()
	// Yield leaves the framework to answer the handler's Failure.
	Yield()
	// Release frees the recording's memory. It is the last call.
	Release()

	// Interrupt is called from another goroutine when the handler passes its time limit,
	// and then at intervals until it returns. It fails a write that has been waiting for
	// the client since the previous call.
	Interrupt()
}

// Failure is an error that a handler gave to its framework. The zero Failure is none.
type Failure struct {
	Err error
	// Status is what the framework would answer with. Below 400, it counts as 500.
	Status int
	// Render, unless it is nil, writes that answer to the Recording. It is called only if
	// the answer is to be stored.
	Render func()
}
