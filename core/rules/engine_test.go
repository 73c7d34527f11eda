package rules

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var (
	errDown = errors.New("down")
	quiet   = WithLogger(slog.New(slog.DiscardHandler))
	eve     = Request{Tenant: "t", Account: "eve"}
	ann     = Request{Tenant: "t", Account: "ann"}
)

func logged() (*bytes.Buffer, Option) {
	var log bytes.Buffer
	return &log, WithLogger(slog.New(slog.NewTextHandler(&log, nil)))
}

// denying returns rules that deny eve under an ID.
func denying(id string) RuleSet { return RuleSet{Deny: []Rule{{ID: id, Accounts: texts("eve")}}} }

// testStore has rules for the tenant "t". It reads them, and then takes delay to answer.
type testStore struct {
	mu    sync.Mutex
	set   RuleSet
	err   error
	delay time.Duration
	loads atomic.Int64
}

func (s *testStore) Load(ctx context.Context, tenant string) (set RuleSet, err error) {
	s.loads.Add(1)
	s.mu.Lock()
	if err = s.err; tenant == "t" {
		set = s.set
	}
	delay := s.delay
	s.mu.Unlock()
	time.Sleep(delay)
	return set, errors.Join(err, ctx.Err())
}

func (s *testStore) change(set RuleSet, err error, delay time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set, s.err, s.delay = set, err, delay
}

func (s *testStore) wantLoads(t *testing.T, want int64) {
	t.Helper()
	synctest.Wait()
	if got := s.loads.Load(); got != want {
		t.Fatalf("%d loads, want %d", got, want)
	}
}

func wantRule(t *testing.T, e *Engine, id string) {
	t.Helper()
	if d := e.Check(t.Context(), eve); d != (Decision{Reason: ReasonDenied, RuleID: id}) {
		t.Errorf("got %+v, want a denial by %q", d, id)
	}
}

func wantUnavailable(t *testing.T, e *Engine) {
	t.Helper()
	if d := e.Check(t.Context(), ann); d.Err == nil || d != (Decision{Reason: ReasonUnavailable, Err: d.Err}) {
		t.Errorf("got %+v, want unavailable", d)
	}
}

func invalidate(t *testing.T, e *Engine) {
	t.Helper()
	if err := e.Invalidate(t.Context(), "t"); err != nil {
		t.Fatal(err)
	}
}

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestFailuresDeny(t *testing.T) {
	for want, load := range map[string]func() (RuleSet, error){
		"no row for [REDACTED]": func() (RuleSet, error) { return RuleSet{}, errors.New("no row for 4111111111111111") },
		"has no condition":      func() (RuleSet, error) { return RuleSet{Deny: []Rule{{ID: "a"}}}, nil },
		"deadline exceeded":     func() (RuleSet, error) { time.Sleep(time.Minute); return RuleSet{}, nil },
		"panic: boom":           func() (RuleSet, error) { panic("boom") },
		"ended its goroutine":   func() (RuleSet, error) { runtime.Goexit(); return RuleSet{}, nil },
	} {
		bubble(t, want, func(t *testing.T) {
			log, option := logged()
			wantUnavailable(t, NewEngine(StoreFunc(func(context.Context, string) (RuleSet, error) { return load() }), option))
			if !strings.Contains(log.String(), want) {
				t.Errorf("the log has %q", log)
			}
			time.Sleep(time.Minute)
		})
	}
}

func TestCancelledContextDeniesEvenWhenWarm(t *testing.T) {
	e := NewEngine(Static{})
	ctx, cancel := context.WithCancel(t.Context())
	before := e.Check(ctx, ann)
	cancel()
	if after := e.Check(ctx, ann); !before.Allowed || after != (Decision{Err: context.Canceled}) {
		t.Errorf("got %+v, then %+v", before, after)
	}
}

func TestLongTenantIsRefused(t *testing.T) {
	e := NewEngine(Static{})
	for n, want := range map[int]Decision{MaxTenantLen: {Allowed: true, Reason: ReasonNoMatch}, MaxTenantLen + 1: {Reason: ReasonBadTenant}} {
		if d := e.Check(t.Context(), Request{Tenant: strings.Repeat("x", n)}); d != want {
			t.Errorf("%d bytes: got %+v", n, d)
		}
	}
}

func TestColdChecksShareOneDetachedLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &testStore{set: denying("v1"), delay: time.Second}
		e := NewEngine(s, WithTTL(time.Millisecond))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond*10)
		defer cancel()
		if d := e.Check(ctx, eve); d != (Decision{Err: ctx.Err()}) {
			t.Errorf("the caller that gave up got %+v", d)
		}
		var checks sync.WaitGroup
		for range 50 {
			checks.Go(func() { wantRule(t, e, "v1") })
		}
		checks.Wait()
		s.wantLoads(t, 1)
	})
}

