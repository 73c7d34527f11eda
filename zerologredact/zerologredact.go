// Package zerologredact keeps secrets out of zerolog's logs.
//
//	log := zerolog.New(zerologredact.NewWriter(os.Stderr, nil))
//
// [Slog] connects a zerolog logger to Belay's middleware.
//
// # Struct tags
//
// A writer sees only JSON, in which struct tags and Go's names are gone. So
// importing this package wraps [zerolog.InterfaceMarshalFunc] and
// [zerolog.ErrorMarshalFunc], which mask what only a Go value shows. Every zerolog
// logger in the program shares them, so they apply each redactor that was given to
// [NewWriter]. A program that sets either variable itself should call the earlier
// value from its own function.
//
// Zerolog has no such hook for an event's Stringer and Object methods, so tags do
// not apply there. Nor can the message that Panic raises be masked.
//
// # Request secrets
//
// A writer does not see an event's context either. To mask the credentials of a
// request, give its logger a writer of its own:
//
//	log := log.Output(zerologredact.NewWriter(os.Stderr, r.For(ctx)))
package zerologredact

import (
	"errors"
	"io"

	"github.com/rs/zerolog"

	"github.com/belay/belay/core/redact"
)

// ErrBinary is returned for each record that is CBOR, as records are under the
// binary_log build tag. The record is not written, and zerolog reports the error.
var ErrBinary = errors.New("zerologredact: cannot redact a binary_log record, so it was not written; " +
	"build without that tag, or make this writer the Out of a ConsoleWriter")

// NewWriter returns a writer that masks the secrets in each record and passes it
// to w, with its level if w is a [zerolog.LevelWriter]. It works in front of a
// [zerolog.ConsoleWriter]. A nil r means [redact.Default].
//
// Each write is read as whole records. The writer is as safe for concurrent use
// as w is. It passes on Close, with which zerolog flushes w before a fatal exit.
func NewWriter(w io.Writer, r *redact.Redactor) zerolog.LevelWriter {
	next, ok := w.(zerolog.LevelWriter)
	if !ok {
		next = zerolog.LevelWriterAdapter{Writer: w}
	}
	declarations.Add(r)
	return &writer{next: next, redactor: r}
}

type writer struct {
	next     zerolog.LevelWriter
	redactor *redact.Redactor // nil for the default
}

func (w *writer) Write(p []byte) (int, error) { return w.write(p, 0, false) }

func (w *writer) WriteLevel(level zerolog.Level, p []byte) (int, error) {
	return w.write(p, level, true)
}

func (w *writer) write(p []byte, level zerolog.Level, leveled bool) (int, error) {
	const cborMap = 0xbf
	if len(p) > 0 && p[0] == cborMap {
		return 0, ErrBinary
	}
	out, _ := w.redactor.Record().Bytes(p)
	var n int
	var err error
	if leveled {
		n, err = w.next.WriteLevel(level, out)
	} else {
		n, err = w.next.Write(out)
	}
	if err == nil && n < len(out) {
		err = io.ErrShortWrite
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (w *writer) Close() error {
	if c, ok := w.next.(io.Closer); ok {
		return c.Close()
	}
	return nil
}
