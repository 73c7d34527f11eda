package backoff

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestThePauseDoublesUpToItsMaximum(t *testing.T) {
	policy := Policy{Base: time.Second, Max: 5 * time.Second}
	for failures, want := range map[int]time.Duration{
		math.MinInt: time.Second,
		1:           time.Second,
		2:           2 * time.Second,
		3:           4 * time.Second,
		4:           5 * time.Second,
		math.MaxInt: 5 * time.Second,
	} {
		if got := policy.Delay(failures); got != want {
			t.Errorf("after %d failures the pause is %v, want %v", failures, got, want)
		}
	}
	if got := (Policy{Base: time.Second}).Delay(100); got != time.Hour {
		t.Errorf("with no maximum the pause is %v, want an hour", got)
	}
}

func TestJitterTakesOffAtMostItsShare(t *testing.T) {
	policy := Policy{Base: time.Second, Jitter: 0.25}
	seen := map[time.Duration]bool{}
	for range 1000 {
		pause := policy.Delay(1)
		if pause < 750*time.Millisecond || pause > time.Second {
			t.Fatalf("the pause is %v", pause)
		}
		seen[pause] = true
	}
	if len(seen) < 100 {
		t.Errorf("1000 pauses had only %d lengths", len(seen))
	}
}

func TestNoSettingGivesAPauseOutOfRange(t *testing.T) {
	durations := []time.Duration{math.MinInt64, -1, 0, 1, time.Second, math.MaxInt64}
	jitters := []float64{math.Inf(-1), -3, 0, 1, 3, math.Inf(1), math.NaN()}
	for _, base := range durations {
		for _, longest := range durations {
			for _, jitter := range jitters {
				policy := Policy{Base: base, Max: longest, Jitter: jitter}
				for failures := range 100 {
					pause := policy.Delay(failures)
					if pause < 0 || longest > 0 && pause > longest {
						t.Fatalf("%+v pauses for %v after %d failures", policy, pause, failures)
					}
				}
			}
		}
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		policy := Policy{Base: 2 * time.Second}
		start := time.Now()
		if !policy.Wait(ctx, 1) {
			t.Error("the first pause was cut short")
		}
		if policy.Wait(ctx, 2) {
			t.Error("the second pause outlasted its context")
		}
		if took := time.Since(start); took != 3*time.Second {
			t.Errorf("the pauses took %v", took)
		}
	})
}