func TestInvalidateBeatsALoadInFlight(t *testing.T) {
	for name, secondLoad := range map[string]time.Duration{"old load ends last": 0, "old load ends first": 2 * time.Second} {
		bubble(t, name, func(t *testing.T) {
			s := &testStore{set: denying("old"), delay: time.Second}
			e := NewEngine(s)
			go wantRule(t, e, "old")
			s.wantLoads(t, 1) // It has read the old rules, and not yet returned them.

			s.change(denying("new"), nil, secondLoad)
			invalidate(t, e)
			go wantRule(t, e, "new")
			time.Sleep(1500 * time.Millisecond)
			wantRule(t, e, "new")
			s.wantLoads(t, 2)
		})
	}
}

func TestTTLs(t *testing.T) {
	bubble(t, "a busy tenant reloads in the background", func(t *testing.T) {
		s := &testStore{set: denying("v1")}
		e := NewEngine(s)
		wantRule(t, e, "v1")
		s.change(denying("v2"), nil, time.Second)
		time.Sleep(47 * time.Second)
		wantRule(t, e, "v1")
		s.wantLoads(t, 1)
		time.Sleep(2 * time.Second)
		wantRule(t, e, "v1")
		time.Sleep(2 * time.Second)
		s.wantLoads(t, 2)
		wantRule(t, e, "v2")
	})
	bubble(t, "an idle tenant waits", func(t *testing.T) {
		s := &testStore{set: denying("v1")}
		e := NewEngine(s, WithStaleFor(time.Hour))
		wantRule(t, e, "v1")
		s.change(denying("v2"), nil, time.Second)
		time.Sleep(time.Minute)
		wantRule(t, e, "v2")
	})
	bubble(t, "no rules are kept for less", func(t *testing.T) {
		s := new(testStore)
		e := NewEngine(s)
		e.Check(t.Context(), eve)
		e.Check(t.Context(), eve)
		s.wantLoads(t, 1)
		s.change(denying("v1"), nil, 0)
		time.Sleep(10 * time.Second)
		wantRule(t, e, "v1")
	})
}

func TestFailingStoreIsNotHammered(t *testing.T) {
	for name, c := range map[string]struct {
		tenant func(int) string
		most   int64
	}{
		"one tenant":  {func(int) string { return "t" }, 10},
		"new tenants": {func(i int) string { return fmt.Sprint(i) }, outageTenants + 101},
	} {
		bubble(t, name, func(t *testing.T) {
			s := &testStore{err: errDown}
			e := NewEngine(s, quiet)
			for i := range 2000 {
				if e.Check(t.Context(), Request{Tenant: c.tenant(i)}).Allowed {
					t.Fatal("allowed")
				}
				time.Sleep(5 * time.Millisecond)
			}
			if loads := s.loads.Load(); loads > c.most {
				t.Errorf("%d loads in ten seconds, want at most %d", loads, c.most)
			}
			s.change(denying("back"), nil, 0)
			time.Sleep(loadBackoff.Max)
			wantRule(t, e, "back")
		})
	}
}

func TestLoadsAtOnceAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &testStore{delay: time.Second}
		e := NewEngine(s)
		var checks sync.WaitGroup
		for i := range 3 * maxLoads {
			checks.Go(func() {
				if d := e.Check(t.Context(), Request{Tenant: fmt.Sprint(i)}); !d.Allowed {
					t.Errorf("got %+v", d)
				}
			})
		}
		s.wantLoads(t, maxLoads)
		checks.Wait()
	})
}

func TestStale(t *testing.T) {
	outage := func(t *testing.T, set RuleSet, err error, opts ...Option) (*Engine, *testStore) {
		s := &testStore{set: denying("v1")}
		e := NewEngine(s, append(opts, quiet)...)
		wantRule(t, e, "v1")
		s.change(set, err, 0)
		time.Sleep(2 * time.Minute)
		return e, s
	}
	wantStale := func(t *testing.T, e *Engine) {
		t.Helper()
		if d := e.Check(t.Context(), eve); d != (Decision{Reason: ReasonDenied, RuleID: "v1", Stale: true}) {
			t.Errorf("got %+v, want the last good policy", d)
		}
		synctest.Wait()
	}
	bubble(t, "is off by default", func(t *testing.T) {
		e, _ := outage(t, RuleSet{}, errDown)
		wantUnavailable(t, e)
	})
	bubble(t, "ends on time", func(t *testing.T) {
		e, _ := outage(t, RuleSet{}, errDown, WithStaleFor(time.Hour))
		wantStale(t, e)
		time.Sleep(59*time.Minute - time.Millisecond)
		wantStale(t, e)
		time.Sleep(time.Millisecond)
		wantUnavailable(t, e)
	})
	bubble(t, "ends when the store is back", func(t *testing.T) {
		e, s := outage(t, RuleSet{}, errDown, WithStaleFor(time.Hour))
		wantStale(t, e)
		s.change(denying("v2"), nil, time.Second)
		time.Sleep(loadBackoff.Max)
		wantStale(t, e)
		time.Sleep(2 * time.Second)
		wantRule(t, e, "v2")
	})
	bubble(t, "yields to Invalidate", func(t *testing.T) {
		e, _ := outage(t, RuleSet{}, errDown, WithStaleFor(time.Hour))
		wantStale(t, e)
		invalidate(t, e)
		wantUnavailable(t, e)
	})
	bubble(t, "does not hide bad rules", func(t *testing.T) {
		e, _ := outage(t, RuleSet{Deny: []Rule{{}}}, nil, WithStaleFor(time.Hour))
		wantUnavailable(t, e)
	})
}

func TestMadeUpTenantsEvictOnlyEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &testStore{set: denying("v1")}
		e := NewEngine(s, WithMaxTenants(8))
		wantRule(t, e, "v1")
		for i := range 200 {
			e.Check(t.Context(), Request{Tenant: fmt.Sprint(i)})
		}
		wantRule(t, e, "v1")
		s.wantLoads(t, 201)
		held := 0
		for range e.memory.slots.Range {
			held++
		}
		if held != 9 {
			t.Errorf("%d tenants in memory, want 9", held)
		}
	})
}

func TestBusyTenantStaysAndEqualRulesShareAPolicy(t *testing.T) {
	var loads atomic.Int64
	e := NewEngine(StoreFunc(func(context.Context, string) (RuleSet, error) {
		loads.Add(1)
		return denying("v1"), nil
	}), WithMaxTenants(8), WithTTL(time.Hour))
	for i := range 100 {
		wantRule(t, e, "v1")
		e.Check(t.Context(), Request{Tenant: fmt.Sprint(i)})
	}
	if loads.Load() != 101 || e.memory.withRules.Len() != 8 {
		t.Errorf("%d loads and %d tenants in memory, want 101 and 8", loads.Load(), e.memory.withRules.Len())
	}
	if e.memory.get("t").policy != e.memory.get("99").policy {
		t.Error("equal rules were compiled twice")
	}
}

func TestDryRun(t *testing.T) {
	log, option := logged()
	e := NewEngine(Static{"t": denying("v1")}, WithDryRun(), option)
	if d := e.Check(t.Context(), ann); d != (Decision{Allowed: true, Reason: ReasonNoMatch}) || log.Len() > 0 {
		t.Errorf("got %+v, and the log has %q", d, log)
	}
	d := e.Check(t.Context(), Request{Tenant: "t", Account: "eve", BankCard: "4111111111111111"})
	if d != (Decision{Allowed: true, Reason: ReasonDenied, RuleID: "v1", DryRun: true}) {
		t.Errorf("got %+v", d)
	}
	if !strings.Contains(log.String(), "rule_id=v1") || strings.Contains(log.String(), "41111111") {
		t.Errorf("the log has %q", log)
	}
}

func TestStrictSignals(t *testing.T) {
	e := NewEngine(Static{"t": denying("v1")}, WithStrictSignals())
	if d := e.Check(t.Context(), Request{Tenant: "t"}); d != (Decision{Reason: ReasonMissingSignal, RuleID: "v1"}) {
		t.Errorf("got %+v", d)
	}
}

func TestWarmCheckAllocatesNothing(t *testing.T) {
	set := newWorld(3).set(100)
	for bits := range 129 {
		set.Deny = append(set.Deny, Rule{IPs: texts(fmt.Sprint("::/", bits)), Accounts: texts("eve")})
	}
	key := cardKey(t, "k")
	if !raceDetector { // It makes pools forget.
		hash, _ := key.Hash("4111111111111111")
		set.Deny = append(set.Deny, Rule{BankCards: texts(hash)})
	}
	e := NewEngine(Static{"t": set}, WithStrictSignals(), WithCardKeys(key), WithTTL(time.Hour))
	r := Request{Tenant: "t", Account: "a1", Nickname: " Köſς1", IP: netip.IPv6Unspecified(), Location: "l1", BankCard: "4000 0000 0000 0001"}
	if n := testing.AllocsPerRun(100, func() { e.Check(t.Context(), r) }); n != 0 || e.Check(t.Context(), r).Reason == ReasonUnavailable {
		t.Errorf("%v allocations for %+v", n, e.Check(t.Context(), r))
	}
}

func TestBadOptionsPanicAtConstruction(t *testing.T) {
	for name, option := range map[string]Option{
		"WithTTL": WithTTL(0), "WithEmptyTTL": WithEmptyTTL(-1), "WithStaleFor": WithStaleFor(1 << 62), "WithLoadTimeout": WithLoadTimeout(0),
		"WithMaxTenants": WithMaxTenants(0), "WithCache": WithCache(nil), "WithCardKeys": WithCardKeys(nil),
		"WithCheckHook": WithCheckHook(nil), "WithLoadHook": WithLoadHook(nil),
	} {
		func() {
			defer func() {
				if p := fmt.Sprint(recover()); !strings.Contains(p, name) {
					t.Errorf("%s: got %s", name, p)
				}
			}()
			NewEngine(Static{}, option)
		}()
	}
}
