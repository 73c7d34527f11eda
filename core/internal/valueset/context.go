package valueset

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/internal/ctxval"
)

type contextKey struct{}

// NewContext returns a context that carries f in place of any set in ctx.
func NewContext(ctx context.Context, f *Few) context.Context {
	ctx = context.WithValue(ctx, contextKey{}, f)
	if list := watchers.Load(); list != nil && f != nil {
		for _, w := range *list {
			w.notify(ctx)
		}
	}
	return ctx
}

// FromContext returns the set that ctx carries, or nil.
func FromContext(ctx context.Context) *Few { return ctxval.Get[*Few](ctx, contextKey{}) }

type watcher struct{ notify func(context.Context) }

var (
	watchers         atomic.Pointer[[]*watcher] // replaced whole, so readers need no lock
	changingWatchers sync.Mutex
)

// Watch calls notify with each context that is given a set, until stop is called.
func Watch(notify func(context.Context)) (stop func()) {
	added := &watcher{notify}
	changeWatchers(func(list []*watcher) []*watcher { return append(list, added) })
	return func() {
		changeWatchers(func(list []*watcher) []*watcher {
			return slices.DeleteFunc(list, func(w *watcher) bool { return w == added })
		})
	}
}

// changeWatchers replaces the list with what change makes of a copy of it.
func changeWatchers(change func([]*watcher) []*watcher) {
	changingWatchers.Lock()
	defer changingWatchers.Unlock()
	var list []*watcher
	if current := watchers.Load(); current != nil {
		list = slices.Clone(*current)
	}
	list = change(list)
	watchers.Store(&list)
}
