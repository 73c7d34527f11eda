package recorder

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/core/internal/stored"
)

// maxHeldBack is how much of a response waits for the commit. Past it, the response is
// streamed.
const maxHeldBack = 16 << 20

// Buffer holds a handler's response back until [Buffer.Send]. The exceptions are a stream
// that the handler flushes, a very large body, and a hijacked connection.
//
// The handler changes the client's own header map. The Buffer takes one snapshot of it
// when the handler begins, and another with the status. Their difference is what is
// stored, and either can be restored.
type Buffer struct {
	client client
	header http.Header
	limit  int // of the body that is stored
	*recording

	status     int  // zero until the handler has written
	incomplete bool // The recording does not have the whole body.
	sent       bool // The response has begun to go out: before the commit, if it is a stream.
	hijacked   bool
}

// recording is the part of a Buffer whose memory serves the next request.
type recording struct {
	outer stored.Snapshot // the header as the handler found it
	final stored.Snapshot // the header as it stood with the status
	body  []byte
	edits []stored.Edit
	value []byte
}

var recordings = sync.Pool{New: func() any { return new(recording) }}

// Begin readies w for a handler. It hides what an outer compressor says of its own output,
// so that Content-Encoding describes the body that is stored.
func (w *Buffer) Begin(to http.ResponseWriter, limit int) {
	w.client.ResponseWriter, w.header, w.limit = to, to.Header(), limit
	w.recording = recordings.Get().(*recording)
	w.outer.Take(w.header)
	delete(w.header, stored.ContentEncoding)
}

// showEncoding puts back what Begin hid.
func (w *Buffer) showEncoding() {
	outer, ok := w.outer.Get(stored.ContentEncoding)
	if ok && w.header[stored.ContentEncoding] == nil {
		w.header[stored.ContentEncoding] = outer
	}
}

// Status returns the status that the handler wrote, or zero.
func (w *Buffer) Status() int { return w.status }

// Sent reports whether any of the response has gone to the client.
func (w *Buffer) Sent() bool { return w.sent }

// Discard undoes all that the handler wrote. It must not have been sent.
func (w *Buffer) Discard() {
	w.outer.Restore(w.header)
	w.status, w.body = 0, w.body[:0]
}

// Restart is Discard, for when something else is to be recorded.
func (w *Buffer) Restart() {
	w.Discard()
	delete(w.header, stored.ContentEncoding)
}

// Yield leaves the response to the framework, which is to answer the handler's error. If
// the handler wrote no status, its headers, such as Retry-After, are meant for that answer.
func (w *Buffer) Yield() {
	if w.status == 0 {
		w.showEncoding()
	} else {
		w.Discard()
	}
}

// Release gives the recording up. Later writes fail.
func (w *Buffer) Release() {
	const maxPooled = 64 << 10
	r := w.recording
	w.recording = nil
	if cap(r.body) > maxPooled || cap(r.value) > maxPooled {
		return
	}
	r.outer.Clear()
	r.final.Clear()
	clear(r.edits)
	r.body, r.edits = r.body[:0], r.edits[:0]
	recordings.Put(r)
}

// Header implements [http.ResponseWriter].
func (w *Buffer) Header() http.Header { return w.header }

// Unwrap lets the handler set deadlines through [http.ResponseController].
func (w *Buffer) Unwrap() http.ResponseWriter { return w.client.ResponseWriter }

// WriteHeader implements [http.ResponseWriter].
func (w *Buffer) WriteHeader(status int) {
	if w.status != 0 || w.recording == nil {
		return
	}
	if status < 100 || status > 999 { // The server would panic too, but after the commit.
		panic(fmt.Sprintf("web: %d is not an HTTP status", status))
	}
	if !Informational(status) {
		w.status = status
		w.final.Take(w.header)
	}
}

var errWriteAfterEnd = errors.New("web: a write after the handler has returned")

