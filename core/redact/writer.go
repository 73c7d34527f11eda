package redact

import (
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/belay/belay/core/internal/scan"
)

// Writer redacts what is written to it, line by line. Its output does not depend
// on how the input is cut into writes. It is safe for concurrent use.
//
// It holds back an unfinished line, up to 1 MiB. A longer line is redacted in
// overlapping pieces; if a secret in one runs for more than 64 KiB, the rest of
// that line may be masked with it.
type Writer struct {
	mu     sync.Mutex
	w      io.Writer
	given  *Redactor // nil for the default
	inUse  *Redactor // the one that the stream reads with
	stream *scan.Stream
	buf    []byte
}

// NewWriter returns a Writer that writes to w. A nil r means [Default]. If the
// input may not end in a newline, call [Writer.Flush] after it.
func NewWriter(w io.Writer, r *Redactor) *Writer {
	return &Writer{w: w, given: r, stream: scan.NewStream(r.orDefault().engine, nil)}
}

// useCurrent sets the stream up for the writer's redactor, which changes if it is
// the default and [SetDefault] is called.
func (w *Writer) useCurrent() {
	r := w.given.orDefault()
	if r == w.inUse {
		return
	}
	w.inUse = r
	w.stream.Use(r.engine, r.local)
	w.stream.Found = nil
	if r.hook != nil {
		w.stream.Found = func(d scan.Detector, _ int) { r.hook(r.names[d]) }
	}
}

// Write passes on the lines that p completes, in one write for each MiB of p.
// It returns len(p), although the output's length differs, unless a write fails.
func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.useCurrent()
	for n := 0; n < len(p); {
		part := p[n:min(len(p), n+scan.MaxLine)]
		out, unchanged := w.stream.Feed(w.buf, part)
		if !unchanged && cap(out) <= maxPooled {
			w.buf = out
		}
		if err := writeAll(w.w, out); err != nil {
			return n, err
		}
		n += len(part)
	}
	return len(p), nil
}

// Flush redacts and writes an unfinished line. Whatever is written next is read
// as a new line, so a flush in the middle of a secret can reveal the rest.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.useCurrent()
	return writeAll(w.w, w.stream.Flush(w.buf[:0]))
}

// Sync calls [Writer.Flush], and then flushes the destination. It calls the
// destination's Flush method if there is one, as on a [bufio.Writer], and then its
// Sync method if there is one. With it, a Writer is a zapcore.WriteSyncer.
func (w *Writer) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.flushThrough()
	if syncer, ok := w.w.(interface{ Sync() error }); ok {
		err = joinErrors(err, syncer.Sync())
	}
	return err
}

// Close calls [Writer.Flush], and then the Flush and Close methods of the
// destination, if it has them.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.flushThrough()
	if closer, ok := w.w.(io.Closer); ok {
		err = joinErrors(err, closer.Close())
	}
	return err
}

// flushThrough writes an unfinished line, and empties the destination's buffer.
func (w *Writer) flushThrough() error {
	w.useCurrent()
	err := writeAll(w.w, w.stream.Flush(w.buf[:0]))
	if flusher, ok := w.w.(interface{ Flush() error }); ok {
		err = joinErrors(err, flusher.Flush())
	}
	return err
}

// joinErrors is errors.Join, but it returns a single error as it is.
func joinErrors(first, second error) error {
	if first == nil || second == nil {
		return cmp.Or(first, second)
	}
	return errors.Join(first, second)
}

func writeAll(w io.Writer, p []byte) error {
	if len(p) == 0 {
		return nil
	}
	n, err := w.Write(p)
	if err == nil && n < len(p) {
		return io.ErrShortWrite
	}
	return err
}
