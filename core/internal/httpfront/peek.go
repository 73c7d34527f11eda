package httpfront

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/request"
)

// maxPeek is how much of a body the program's function can read.
const maxPeek = 1 << 20

var errBodyConsumed = &request.Refusal{Status: http.StatusInternalServerError, Code: request.CodeBodyConsumed, Cause: fingerprint.ErrConsumed}

// Peek wraps a program's function that finds a value in a request, for a gate.
//
// The function gets a copy of the request, and the handler can still read the body from
// its start. A failure of the body refuses the request even if the function ignored it, as
// FormValue does: otherwise padding would hide a value from the check.
func Peek[T any](f *Front, find func(*http.Request) (T, error)) func(*http.Request) (T, *request.Refusal) {
	return func(r *http.Request) (T, *request.Refusal) {
		check := beginBodyCheck(r)
		copied, body := *r, &peekedBody{ReadCloser: r.Body}
		if hasBody(r) {
			copied.Body = io.NopCloser(readerFunc(body.peek))
		}
		found, err := find(&copied)
		removeUploads(r, &copied)
		wasRead := body.kept.Len() > 0 || body.err != nil
		if wasRead {
			r.Body = body
		}

		outerLimit, overOuterLimit := errors.AsType[*http.MaxBytesError](body.err)
		switch {
		case overOuterLimit:
			return found, TooLarge(outerLimit.Limit)
		case body.kept.Len() > maxPeek:
			return found, TooLarge(maxPeek)
		case wasRead && f.consumed(check, r, body.kept.Bytes(), body.err):
			return found, errBodyConsumed
		case err != nil, body.err != nil && !errors.Is(body.err, io.EOF):
			return found, gate.ErrUnreadable
		}
		return found, nil
	}
}

// peekedBody is a request's body that repeats what the program's function has read.
type peekedBody struct {
	io.ReadCloser
	kept bytes.Buffer
	err  error // that ended the body
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// peek reads for the program's function, and keeps what it read.
func (b *peekedBody) peek(p []byte) (n int, err error) {
	if b.err == nil {
		room := maxPeek + 1 - b.kept.Len()
		n, b.err = b.ReadCloser.Read(p[:min(len(p), room)])
		b.kept.Write(p[:n])
	}
	if b.kept.Len() > maxPeek {
		return n, &http.MaxBytesError{Limit: maxPeek}
	}
	return n, b.err
}

// Read reads for the handler.
func (b *peekedBody) Read(p []byte) (int, error) {
	switch {
	case b.kept.Len() > 0:
		return b.kept.Read(p)
	case b.err != nil:
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
