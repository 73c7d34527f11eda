package request

import "context"

// Transport teaches Belay's middleware a server that is not built on net/http, such as
// gRPC or Fiber. C is the adapter's type for one call. It is for adapters, which give it to
// web.Native.
//
// The middleware relies on one thing: the handler's response stays in the server's memory
// until the middleware returns, so that it can be stored, or replaced by a refusal.
//
// What a function returns must stay valid after the call has ended. A server that reuses its
// buffers needs copies. Headers have canonical names, and a trailer's name begins with
// [TrailerPrefix]. Every field is required unless its comment says otherwise.
type Transport[C any] struct {
	// Head returns what is known of the request without its body.
	Head func(C) Head
	// Body returns the request's body, and leaves it for the handler too. It can stop
	// reading once it has more than limit bytes. Its error can wrap a [*Refusal].
	Body func(c C, limit int64) ([]byte, error)

	// Next runs the rest of the chain with ctx, and returns the handler's error.
	Next func(ctx context.Context, c C) error
	// Route returns the pattern that the request matches, or "".
	Route func(C) string
	// Status returns the HTTP status that the server would answer err with. For a nil err
	// it returns the status of the response so far, or zero if there is none.
	Status func(c C, err error) int
	// AnswerError makes the server's answer to err the response.
	AnswerError func(c C, err error)

	// Size returns the length of the response's body, or zero if that is not known.
	Size func(C) int64
	// Response returns the response so far, with a header that the caller can change. It can
	// leave out a body of more than limit bytes. The body need only last until the next call.
	Response func(c C, limit int) Response
	// Respond replaces the whole response. A status of zero leaves the call with none.
	Respond func(C, Response)
	// Header returns one header of the response, and SetHeader replaces one. A header that is
	// absent has the value "".
	Header    func(c C, name string) string
	SetHeader func(c C, name, value string)

	// SetRequestHeader replaces one header of the request. It can be nil if no middleware of the
	// server's compresses responses.
	SetRequestHeader func(c C, name, value string)
	// Refuse, unless it is nil, answers with a refusal in the protocol's own form. By
	// default, a refusal is sent as an RFC 9457 problem document.
	Refuse func(c C, refusal *Refusal, requestID string)
	// Messages is nil unless the protocol carries typed messages, and not bodies of text.
	// It returns the two messages, either of which can be nil, as values for encoding/json.
	Messages func(C) (request, response any)
}

// TrailerPrefix begins a trailer's name among the headers of a [Response].
const TrailerPrefix = "Trailer:"

// Head is a request without its body. It is for adapters.
type Head struct {
	Origin
	// Path and Query are percent-encoded, as they were sent.
	Method, Host, Path, Query string
	// RoutedPath is the path that the router goes by, if that differs from Path, as after a rewrite.
	RoutedPath string
	// Certificate is the client's, in DER, if it has one.
	Certificate []byte
	// HasBody is false if the request certainly has no body.
	HasBody bool
}

// Response is a whole response. It is for adapters.
type Response struct {
	Status int
	Header map[string][]string
	Body   []byte
	// Partial says that Body is not the whole body, as when that is a stream.
	Partial bool
}
