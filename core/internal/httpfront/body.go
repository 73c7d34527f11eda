package httpfront

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/belay/belay/core/internal/access"
	"github.com/belay/belay/core/request"
)

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// watchedBody is a request's body under the Logger middleware. It counts what is read, and
// reads nothing ahead of the handler.
type watchedBody struct {
	io.ReadCloser
	length int64 // by Content-Length; negative if that is unknown
	read   atomic.Int64
	logged *access.Body
}

type watchedBodyKey struct{}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	total := b.read.Add(int64(n))
	b.logged.Add(p[:n])
	if err == io.EOF || total == b.length {
		b.logged.End()
	}
	return n, err
}

// bodyCheck finds out whether earlier middleware has read some of a body and not put it
// back. What is left of such a body says nothing of the request: a fingerprint of it would
// match any other request's, and a rule would find no card in it.
//
// Under the Logger middleware the answer is certain. Some bytes were read from the
// connection before the check began, and all that the checked reader got came from the
// connection since. Without Logger there is only Content-Length to go by.
type bodyCheck struct {
	watched    *watchedBody // nil without Logger
	readBefore int64
}

// beginBodyCheck is called before the body is read.
func beginBodyCheck(r *http.Request) bodyCheck {
	watched, _ := r.Context().Value(watchedBodyKey{}).(*watchedBody)
	if watched == nil {
		return bodyCheck{}
	}
	return bodyCheck{watched, watched.read.Load()}
}

// consumed gives the answer after got bytes were read. err is what ended the reading, or
// nil if the reader stopped by choice. It warns once if it suspects and cannot tell.
func (f *Front) consumed(check bodyCheck, r *http.Request, got int, err error) bool {
	atEnd := errors.Is(err, io.EOF)
	switch {
	case r.ContentLength == 0:
		return false
	case errors.Is(err, http.ErrBodyReadAfterClose), atEnd && got == 0 && r.ContentLength > 0:
		return true
	case len(r.Header["Content-Encoding"]) > 0 && got > 0:
		return false // A decompressor reads ahead, and changes the length.
	case check.watched != nil:
		return check.readBefore > 0 && check.watched.read.Load()-check.readBefore == int64(got)
	}
	// A body that is sent in chunks can be empty, and middleware can replace a body with a
	// shorter one, so neither of these is proof.
	tooShort := int64(got) < r.ContentLength
	emptyDocument := got == 0 && len(r.Header["Content-Type"]) > 0
	formParsed := len(r.PostForm) > 0 || r.MultipartForm != nil
	if atEnd && (tooShort || emptyDocument) && !formParsed {
		f.bodyWarning.Do(func() {
			ctx := r.Context()
			request.ScopeOf(ctx).Logger(ctx).WarnContext(ctx, "web: a request's body is shorter than its headers suggest, "+
				"and earlier middleware may have consumed it; such middleware must put the body back, "+
				"and with Logger mounted first Belay can tell for certain")
		})
	}
	return false
}

// TooLarge refuses a body of more than limit bytes.
func TooLarge(limit int64) *request.Refusal {
	return &request.Refusal{
		Status: http.StatusRequestEntityTooLarge,
		Code:   request.CodeBodyTooLarge,
		Detail: fmt.Sprintf("The request's body is larger than %d bytes.", limit),
	}
}
