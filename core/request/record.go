package request

import (
	"context"
	"log/slog"
	"sync"

	"github.com/belay/belay/core/internal/safelog"
	"github.com/belay/belay/core/redact"
)

// Record is a request's access record while the request is in progress. The Logger
// middleware fills in the fields, and gives it to [Settings.Begin]. It is for adapters.
type Record struct {
	// ID is the request's ID.
	ID string
	// Redactor knows the request's own credentials.
	Redactor *redact.Redactor
	// Handler receives the request's log records.
	Handler slog.Handler

	makeLogger    sync.Once
	requestLogger *slog.Logger

	// A time-out middleware can leave inner ones running after the record is written.
	mu      sync.Mutex
	notes   []slog.Attr
	alerted bool
	closed  bool
}

func (r *Record) logger() *slog.Logger {
	r.makeLogger.Do(func() {
		r.requestLogger = slog.New(r.Redactor.Handler(r.Handler)).With("request_id", r.ID)
	})
	return r.requestLogger
}

// RedactedLogger returns log behind a redacting handler, for an adapter's records that belong to
// no request. The redactor is log's own, even if that is inside other handlers, or else the
// default. A nil log means [slog.Default]. It is for adapters.
func RedactedLogger(log *slog.Logger) *slog.Logger { return safelog.Logger(log) }

func defaultLogger(ctx context.Context) *slog.Logger {
	log := slog.Default()
	return slog.New(safelog.Redactor(log).For(ctx).Handler(log.Handler()))
}

// Close returns the notes, which are not yet redacted, and whether any was an alert. The
// record takes no more after that.
func (r *Record) Close() (notes []slog.Attr, alerted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	return r.notes, r.alerted
}

func (r *Record) add(key, value string, alert bool) bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	r.alerted = r.alerted || alert
	for i := range r.notes {
		if r.notes[i].Key == key {
			r.notes[i].Value = slog.StringValue(value)
			return true
		}
	}
	if r.notes == nil {
		const usual = 6 // two from the rules, and four from idempotency
		r.notes = make([]slog.Attr, 0, usual)
	}
	r.notes = append(r.notes, slog.String(key, value))
	return true
}

// Note puts a field in the request's access record, if it has one. The value is redacted
// and cut like any other, and is left out if it is empty. A second note under one key
// replaces the first.
func (s *Scope) Note(key, value string) { s.accessRecord().add(key, value, false) }

// Alert is [Scope.Note] for a failure that an operator must hear of, such as the outage of
// a store. The record is then written even if the Logger middleware was told to skip it.
//
// It returns false if there is no record, or it has been written. Unless something else
// logs the failure, the caller must.
func (s *Scope) Alert(key, value string) bool { return s.accessRecord().add(key, value, true) }
