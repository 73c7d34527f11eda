package relay

import (
	"context"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// Table is the outbox in a database.
type Table interface {
	// Indexed reports whether the table has its index of lanes. Without that, the
	// scheduler finds rows with [Reader.Unheld] and [Reader.Due] alone.
	Indexed() bool
	// Read calls read, and may call it again if it fails.
	Read(ctx context.Context, read func(context.Context, Reader) error) error
	// Delete removes rows.
	Delete(ctx context.Context, seqs []int64) error
	// Hold records a refusal for each of the rows, and so holds their lanes until the
	// rows are removed. The rows are due after the delay.
	Hold(ctx context.Context, seqs []int64, why Refusal, delay time.Duration) error
}

// Reader is the queries of a [Table]. Each sees what was committed before it began.
// Lanes compare as bytes.
type Reader interface {
	// After returns the first rows whose numbers are above seq, in order.
	After(ctx context.Context, seq int64, limit int) ([]Entry, error)
	// Within returns the rows whose numbers are in the spans, in any order.
	Within(ctx context.Context, spans []Span) ([]Entry, error)
	// Last returns the highest number in the table, or 0.
	Last(ctx context.Context) (int64, error)
	// LanesAfter returns the first rows of the lanes after lane, by lane and then number.
	LanesAfter(ctx context.Context, lane string, limit int) ([]Entry, error)
	// Held returns those of the lanes that have a refused row.
	Held(ctx context.Context, lanes []string) ([]string, error)

	// InLanes returns the first rows of the lanes, by lane and then number, with their sizes.
	InLanes(ctx context.Context, lanes []string, limit int) ([]Entry, error)
	// Due returns the refused rows that are to be retried by now, with their sizes.
	Due(ctx context.Context, limit int) ([]Entry, error)
	// Unheld returns the first rows whose lanes are not held, in order, with their sizes.
	Unheld(ctx context.Context, limit int) ([]Entry, error)

	// Load returns those of the rows that still exist, in any order.
	Load(ctx context.Context, seqs []int64) ([]Row, error)
}

// Entry is a row without its message.
type Entry struct {
	Seq  int64
	Lane string
	Size int // of the message, in bytes
}

// Span is the numbers from First to Last, both included.
type Span struct{ First, Last int64 }

// Row is a message that is to be published.
type Row struct {
	Seq      int64
	Message  idempotent.Message
	Enqueued time.Time // by this process's clock
	Attempts int       // that have failed
}

// Refusal is what the table keeps of a failure to publish a row.
type Refusal struct {
	Attempts int // including this one
	Cause    string
}
