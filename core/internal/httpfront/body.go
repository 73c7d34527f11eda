package httpfront

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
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
// connection since. Without Logger, the check goes by Content-Length and by whether the
// server's own reader has already reached its end.
type bodyCheck struct {
	watched    *watchedBody // nil without Logger
	readBefore int64
	// endedBefore is set only without Logger, and for a body of unknown length.
	endedBefore bool
}

// beginBodyCheck is called before the body is read.
func beginBodyCheck(r *http.Request) bodyCheck {
	watched, _ := r.Context().Value(watchedBodyKey{}).(*watchedBody)
	if watched == nil {
		return bodyCheck{endedBefore: r.ContentLength < 0 && hasReachedEnd(r.Body)}
	}
	return bodyCheck{watched: watched, readBefore: watched.read.Load()}
}

// hasReachedEnd reports whether body is one of net/http's own, and has been read to its end.
//
// To a reader, such a body looks just like one that is empty. No method tells them apart, so
// this reads the field in which both the HTTP/1 and the HTTP/2 server note the end. If a release
// of Go drops the field, the answer is false, and the check warns where it could have refused.
func hasReachedEnd(body io.Reader) bool {
	value := reflect.Indirect(reflect.ValueOf(body))
	if value.Kind() != reflect.Struct || !strings.Contains(value.Type().PkgPath(), "net/http") {
		return false
	}
	sawEOF := value.FieldByName("sawEOF")
	return sawEOF.Kind() == reflect.Bool && sawEOF.Bool()
}

// consumed gives the answer once got has been read. err is what ended the reading, or nil if
// the reader stopped by choice. It warns once if it suspects and cannot tell.
func (f *Front) consumed(check bodyCheck, r *http.Request, got []byte, err error) bool {
	atEnd, size := errors.Is(err, io.EOF), int64(len(got))
	switch {
	case r.ContentLength == 0:
		return false
	case errors.Is(err, http.ErrBodyReadAfterClose), atEnd && size == 0 && r.ContentLength > 0:
		return true
	case len(r.Header["Content-Encoding"]) > 0 && size > 0:
		return false // A decompressor reads ahead, and changes the length.
	case check.watched != nil:
		return check.readBefore > 0 && check.watched.read.Load()-check.readBefore == size
	case check.endedBefore && len(r.Header["Content-Type"]) > 0 && r.PostForm == nil:
		return true
	}
	// A body that is sent in chunks can be empty, and middleware can replace a body with a
	// shorter one, so neither of these is proof. A JSON decoder leaves the last line break.
	tooShort := size < r.ContentLength
	isBlank := r.ContentLength < 0 && len(bytes.TrimSpace(got)) == 0
	formParsed := len(r.PostForm) > 0 || r.MultipartForm != nil
	if atEnd && (tooShort || isBlank) && !formParsed {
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
