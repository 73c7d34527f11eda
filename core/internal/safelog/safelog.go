// Package safelog makes sure that what Belay logs itself is redacted, whichever
// logger the program gave it.
//
// Every record that a package in core writes goes through [Logger]:
//
//	safelog.Logger(c.log).ErrorContext(ctx, "rules: the store failed", "error", err)
//
// The redactor is the service's own if the logger has one, even inside other
// handlers, and otherwise the default.
package safelog

import (
	"log/slog"
	"sync/atomic"

	"github.com/belay/belay/core/internal/probe"
	"github.com/belay/belay/core/redact"
)

// Logger returns log behind a redacting handler. A nil log means [slog.Default].
// Call it for each record, so that a new default logger takes effect.
func Logger(log *slog.Logger) *slog.Logger { return lookUp(log).redacted }

// Redactor returns the redactor that log uses, also if its redacting handler is
// inside other handlers. If there are several, the result knows the keys of all.
// It is nil, which means the default redactor, if log has none of its own. A nil
// log means [slog.Default].
//
// It takes a few nanoseconds for a logger that it has seen lately.
func Redactor(log *slog.Logger) *redact.Redactor { return lookUp(log).redactor }

// entry is what is known of one logger.
type entry struct {
	log      *slog.Logger
	redactor *redact.Redactor
	redacted *slog.Logger
	// underDefault is the default redactor when the entry was made. A combined
	// redactor can include its keys.
	underDefault *redact.Redactor
}

// recent holds the latest loggers. A program gives Belay very few, and when it
// gives more, the oldest entry makes room.
var (
	recent   [16]atomic.Pointer[entry]
	nextSlot atomic.Uint32
)

func lookUp(log *slog.Logger) *entry {
	if log == nil {
		log = slog.Default()
	}
	currentDefault := redact.Default()
	for i := range recent {
		e := recent[i].Load()
		if e != nil && e.log == log && e.underDefault == currentDefault {
			return e
		}
	}
	r := redactorIn(log.Handler())
	e := &entry{log: log, redactor: r, redacted: slog.New(r.Handler(log.Handler())), underDefault: currentDefault}
	slot := (nextSlot.Add(1) - 1) % uint32(len(recent))
	recent[slot].Store(e)
	return e
}

func redactorIn(h slog.Handler) *redact.Redactor {
	found := probe.Handlers(h)
	if len(found) > 0 {
		return found[0].(probe.Combiner[*redact.Redactor]).Combine(found[1:])
	}
	// A program's own handler can name its redactor with this method.
	if named, ok := h.(interface{ Redactor() *redact.Redactor }); ok {
		return named.Redactor()
	}
	return nil
}
