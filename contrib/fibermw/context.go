package fibermw

import (
	"context"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/core/web"
)

// setContext makes ctx the request's context, and lets Belay find that from c itself.
func setContext(ctx context.Context, c fiber.Ctx) {
	c.SetContext(ctx)
	c.Locals(web.ContextKey, bridge{ctx})
}

// bridge is the value under [web.ContextKey].
type bridge struct{ context.Context }

// Current returns the context that the request has now, and whether ctx is the fiber.Ctx itself
// and not a context that was derived from it.
func (b bridge) Current(ctx context.Context) (context.Context, bool) {
	if c, ok := ctx.(fiber.Ctx); ok {
		return c.Context(), true
	}
	return b.Context, false
}

// Values returns a copy of the locals of own, which is a fiber.Ctx. Fiber keeps them without a lock.
func (b bridge) Values(own context.Context) context.Context {
	copied := &locals{Context: context.Background()}
	if c, ok := own.(fiber.Ctx); ok {
		c.RequestCtx().VisitUserValuesAll(func(key, value any) {
			copied.list = append(copied.list, local{key, value})
		})
	}
	return copied
}

// locals is a context that has the values from fiber.Ctx.Locals.
type locals struct {
	context.Context
	list []local
}

type local struct{ key, value any }

func (l *locals) Value(key any) any {
	for _, entry := range l.list {
		if entry.key == key {
			return entry.value
		}
	}
	return nil
}
