package ctxval_test

import (
	"context"
	"testing"
	"time"

	"github.com/belay/belay/core/internal/ctxval"
)

type key string

// framework behaves as a *gin.Context does: it never ends, and has only string keys.
type framework struct {
	context.Context
	request context.Context
	keys    map[string]any
}

func (f *framework) Value(k any) any {
	name, _ := k.(string)
	return f.keys[name]
}

type bridge struct {
	context.Context
	owner *framework
}

func (b bridge) Current(ctx context.Context) (context.Context, bool) {
	return b.owner.request, ctx == b.owner
}

// newFramework returns a context whose request got a span and a deadline after the
// bridge was stored.
func newFramework(t *testing.T) (*framework, context.CancelFunc) {
	stored := context.WithValue(t.Context(), key("early"), "scope")
	current, cancel := context.WithTimeout(context.WithValue(t.Context(), key("late"), "span"), time.Hour)
	t.Cleanup(cancel)
	f := &framework{Context: context.Background(), request: current, keys: map[string]any{"user": "ann"}}
	f.keys[ctxval.Bridge] = bridge{stored, f}
	return f, cancel
}

func TestValuesAreFoundThroughTheBridge(t *testing.T) {
	f, _ := newFramework(t)
	for _, ctx := range []context.Context{f, context.WithoutCancel(f)} {
		for k, want := range map[any]string{key("early"): "scope", key("late"): "span", "user": "ann", key("absent"): ""} {
			if got := ctxval.Get[string](ctx, k); got != want {
				t.Errorf("Get(%v) is %q, want %q", k, got, want)
			}
			if got, _ := ctxval.Request(ctx).Value(k).(string); got != want {
				t.Errorf("Request has %q under %v, want %q", got, k, want)
			}
		}
	}
}

func TestOnlyTheFrameworksOwnContextEndsWithTheRequest(t *testing.T) {
	f, cancel := newFramework(t)
	own, detached := ctxval.Request(f), ctxval.Request(context.WithoutCancel(f))
	detachedLater := ctxval.Request(context.WithoutCancel(own))
	if _, ok := own.Deadline(); !ok {
		t.Error("the request's deadline is missing")
	}
	cancel()
	if own.Err() == nil || detached.Err() != nil || detachedLater.Err() != nil {
		t.Errorf("own: %v; detached: %v; detached later: %v", own.Err(), detached.Err(), detachedLater.Err())
	}
}

func TestABridgeCanBeAPlainContext(t *testing.T) {
	stored := context.WithValue(t.Context(), key("early"), "scope")
	f := &framework{Context: context.Background(), keys: map[string]any{ctxval.Bridge: stored}}
	if ctxval.Get[string](f, key("early")) != "scope" || ctxval.Request(f).Value(key("early")) != "scope" {
		t.Error("the stored context was not asked")
	}
}

func TestAnOrdinaryContextIsLeftAlone(t *testing.T) {
	for _, ctx := range []context.Context{nil, context.Background(), t.Context()} {
		if ctxval.Request(ctx) != ctx || ctxval.Get[string](ctx, key("absent")) != "" {
			t.Errorf("%v was changed", ctx)
		}
	}
}
