package web

import (
	"log/slog"
	"net/netip"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/internal/nativefront"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/request"
)

// nativeOption is an option that only the middleware M of one [Native] takes. Config is that
// kind of middleware's configuration, which all adapters share.
type nativeOption[M, Config any] struct {
	name  string
	apply func(*M, *Config)
}

// applyNative applies opt if it is an option of m's own, and reports whether it was.
func applyNative[M, Config any](opt any, m *M, config *Config) bool {
	native, ok := opt.(nativeOption[M, Config])
	if ok {
		native.apply(m, config)
	}
	return ok
}

// These methods let a nativeOption stand among the others. Only another adapter calls them.

func (o nativeOption[M, Config]) applyLogger(*loggerConfig)         { o.refuse() }
func (o nativeOption[M, Config]) applyRules(*rulesConfig)           { o.refuse() }
func (o nativeOption[M, Config]) applyRateLimit(*rateLimitConfig)   { o.refuse() }
func (o nativeOption[M, Config]) applyIdempotent(*idempotentConfig) { o.refuse() }

func (o nativeOption[M, Config]) refuse() {
	checkOption(false, o.name, "this option belongs to another adapter")
}

func newNativeOption[M, Config any](name string, hasFunc bool, apply func(*M, *Config)) nativeOption[M, Config] {
	checkOption(hasFunc, name, "the function is nil")
	return nativeOption[M, Config]{name, apply}
}

// WithProblemRenderer is [WithProblemRenderer] for a C.
func (*Native[C]) WithProblemRenderer(render func(C, Problem)) Option {
	checkOption(render != nil, "WithProblemRenderer", "the function is nil")
	return Option{func(f *httpfront.Front) {
		f.Settings.Renderer = nativefront.Renderer[C](func(c C, p httpfront.Problem) { render(c, Problem(p)) })
	}}
}

// WithAttrs is [WithAttrs] for a C.
func (*Native[C]) WithAttrs(attrs func(C) []slog.Attr) LoggerOption {
	return newNativeOption("WithAttrs", attrs != nil, func(m *nativefront.Logger[C], _ *loggerConfig) {
		m.Attrs = append(m.Attrs, attrs)
	})
}

// WithSkip is [WithSkip] for a C.
func (*Native[C]) WithSkip(skip func(C) bool) LoggerOption {
	return newNativeOption("WithSkip", skip != nil, func(m *nativefront.Logger[C], _ *loggerConfig) {
		m.Skip = skip
	})
}

// WithLocation is [WithLocation] for a C.
func (*Native[C]) WithLocation(locate func(C, netip.Addr) (string, error)) RulesOption {
	return newNativeOption("WithLocation", locate != nil, func(m *nativefront.Rules[C], _ *rulesConfig) {
		m.Gate.Location = locate
	})
}

// WithBankCard is [WithBankCard] for a C.
func (*Native[C]) WithBankCard(card func(C) (string, error)) RulesOption {
	return newNativeOption("WithBankCard", card != nil, func(m *nativefront.Rules[C], _ *rulesConfig) {
		m.Gate.BankCard = refusingOnError(card)
	})
}

// WithLimitPerKey is [WithLimitPerKey] for a C.
func (*Native[C]) WithLimitPerKey(key func(C) (string, error)) RateLimitOption {
	return newNativeOption("WithLimitPerKey", key != nil, func(m *nativefront.RateLimit[C], c *rateLimitConfig) {
		c.countBy("WithLimitPerKey", gate.ByKey)
		m.Gate.Key = refusingOnError(key)
	})
}

// WithCost is [WithCost] for a C.
func (*Native[C]) WithCost(cost func(C) (int64, error)) RateLimitOption {
	return newNativeOption("WithCost", cost != nil, func(m *nativefront.RateLimit[C], _ *rateLimitConfig) {
		m.Gate.Cost = refusingOnError(cost)
	})
}

// WithKeyFromFunc is [WithKeyFromFunc] for a C.
func (*Native[C]) WithKeyFromFunc(key func(C) (string, error)) IdempotentOption {
	return newNativeOption("WithKeyFromFunc", key != nil, func(m *nativefront.Idempotent[C], c *idempotentConfig) {
		c.setSource(once.KeySource{Option: "WithKeyFromFunc", Func: true})
		m.Key = key
	})
}

// WithKeyScope is [WithKeyScope] for a C.
func (*Native[C]) WithKeyScope(scope func(C) string) IdempotentOption {
	return newNativeOption("WithKeyScope", scope != nil, func(m *nativefront.Idempotent[C], c *idempotentConfig) {
		c.Scoped = true
		m.KeyScope = scope
	})
}

// refusingOnError turns the error of a program's function into a refusal. The error itself is
// dropped, since it may quote the value that the function was looking for.
func refusingOnError[C, T any](find func(C) (T, error)) func(C) (T, *request.Refusal) {
	return func(c C) (T, *request.Refusal) {
		value, err := find(c)
		if err != nil {
			return value, gate.ErrUnreadable
		}
		return value, nil
	}
}
