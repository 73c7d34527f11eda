package ratelimit

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// testStore allows everything, or fails.
type testStore struct {
	err      error
	counters []string
}

func (s *testStore) Take(ctx context.Context, counter string, _ Limit, cost int64) (Usage, error) {
	return Usage{Taken: true, Spent: float64(cost)}, s.Reset(ctx, counter)
}

func (s *testStore) Reset(ctx context.Context, counter string) error {
	s.counters = append(s.counters, counter)
	return errors.Join(s.err, ctx.Err())
}

func TestCounterNameFormat(t *testing.T) {
	const golden = "test:b3116af4ffb80fa994b4cabb585f9419"
	s := new(testStore)
	l := mustNew(t, Window(1, time.Hour), WithStore(s, FailClosed))
	l.Allow(t.Context(), ann)
	if err := l.Reset(t.Context(), ann); err != nil || len(s.counters) != 2 || s.counters[0] != golden || s.counters[1] != golden {
		t.Errorf("got %q, %v", s.counters, err)
	}
}

func TestStoreFailure(t *testing.T) {
	for choice, want := range map[OnFailure]int{FailClosed: 0, FailOpen: 1000, FailLocal: 3} {
		synctest.Test(t, func(t *testing.T) {
			var log bytes.Buffer
			s := &testStore{err: errors.New("down")}
			l := mustNew(t, Window(3, time.Hour), WithStore(s, choice), WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
			allowed := 0
			for range 1000 {
				d := l.Allow(t.Context(), ann)
				if d.Allowed {
					allowed++
				}
				if !d.Degraded || (d.Reason == ReasonUnavailable) == (choice == FailLocal) {
					t.Fatalf("choice %d: got %+v", choice, d)
				}
				time.Sleep(time.Millisecond)
			}
			if allowed != want || len(s.counters) > failuresToTrip+2 || strings.Count(log.String(), "error=down") != 1 {
				t.Errorf("choice %d: %d allowed, want %d; the store was asked %d times; the log has %q", choice, allowed, want, len(s.counters), &log)
			}

			s.err = nil
			time.Sleep(probeEvery)
			for range 2 {
				if d := l.Allow(t.Context(), ann); !d.Allowed || d.Degraded {
					t.Errorf("choice %d: with the store back, got %+v", choice, d)
				}
			}
		})
	}
}

func TestHangingUpIsNotAStoreFailure(t *testing.T) {
	l := mustNew(t, Window(3, time.Hour), WithStore(new(testStore), FailOpen))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 * failuresToTrip {
		if d := l.Allow(ctx, ann); d.Allowed || d.Degraded {
			t.Fatalf("got %+v", d)
		}
	}
}

func TestHooks(t *testing.T) {
	var got []Event
	hook := WithHook(func(_ context.Context, e Event) { got = append(got, e) })
	s := new(testStore)
	l := mustNew(t, Window(3, time.Hour), WithStore(s, FailLocal), hook, hook, WithLogger(slog.New(slog.DiscardHandler)))
	for _, c := range []struct {
		cost int64
		err  error
	}{{1, nil}, {4, nil}, {1, errors.New("down")}} {
		got, s.err = nil, c.err
		d := l.AllowN(t.Context(), ann, c.cost)
		if len(got) != 2 || got[1].Limiter != "test" || got[1].Decision != d || !errors.Is(got[1].Err, c.err) {
			t.Errorf("%+v: got %+v for %+v", c, got, d)
		}
	}
}

func TestWhatTheLimiterLogsIsRedacted(t *testing.T) {
	var log bytes.Buffer
	s := &testStore{err: errors.New("dial redis://app:quince7204Lw@cache.example: refused")}
	l := mustNew(t, Window(3, time.Hour), WithStore(s, FailOpen), WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	l.Allow(t.Context(), ann)
	if !strings.Contains(log.String(), "cache.example") || strings.Contains(log.String(), "quince") {
		t.Errorf("the log is %s", &log)
	}
}