// Write does not report a client that has gone, which must not stop the handler, until
// the handler has passed its time limit.
func (w *Buffer) Write(p []byte) (int, error) {
	if w.recording == nil {
		return 0, errWriteAfterEnd
	}
	w.WriteHeader(http.StatusOK)
	size := len(w.body) + len(p)
	if !w.sent && size > maxHeldBack {
		w.Send()
	}
	if w.sent {
		err := w.client.write(p)
		w.incomplete = w.incomplete || size > w.limit || err != nil
		if w.incomplete {
			w.body = nil
			if err != nil {
				return 0, err
			}
			return len(p), nil
		}
	}
	w.body = append(w.body, p...)
	return len(p), nil
}

// Flush reaches the client only if the response's type is one that is read as it comes.
// Proxies and compressors flush others, which lose nothing by waiting.
func (w *Buffer) Flush() {
	if w.recording == nil || w.hijacked {
		return
	}
	w.WriteHeader(http.StatusOK)
	if !w.sent && w.status < 400 && isStream(w.header.Get("Content-Type")) {
		w.Send()
	}
	if w.sent {
		w.client.flush()
	}
}

// streamTypes are parts of the media types that a client reads as they come.
var streamTypes = []string{"event-stream", "ndjson", "jsonl", "json-seq", "stream+json", "x-mixed-replace", "/grpc", "/connect+"}

func isStream(contentType string) bool {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	return slices.ContainsFunc(streamTypes, func(part string) bool { return strings.Contains(media, part) })
}

// Hijack implements [http.Hijacker].
func (w *Buffer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.client.ResponseWriter).Hijack()
	if err == nil {
		w.WriteHeader(http.StatusSwitchingProtocols)
		w.sent, w.incomplete, w.hijacked = true, true, true
	}
	return conn, rw, err
}

// Send passes on what has been held back. As with the server's own writer, a header that
// was set after the status counts only as a trailer.
func (w *Buffer) Send() {
	if w.sent {
		return
	}
	w.sent = true
	if w.final.Matches(w.header) {
		w.sendHeldBack()
		return
	}
	latest := maps.Clone(w.header)
	w.final.Restore(w.header)
	for key := range stored.TrailerKeys(latest) {
		// The server leaves room for undeclared trailers only if it sees them by now.
		if strings.HasPrefix(key, stored.TrailerPrefix) {
			w.header[key] = latest[key]
		}
	}
	w.sendHeldBack()
	for key := range stored.TrailerKeys(latest) {
		w.header[key] = latest[key]
	}
}

func (w *Buffer) sendHeldBack() {
	w.showEncoding()
	w.client.WriteHeader(w.status)
	if len(w.body) > 0 {
		_ = w.client.write(w.body) // The next write reports it, if there is one.
	}
}

// Hijacked reports whether the handler has taken the connection over.
func (w *Buffer) Hijacked() bool { return w.hijacked }

// Interrupt is called from another goroutine when the handler passes its time limit, and
// then at intervals. It fails a write that has been waiting for the client since the
// previous call.
func (w *Buffer) Interrupt() { w.client.interrupt() }

// Encode returns the response as it is stored, in memory that lasts until Release. One
// that is too large is stored as its status and Location, which still keeps its effect
// from running again.
func (w *Buffer) Encode() []byte {
	if !w.incomplete && len(w.body) <= w.limit {
		w.edits = stored.AppendEdits(w.edits, w.outer, w.final)
		if w.final.HasTrailers() || !w.final.Matches(w.header) {
			w.edits = stored.AppendTrailers(w.edits, w.outer, w.header)
		}
		response := stored.Response{Status: w.status, Edits: w.edits, Body: w.body}
		w.value = response.Append(w.value[:0])
		if len(w.value)-len(w.body) <= stored.MaxHeader {
			return w.value
		}
	}
	return stored.WithoutBody(w.status, w.final)
}
