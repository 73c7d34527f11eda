// Package access writes the access record: one redacted log record for each request. It
// knows no transport.
//
// A front calls [Log.Begin] when a request arrives. That chooses the redactor, teaches it
// the request's own credentials, gives the request an ID and opens its scope. When the
// handler has ended, the front calls [Entry.Close] and, if a record is wanted, [Entry.Write].
//
// A client chooses its credentials, so a client that sends "Bearer 203.0.113.7" must not
// blank its own address in the log. This package therefore redacts the values that could
// hold a credential one by one, and gives the log's handler a context that carries none.
package access

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/belay/belay/core/internal/learn"
	"github.com/belay/belay/core/internal/safelog"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/request"
)

// IDHeader carries a request's ID in both directions.
const IDHeader = "X-Request-Id"

// Log is the configuration of one Logger middleware.
type Log struct {
	Settings *request.Settings
	// Logger is nil for whatever is the default at the time.
	Logger *slog.Logger
	// Redactor is nil for the logger's own.
	Redactor *redact.Redactor

	RequestHeaders, ResponseHeaders *HeaderList
	// MaxBody is how much of each body is logged.
	MaxBody int
	// BodySecrets learns the secrets in a request's body even if the body is not logged.
	BodySecrets bool
}

// Arrival is what is known of a request before its handler runs.
type Arrival struct {
	request.Origin
	// Query is the query string as it was sent.
	Query   string
	HasBody bool
}

// Entry is one request in the log.
type Entry struct {
	// Skipped leaves the record out, unless the handler panics or a store fails.
	Skipped bool

	log    *Log
	scope  *request.Scope
	record request.Record
	start  time.Time
	notes  []slog.Attr
}

// Begin starts e, and returns the context for the request's handler.
func (l *Log) Begin(ctx context.Context, e *Entry, in Arrival) context.Context {
	e.log, e.start = l, time.Now()
	log, outer := l.Logger, request.ScopeOf(ctx)
	if log == nil {
		log = slog.Default()
	}
	redactor := l.Redactor
	if redactor == nil {
		redactor = cmp.Or(safelog.Redactor(log), outer.Redactor())
	}

	secrets := appendCredentials(make([]string, 0, 8), in.Header, in.Query, redactor.Record())
	if in.HasBody {
		ctx = learn.Open(ctx, secrets...)
	} else {
		ctx = redact.ContextWithSecrets(ctx, secrets...)
	}
	e.record.Handler = log.Handler()
	e.record.Redactor = redactor.For(ctx)
	e.record.ID = chooseID(first(in.Header[IDHeader]), outer.ID(), e.record.Redactor)
	ctx, e.scope = l.Settings.Begin(ctx, in.Origin, &e.record)
	return ctx
}

// Scope returns the scope that Begin opened.
func (e *Entry) Scope() *request.Scope { return e.scope }

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// chooseID prefers the ID that the request came with, and then that of an outer Logger.
func chooseID(given, inherited string, redactor *redact.Redactor) string {
	switch {
	case IsID(given) && redactor.String(given) == given:
		return given
	case inherited != "":
		return inherited
	}
	var random [16]byte
	var text [32]byte
	binary.LittleEndian.PutUint64(random[:], rand.Uint64())  //nolint:gosec // An ID need only be unique.
	binary.LittleEndian.PutUint64(random[8:], rand.Uint64()) //nolint:gosec // As above.
	hex.Encode(text[:], random[:])
	return string(text[:])
}

// IsID reports whether text is short and plain enough to be logged and sent back as an ID.
func IsID(text string) bool {
	const maxLen = 128
	isOther := func(c rune) bool { return !isLetter(c) && !isDigit(c) && !strings.ContainsRune("-_.:/+=", c) }
	return text != "" && len(text) <= maxLen && !strings.ContainsFunc(text, isOther)
}
