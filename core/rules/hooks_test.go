package rules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestCheckHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []CheckEvent
		hook := WithCheckHook(func(_ context.Context, e CheckEvent) { got = append(got, e) })
		s := &testStore{set: denying("v1")}
		e := NewEngine(s, hook, hook, WithDryRun(), quiet)
		for i, want := range []struct {
			after      time.Duration
			fromMemory bool
		}{{0, false}, {0, true}, {50 * time.Second, true}, {time.Hour, false}} {
			time.Sleep(want.after)
			got = nil
			event := CheckEvent{Tenant: "t", Decision: e.Check(t.Context(), eve), FromMemory: want.fromMemory}
			if !slices.Equal(got, []CheckEvent{event, event}) {
				t.Errorf("check %d: got %+v, want %+v twice", i, got, event)
			}
		}

		s.change(RuleSet{}, errDown, 0)
		time.Sleep(time.Hour)
		for range 2 { // The second finds the failure in memory.
			e.Check(t.Context(), eve)
			if got[len(got)-1].FromMemory {
				t.Error("a check with no policy is said to be from memory")
			}
		}
	})
}

func TestLoadHook(t *testing.T) {
	errCard := fmt.Errorf("row 4111111111111111: %w", errDown)
	for name, c := range map[string]struct {
		cache    *testCache
		storeErr error
		want     []string
	}{
		"miss":      {new(testCache), nil, []string{"t store 1s <nil>"}},
		"hit":       {&testCache{set: new(denying("v1"))}, nil, []string{"t cache 0s <nil>"}},
		"both fail": {&testCache{hook: func(string) error { return errDown }}, errCard, []string{"t cache 0s down", "t store 1s row [REDACTED]: down"}},
	} {
		bubble(t, name, func(t *testing.T) {
			var got []string
			NewEngine(&testStore{err: c.storeErr, delay: time.Second}, quiet, WithCache(c.cache), WithLoadHook(func(_ context.Context, e LoadEvent) {
				got = append(got, fmt.Sprintf("%s %s %v %v", e.Tenant, e.Source, e.Duration, e.Err))
				if e.Err != nil && !errors.Is(e.Err, errDown) {
					t.Errorf("%v hides its cause", e.Err)
				}
			})).Check(t.Context(), eve)
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
