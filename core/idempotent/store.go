package idempotent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Store runs each operation's effect once. It is safe for concurrent use.
type Store interface {
	// Do runs effect if op's key is new, and stores its value before it returns.
	//
	// For a completed key it returns the stored value. For a key in flight it
	// returns [ErrInFlight], or waits and then does as for any other key. A key that
	// is held under another fingerprint gives [ErrMismatch].
	//
	// An effect that fails or panics frees the key, and its error or panic reaches
	// the caller as it is. The exception is [ErrOutcomeUnknown].
	//
	// The effect runs on the caller's goroutine. Its context ends with ctx, or when
	// its lease is lost. Once it has returned, its outcome is stored even if ctx has
	// ended. Do keeps no reference to the fingerprint or to the value.
	Do(ctx context.Context, op Op, effect func(context.Context) ([]byte, error)) (Result, error)
}

// Op names an operation.
type Op struct {
	// Key is 1 to [MaxKeySize] bytes of any kind, compared byte for byte. [Key] makes
	// one from parts of any length.
	Key string
	// Fingerprint is a hash of what the operation means, of up to 255 bytes. It
	// detects a key that is used again for something else. Nil equals empty.
	Fingerprint []byte
	// TTL is how long the record is kept after the effect has ended, up to ten
	// years. Zero means [DefaultTTL].
	TTL time.Duration
	// TraceID is stored beside the record, and comes back with each replay. It is never
	// compared. It is cut to 128 bytes, and "?" replaces all but printable ASCII.
	TraceID string
	// Source says where the operation came from, such as a route or a consumer, and
	// RequestID names the request or message. A SQL store shows both to an operator while
	// the record is unfinished. Each is cut and cleaned as TraceID is.
	Source, RequestID string
	// Flags are for a [Consumer] to set. Other callers leave them zero.
	Flags ClaimFlags
}

// Result is the outcome of an operation that succeeded, now or earlier.
type Result struct {
	// Value is what the effect returned. The caller may change it.
	Value []byte
	// Replayed is true if an earlier call ran the effect.
	Replayed bool
	// Expires is a time, by this process's clock, until which the record is sure to
	// be kept. [Tiered] does not cache a Result that leaves it zero.
	Expires time.Time
	// TraceID is the [Op].TraceID of the attempt that ran the effect.
	TraceID string
	// Tier is the cache of a [Tiered] store that answered, or "" if none did. A call
	// that shared another's answer counts as [TierLocal].
	Tier Tier
}

const (
	// DefaultTTL is how long a record is kept when [Op].TTL is zero.
	DefaultTTL = 24 * time.Hour
	// MaxKeySize is the longest key, in bytes.
	MaxKeySize = 128
	// MaxValueSize is the longest value, in bytes. An effect that returns more has
	// run and cannot be replayed, so it counts as [ErrOutcomeUnknown].
	MaxValueSize = 4 << 20

	maxFingerprintSize = 255
	maxTraceIDSize     = 128
	maxTTL             = 10 * 366 * 24 * time.Hour
)

// The errors of [Store.Do]. They can come wrapped: test for them with [errors.Is].
var (
	// ErrInFlight means that another caller holds the key. The effect did not run.
	// Try again shortly.
	ErrInFlight = errors.New("idempotent: the key is in flight")

	// ErrMismatch means that the key belongs to an operation with another
	// fingerprint. The effect did not run, and trying again does not help.
	ErrMismatch = errors.New("idempotent: the key was used for another operation")

	// ErrUnavailable means that the store failed, or that the context ended before
	// the key was claimed. It wraps the cause. Try again with the same key.
	//
	// If the effect ran and the store cannot tell whether its result was kept, the
	// error is [ErrOutcomeUnknown] too. The next try then replays the result, or
	// runs the effect with a higher [Attempt] once the lease has run out.
	ErrUnavailable = errors.New("idempotent: the store is unavailable")

	// ErrLeaseLost means that the claim ran out while the effect ran. Its result and
	// its transaction were discarded. It is also the [context.Cause] of the effect's
	// context. Try again to learn what became of the key.
	ErrLeaseLost = errors.New("idempotent: the lease was lost")

	// ErrOutcomeUnknown is for an effect to return, wrapped or not, when it cannot
	// tell whether it took place: a call to another system timed out, say. Its
	// transaction is rolled back but the key stays held. Later callers get this error
	// until the record is reconciled or expires.
	ErrOutcomeUnknown = errors.New("idempotent: the outcome is unknown")

	// ErrInvalidOp means that an [Op] is outside its limits. The store was not asked,
	// and trying again does not help.
	ErrInvalidOp = errors.New("idempotent: the operation is not valid")
)

// Normalize returns op with its defaults filled in, or [ErrInvalidOp]. A [Store]
// calls it before anything else.
func (op Op) Normalize() (Op, error) {
	switch {
	case op.Key == "" || len(op.Key) > MaxKeySize:
		return Op{}, fmt.Errorf("%w: the key has %d bytes, not 1 to %d", ErrInvalidOp, len(op.Key), MaxKeySize)
	case len(op.Fingerprint) > maxFingerprintSize:
		return Op{}, fmt.Errorf("%w: the fingerprint has %d bytes, more than %d", ErrInvalidOp, len(op.Fingerprint), maxFingerprintSize)
	case op.TTL < 0 || op.TTL > maxTTL:
		return Op{}, fmt.Errorf("%w: the TTL is %v, not between zero and ten years", ErrInvalidOp, op.TTL)
	case op.TTL == 0:
		op.TTL = DefaultTTL
	}
	op.TraceID, op.Source, op.RequestID = cleanLabel(op.TraceID), cleanLabel(op.Source), cleanLabel(op.RequestID)
	return op, nil
}

func cleanLabel(text string) string {
	text = text[:min(len(text), maxTraceIDSize)]
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' {
			return strings.Map(printable, text)
		}
	}
	return text
}

func printable(r rune) rune {
	if r < ' ' || r > '~' {
		return '?'
	}
	return r
}

// admit is how the stores of this package begin a call.
func admit(ctx context.Context, op Op) (Op, error) {
	op, err := op.Normalize()
	if err == nil && ctx.Err() != nil {
		err = unavailable(ctx.Err())
	}
	return op, err
}

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
