package redact

import (
	"log/slog"
	"slices"

	"github.com/belay/belay/core/internal/scan"
	"github.com/belay/belay/core/internal/typeplan"
)

// redactingHandler is one of this package's slog handlers.
type redactingHandler interface {
	// given returns the redactor that the handler was made with, or nil.
	given() *Redactor
	// Redactor returns the redactor that the handler uses now.
	Redactor() *Redactor
	// under returns the handler with the redactor r, which knows more values than its own.
	under(r *Redactor) slog.Handler
}

// combine returns a redactor for a logger that has several redacting handlers.
// It is the first handler's redactor if that knows the keys of them all, and
// otherwise a copy of it that does.
func combine(first redactingHandler, others []slog.Handler) *Redactor {
	base := first.given().orDefault()
	settings := *base.settings
	for _, other := range others {
		names := other.(redactingHandler).given().orDefault().settings.Names
		settings.Keys = appendMissing(settings.Keys, names.Keys)
		settings.Phone = appendMissing(settings.Phone, names.Phone)
	}
	known := base.settings.Names
	if len(settings.Keys) == len(known.Keys) && len(settings.Phone) == len(known.Phone) {
		return first.given()
	}
	engine, err := scan.New(settings)
	if err != nil {
		return first.given() // New has accepted each of the keys, so this does not happen.
	}
	engine.Values.AddAll(&base.engine.Values)
	combined := *base
	combined.engine, combined.settings = engine, &settings
	combined.plans = typeplan.NewCache(base.plans.Rules(), engine)
	combined.original = &combined
	return &combined
}

// appendMissing returns list and those of keys that it lacks. It does not change list.
func appendMissing(list, keys []string) []string {
	list = slices.Clip(list)
	for _, key := range keys {
		if !slices.Contains(list, key) {
			list = append(list, key)
		}
	}
	return list
}
