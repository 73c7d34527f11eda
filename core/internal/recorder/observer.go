// Package recorder has the two wrappers that Belay puts around an [http.ResponseWriter].
//
// [Observer] is the access log's. It passes everything on at once, and notes the status
// and the size. [Buffer] is the Idempotent middleware's. It holds the response back until
// the request's key is settled, so that a client sees no success that is then rolled back.
//
// Both keep flushing, hijacking and deadlines working, and neither takes an informational
// status such as 103 for the final one.
package recorder

import (
	"bufio"
	"io"
	"net"
	"net/http"

	"github.com/belay/belay/core/internal/access"
)

// Informational reports whether another header follows one with this status.
func Informational(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}

// Observer notes what a handler sends, and hides nothing that the writer can do.
type Observer struct {
	http.ResponseWriter
	// Status is zero until the final header is sent.
	Status   int
	Bytes    int64
	Hijacked bool
	// Body is nil unless bodies are logged.
	Body *access.Body
}

// Unwrap serves [http.ResponseController].
func (w *Observer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// WriteHeader implements [http.ResponseWriter].
func (w *Observer) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	if !Informational(status) {
		w.NoteStatus(status)
	}
}

// NoteStatus takes status for the response's, unless one has been sent.
func (w *Observer) NoteStatus(status int) {
	if w.Status == 0 {
		w.Status = status
	}
}

func (w *Observer) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.NoteStatus(http.StatusOK)
	w.Bytes += int64(n)
	w.Body.Add(p[:n])
	return n, err
}

// ReadFrom keeps sendfile working.
func (w *Observer) ReadFrom(src io.Reader) (int64, error) {
	if w.Body != nil {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	n, err := io.Copy(w.ResponseWriter, src)
	w.Bytes += n
	if n > 0 {
		w.NoteStatus(http.StatusOK)
	}
	return n, err
}

// Flush implements [http.Flusher], which has no way to report an error.
func (w *Observer) Flush() { _ = w.FlushError() }

// FlushError serves [http.ResponseController].
func (w *Observer) FlushError() error {
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if err == nil {
		w.NoteStatus(http.StatusOK)
	}
	return err
}

// Hijack implements [http.Hijacker].
func (w *Observer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.Hijacked = true
	}
	return conn, rw, err
}
