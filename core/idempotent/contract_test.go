package idempotent_test

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/idempotent/storetest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // The contract's tests mostly wait for leases. The flag exists.
	m.Run()
}

func TestMemoryStoreContract(t *testing.T) {
	t.Parallel()
	s := idempotent.NewMemoryStore()
	storetest.Run(t, func(*testing.T, time.Duration) idempotent.Store { return s })
}

func TestTieredContract(t *testing.T) {
	t.Parallel()
	authority, front := idempotent.NewMemoryStore(), idempotent.NewMemoryStore()
	storetest.Run(t, func(*testing.T, time.Duration) idempotent.Store {
		return idempotent.NewTiered(authority, idempotent.WithFront(front), idempotent.WithLocalCache(1<<20))
	})
}

// decorated is a store as telemetry wraps it: it has only Do, and derives both contexts.
type decorated struct{ next idempotent.Store }

func (d decorated) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	type span struct{}
	return d.next.Do(context.WithValue(ctx, span{}, "outer"), op, func(ctx context.Context) ([]byte, error) {
		ctx, end := context.WithCancel(context.WithValue(ctx, span{}, "inner"))
		defer end()
		return effect(ctx)
	})
}

// Each handle has a front of its own, which the other's results reach only by a replay.
func TestDecoratedTiersContract(t *testing.T) {
	t.Parallel()
	authority := decorated{idempotent.NewMemoryStore()}
	storetest.Run(t, func(*testing.T, time.Duration) idempotent.Store {
		front := decorated{idempotent.NewMemoryStore()}
		return decorated{idempotent.NewTiered(authority, idempotent.WithFront(front), idempotent.WithLocalCache(1<<20))}
	})
}
