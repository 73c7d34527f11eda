package fibermw

import (
	"log/slog"
	"net/netip"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/core/web"
)

// WithProblemRenderer is [web.WithProblemRenderer] for Fiber. An error from render goes to the
// app's error handler.
func WithProblemRenderer(render func(fiber.Ctx, web.Problem) error) web.Option {
	return native.WithProblemRenderer(func(c fiber.Ctx, problem web.Problem) {
		c.Status(problem.Status)
		if err := render(c, problem); err != nil {
			answerError(c, err)
		}
	})
}

// WithAttrs is [web.WithAttrs] for Fiber. If the log's handler keeps records after it has returned,
// attrs must copy the strings that it takes from c.
func WithAttrs(attrs func(c fiber.Ctx) []slog.Attr) web.LoggerOption { return native.WithAttrs(attrs) }

// WithSkip is [web.WithSkip] for Fiber.
func WithSkip(skip func(fiber.Ctx) bool) web.LoggerOption { return native.WithSkip(skip) }

// WithLocation is [web.WithLocation] for Fiber.
func WithLocation(locate func(c fiber.Ctx, client netip.Addr) (string, error)) web.RulesOption {
	return native.WithLocation(func(c fiber.Ctx, client netip.Addr) (string, error) {
		return cloned(locate(c, client))
	})
}

// WithBankCard is [web.WithBankCard] for Fiber.
func WithBankCard(card func(fiber.Ctx) (string, error)) web.RulesOption {
	return native.WithBankCard(func(c fiber.Ctx) (string, error) { return cloned(card(c)) })
}

// WithLimitPerKey is [web.WithLimitPerKey] for Fiber.
func WithLimitPerKey(key func(fiber.Ctx) (string, error)) web.RateLimitOption {
	return native.WithLimitPerKey(func(c fiber.Ctx) (string, error) { return cloned(key(c)) })
}

// WithCost is [web.WithCost] for Fiber.
func WithCost(cost func(fiber.Ctx) (int64, error)) web.RateLimitOption { return native.WithCost(cost) }

// WithKeyFromFunc is [web.WithKeyFromFunc] for Fiber.
func WithKeyFromFunc(key func(fiber.Ctx) (string, error)) web.IdempotentOption {
	return native.WithKeyFromFunc(func(c fiber.Ctx) (string, error) { return cloned(key(c)) })
}

// WithKeyScope is [web.WithKeyScope] for Fiber.
func WithKeyScope(scope func(fiber.Ctx) string) web.IdempotentOption {
	return native.WithKeyScope(func(c fiber.Ctx) string { return strings.Clone(scope(c)) })
}

// cloned copies a string that may lie in Fiber's buffers.
func cloned(text string, err error) (string, error) { return strings.Clone(text), err }
