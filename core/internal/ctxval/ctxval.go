// Package ctxval lets Belay take a framework's own context in place of the request's.
//
// A *gin.Context is a context.Context, but by default it has no deadline, never ends,
// and answers only for string keys of its own. Its adapter therefore stores the
// request's context in it, under the string [Bridge]. [Get] follows that link to find
// one value. [Request] follows it to make a context that can be handed to code which
// knows nothing of the link, such as a database driver or a tracer.
package ctxval

import "context"

// Bridge is the key under which a framework's context holds the request's.
const Bridge = "github.com/belay/belay/request-context"

// liveBridge is a value under [Bridge] that can also find the context that the request
// has now. Other middleware may have replaced the one that was stored, to add a span or
// a deadline.
type liveBridge interface {
	// Current takes a context in which the bridge was found. It returns the request's
	// present context, and whether ctx is the framework's own context for a request
	// in progress, and not a copy or a context derived from it.
	Current(ctx context.Context) (request context.Context, own bool)
}

// sharingBridge is a value under [Bridge] that lets other goroutines read the framework's values.
//
// A context outlives the call that it was given to: a driver dials with it on a goroutine of its
// own, and a store sweeps with it. The framework's context cannot be read there, since the
// framework changes it without a lock, and then uses it for another request.
type sharingBridge interface {
	// Values takes the framework's own context. It returns one that has the same values, and that
	// any goroutine can keep.
	Values(own context.Context) context.Context
}

// Get returns the value of type T that ctx holds under key, or the zero T.
func Get[T any](ctx context.Context, key any) T {
	var value any
	if ctx != nil && ctx != context.Background() {
		value = ctx.Value(key)
		if value == nil {
			value = bridgedValue(ctx, key)
		}
	}
	typed, _ := value.(T)
	return typed
}

func bridgedValue(ctx context.Context, key any) any {
	stored, ok := ctx.Value(Bridge).(context.Context)
	if !ok {
		return nil
	}
	if live, ok := stored.(liveBridge); ok {
		current, _ := live.Current(ctx)
		if value := current.Value(key); value != nil {
			return value
		}
	}
	return stored.Value(key)
}

// Request returns ctx, unless it is a framework's context or is derived from one. It
// then returns a context that also has the values of the request's context.
//
// The framework's own context also gets the request's deadline, and ends when the
// request does. A copy or a derived context keeps its own lifetime, because a handler
// may have made it in order to outlive the request.
//
// Every exported function that passes a caller's context on calls Request first.
func Request(ctx context.Context) context.Context {
	if ctx == nil || ctx == context.Background() {
		return ctx
	}
	stored, ok := ctx.Value(Bridge).(context.Context)
	if !ok {
		return ctx
	}
	current, own := stored, false
	if live, ok := stored.(liveBridge); ok {
		current, own = live.Current(ctx)
	}
	if !own {
		return &merged{Context: ctx, others: [2]context.Context{context.WithoutCancel(current), context.WithoutCancel(stored)}}
	}
	values := ctx
	if sharing, ok := stored.(sharingBridge); ok {
		values = sharing.Values(ctx)
	}
	return &merged{Context: current, others: [2]context.Context{values, context.WithoutCancel(stored)}}
}

// merged is a context that asks two others for the values that it lacks.
type merged struct {
	context.Context
	others [2]context.Context
}

func (m *merged) Value(key any) any {
	if key == Bridge {
		return nil // The link has been followed, so there is no need to follow it again.
	}
	if value := m.Context.Value(key); value != nil {
		return value
	}
	for _, other := range m.others {
		if value := other.Value(key); value != nil {
			return value
		}
	}
	return nil
}
