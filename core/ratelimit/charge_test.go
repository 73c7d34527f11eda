package ratelimit

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/internal/marks"
)

func wantRemaining(t *testing.T, l *Limiter, want int64, why string) {
	t.Helper()
	if got := l.AllowN(t.Context(), ann, 0).Remaining; got != want {
		t.Errorf("%+v: %s, but %d remain and not %d", l.limit, why, got, want)
	}
}

func settle(t *testing.T, c *Charge, cost int64) {
	t.Helper()
	if err := c.Settle(t.Context(), cost); err != nil {
		t.Fatal(err)
	}
}

func TestSettling(t *testing.T) {
	for _, limit := range []Limit{Window(10, time.Hour), Lockout(10, time.Hour), Smooth(10, time.Hour, 10)} {
		synctest.Test(t, func(t *testing.T) {
			ctx, l := t.Context(), mustNew(t, limit)
			l.AllowN(ctx, ann, 2)
			c := l.Charge(ctx, ann, 5)
			settle(t, c, 1)
			settle(t, c, 1)
			if err := c.Refund(ctx); !errors.Is(err, ErrSettled) {
				t.Errorf("a second settlement gave %v", err)
			}
			wantRemaining(t, l, 7, "only the first settlement counts")

			settle(t, l.Charge(ctx, ann, 8), 0)
			wantRemaining(t, l, 7, "a refused charge has nothing to refund")

			c = l.Charge(ctx, ann, 5)
			if err := l.Reset(ctx, ann); err != nil {
				t.Fatal(err)
			}
			l.AllowN(ctx, ann, 6)
			settle(t, c, 0)
			wantRemaining(t, l, 4, "a reset has already given the charge back")

			early, long := l.Charge(ctx, ann, 3), l.Charge(ctx, ann, 1)
			time.Sleep(time.Hour)
			l.AllowN(ctx, ann, 6)
			settle(t, early, 0)
			wantRemaining(t, l, 4, "time has already given the charge back")

			settle(t, long, 8)
			if d := l.Allow(ctx, ann); d.Allowed {
				t.Errorf("%+v: a true cost past the limit was not spent: %+v", limit, d)
			} else {
				time.Sleep(d.RetryAfter)
			}
			if d := l.Allow(ctx, ann); !d.Allowed {
				t.Errorf("%+v: waiting did not clear the excess: %+v", limit, d)
			}
			if l.Charge(ctx, ann, 0).Settle(ctx, -1) == nil {
				t.Error("a negative cost was accepted")
			}
		})
	}
}

func TestASmoothRefundIsWholeBehindABacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := mustNew(t, Smooth(1, time.Second, 100))
		l.AllowN(t.Context(), ann, 50)
		c := l.Charge(t.Context(), ann, 10)
		time.Sleep(20 * time.Second)
		settle(t, c, 0)
		wantRemaining(t, l, 70, "only the backlog had drained")
	})
}

// A second limiter is charged each request's final cost from the start. The first must
// never have more left than that one.
func TestARefundNeverCreatesAllowance(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 3)) //nolint:gosec // Seeded on purpose.
			limit := Smooth(1, time.Second, 1000)
			ctx, l, hindsight := t.Context(), mustNew(t, limit), mustNew(t, limit)
			type open struct {
				*Charge
				final int64
			}
			var charges []open
			for range 60 {
				switch rng.IntN(3) {
				case 0:
					cost := 1 + rng.Int64N(10)
					c := open{l.Charge(ctx, ann, cost), rng.Int64N(2) * rng.Int64N(cost+1)}
					hindsight.AllowN(ctx, ann, c.final)
					charges = append(charges, c)
				case 1:
					time.Sleep(time.Duration(rng.IntN(8)) * time.Second)
				case 2:
					if len(charges) > 0 {
						c := charges[rng.IntN(len(charges))]
						settle(t, c.Charge, c.final)
					}
				}
				got, most := l.AllowN(ctx, ann, 0).Remaining, hindsight.AllowN(ctx, ann, 0).Remaining
				if got > most {
					t.Fatalf("seed %d: %d remain, and with hindsight only %d would", seed, got, most)
				}
			}
		})
	}
}

func TestAStoreThatCannotSettleIsReportedOnce(t *testing.T) {
	var log bytes.Buffer
	l := mustNew(t, Window(9, time.Hour), WithStore(new(testStore), FailClosed), WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for range 3 {
		if err := l.Charge(t.Context(), ann, 1).Refund(t.Context()); !errors.Is(err, errNoSettler) {
			t.Errorf("got %v", err)
		}
	}
	if strings.Count(log.String(), "ratelimit.Settler") != 1 {
		t.Errorf("the log is %s", &log)
	}
}

func TestAChargeCountedLocallyIsRefundedLocally(t *testing.T) {
	l := mustNew(t, Window(9, time.Hour), WithStore(&testStore{err: errors.New("down")}, FailLocal), WithLogger(slog.New(slog.DiscardHandler)))
	l.Allow(t.Context(), ann)
	settle(t, l.Charge(t.Context(), ann, 5), 0)
	wantRemaining(t, l, 8, "the store is down")
}

func TestDryRun(t *testing.T) {
	var log bytes.Buffer
	l := mustNew(t, Window(3, time.Hour), WithDryRun(), WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	for _, c := range []struct {
		cost int64
		want Reason
	}{{2, ReasonWithinLimit}, {2, ReasonLimited}, {4, ReasonNeverFits}, {1, ReasonWithinLimit}} {
		d := l.AllowN(t.Context(), ann, c.cost)
		if !d.Allowed || d.Reason != c.want || d.DryRun != (c.want != ReasonWithinLimit) {
			t.Errorf("%+v: got %+v", c, d)
		}
	}
	if strings.Count(log.String(), "dry run") != 1 {
		t.Errorf("the log is %s", &log)
	}
}

func TestMarksAreSharedAndWrittenSeldom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := t.Context(), newSlowStore(t, 0)
		here := marks.Of(mustNew(t, Window(1, time.Hour), WithStore(store, FailClosed)))
		there := marks.Of(mustNew(t, Window(1, time.Hour), WithStore(store, FailClosed)))
		for range 60 {
			here.Add(ctx, "a", 8*time.Hour)
			time.Sleep(time.Minute)
		}
		if store.takes.Load() != 1 {
			t.Errorf("the mark was written %d times in an hour", store.takes.Load())
		}
		time.Sleep(8*time.Hour - time.Minute)
		if !here.HasLocally("a") || there.HasLocally("a") || !there.HasShared(ctx, "a") || there.HasShared(ctx, "b") {
			t.Error("the mark is not known for its whole life, or another one is")
		}
		time.Sleep(time.Hour)
		if here.HasLocally("a") || there.HasShared(ctx, "a") {
			t.Error("the mark did not expire")
		}
	})
}
