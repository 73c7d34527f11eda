package outboxtests

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// numbered returns n messages over that many keys. Their IDs sort as they are to come.
func numbered(prefix string, n, keys int) (messages []message) {
	for i := range n {
		messages = append(messages, message{Topic: "events", ID: fmt.Sprintf("%s%06d", prefix, i), Key: fmt.Sprint(prefix, i%keys)})
	}
	return messages
}

// firstsByKey returns each key's IDs as a consumer would apply them: without repeats.
func firstsByKey(messages []message) map[string][]string {
	byKey := make(map[string][]string)
	for _, m := range messages {
		if !slices.Contains(byKey[m.Key], m.ID) {
			byKey[m.Key] = append(byKey[m.Key], m.ID)
		}
	}
	return byKey
}

// The lease is so short that the relays keep taking it from each other in mid-round.
func TestOrderPerKeyHoldsWithRivalRelaysAndRandomFailures(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		var b broker
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(6, 1)) //nolint:gosec // Seeded, so that a failure repeats.
		flaky := func(ctx context.Context, m message) error {
			mu.Lock()
			roll := random.IntN(50)
			mu.Unlock()
			switch roll {
			case 0:
				return errRefused
			case 1:
				panic("the broker's client broke")
			case 2:
				return errors.Join(b.publish(ctx, m), errors.New("the reply was lost"))
			case 3:
				time.Sleep(30 * time.Millisecond)
			}
			return b.publish(ctx, m)
		}
		var o *sqlstore.Outbox
		for range 3 {
			o = newOutbox(f.store(sqlstore.WithLease(10 * time.Millisecond)))
			relay(t, o, flaky)
		}
		sent := numbered("k", 300, 20)
		for part := range slices.Chunk(sent, 100) {
			f.enqueue(o, part...)
		}
		f.awaitCount("belay_outbox", 0)
		equal(t, "the order", firstsByKey(b.messages()), firstsByKey(sent))
	})
}

func TestOneRelayWorksAndAnotherTakesOverWhenItStops(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		var first, second broker
		lease := sqlstore.WithLease(time.Hour) // Only a resignation can end it.
		o := newOutbox(f.store(lease))
		stop := relay(t, o, first.publish)
		f.awaitCount("belay_leaders", 2)
		relay(t, newOutbox(f.store(lease)), second.publish)
		for _, m := range events("a1", "a2", "a3", "a4", "a5") {
			f.enqueue(o, m)
			f.awaitCount("belay_outbox", 0)
		}
		stop()
		f.enqueue(o, events("a6")...)
		f.awaitCount("belay_outbox", 0)
		equal(t, "by the first", first.ids(), []string{"a1", "a2", "a3", "a4", "a5"})
		equal(t, "by the second", second.ids(), []string{"a6"})
	})
}

func TestAFrozenRelayIsReplacedAndTheIDStaysTheSame(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		lease := sqlstore.WithLease(200 * time.Millisecond)
		o := newOutbox(f.store(lease))
		f.enqueue(o, message{Topic: "events", Key: "a"})
		held, thaw := make(chan string, 1), make(chan struct{})
		defer close(thaw)
		relay(t, o, func(_ context.Context, m message) error {
			held <- m.ID
			<-thaw
			return nil
		})
		id := <-held

		var b broker
		relay(t, newOutbox(f.store(lease)), b.publish)
		await(t, "published", b.ids, []string{id})
	})
}

func TestARelayThatStopsDeletesWhatItHasPublished(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		o := newOutbox(f.store())
		f.enqueue(o, events("a1", "a2", "a3")...)
		ctx, cancel := context.WithCancel(t.Context())
		wantErr(t, o.Relay(ctx, func(ctx context.Context, m message) error {
			if m.ID == "a2" {
				cancel()
			}
			return ctx.Err()
		}), context.Canceled)
		equal(t, "left", f.rows("SELECT message_id, attempts FROM belay_outbox ORDER BY seq"), []string{`"a2" "0"`, `"a3" "0"`})
	})
}

// SQLite has one writer, so its transactions commit in the order of their rows.
func TestALateCommitIsNotSkippedAndHoldsUpNothing(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		var b broker
		var refused atomic.Bool
		o := newOutbox(f.store())
		commit, _ := f.begin(o, events("a1")...)
		relay(t, o, func(ctx context.Context, m message) error {
			if !refused.Swap(true) {
				return errRefused
			}
			return b.publish(ctx, m)
		})
		for _, n := range []int{1, 2, 3, 7, 100} { // Each size has its own plan.
			f.enqueue(o, numbered("b", n, 1)...)
			f.awaitCount("belay_outbox", 0)
		}
		commit()
		f.enqueue(o, events("a2")...)
		await(t, "published", func() []string { return b.ids()[113:] }, []string{"a1", "a2"})
	})
}

func TestARefusedMessageHoldsBackOnlyItsKey(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		var b broker
		var mended, reported atomic.Bool
		o := newOutbox(f.store(), sqlstore.WithRelayHook(func(_ context.Context, e sqlstore.RelayEvent) {
			if errors.Is(e.Err, errRefused) && e.Message.ID == "keyless" {
				reported.Store(true)
			}
		}))
		held := numbered("a", 600, 1) // More than a batch.
		rest := []message{{Topic: "t", ID: "keyless"}, {Topic: "t", ID: "other"}}
		f.enqueue(o, slices.Concat(held, rest)...)
		relay(t, o, func(ctx context.Context, m message) error {
			if (m.ID == held[0].ID || m.ID == "keyless") && !mended.Load() {
				return errRefused
			}
			return b.publish(ctx, m)
		})
		f.awaitCount("belay_outbox WHERE attempts > 1", 2)
		f.enqueue(o, events("b1")...)
		f.awaitCount("belay_outbox", 601)
		equal(t, "published", b.ids(), []string{"other", "b1"})
		equal(t, "the cause", f.rows("SELECT DISTINCT last_error FROM belay_outbox WHERE attempts > 0"), []string{`"refused the card ************1111"`})
		equal(t, "reported", reported.Load(), true)
		backlog, err := o.Backlog(t.Context())
		if err != nil || backlog.Messages != 601 || backlog.Failing != 2 || backlog.Lag <= 0 || backlog.Lag > time.Hour {
			t.Errorf("the backlog is %+v, %v", backlog, err)
		}

		mended.Store(true)
		f.awaitCount("belay_outbox", 0)
		equal(t, "the held key", firstsByKey(b.messages())["a0"], firstsByKey(held)["a0"])
		backlog, err = o.Backlog(t.Context())
		must(t, err)
		equal(t, "the backlog", backlog, sqlstore.Backlog{})
	})
}

func TestRetriesThatHangHoldUpNoOtherKey(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		var b broker
		var tries atomic.Int32
		o := newOutbox(f.store(), sqlstore.WithPublishers(1), sqlstore.WithPublishTimeout(time.Hour))
		f.enqueue(o, events("a1")...)
		relay(t, o, func(ctx context.Context, m message) error {
			if m.Key != "a" {
				return b.publish(ctx, m)
			}
			if tries.Add(1) > 1 {
				<-ctx.Done()
			}
			return errRefused
		})
		await(t, "tries", tries.Load, 2)
		f.enqueue(o, events("a2", "b1")...)
		await(t, "published", b.ids, []string{"b1"})
	})
}

func TestPublishingIsLimitedInTimeAndInNumber(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		o := newOutbox(f.store(), sqlstore.WithPublishers(3), sqlstore.WithPublishTimeout(20*time.Millisecond))
		f.enqueue(o, numbered("k", 12, 12)...)
		var calls gauge
		var tried sync.Map
		relay(t, o, func(ctx context.Context, m message) error {
			if _, again := tried.LoadOrStore(m.ID, true); again {
				return nil
			}
			defer calls.enter(3)()
			<-ctx.Done()
			return ctx.Err()
		})
		f.awaitCount("belay_outbox", 0)
		equal(t, "calls at once", calls.peak.Load(), 3)
	})
}

func TestAKeysLargeMessagesAreReadOneAtATime(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		o, sent := newOutbox(f.store(), sqlstore.WithMaxMessageSize(16<<20)), events("a1", "a2", "a3")
		sent[0].Value = make([]byte, 8<<20)
		sent[1].Value = sent[0].Value
		f.enqueue(o, sent...)
		left := make(chan int, 3)
		relay(t, o, func(context.Context, message) error {
			left <- f.count("belay_outbox")
			return nil
		})
		equal(t, "rows at each call", []int{<-left, <-left, <-left}, []int{3, 2, 1})
	})
}

func TestTheRelayWaitsOutAnOutage(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		var b broker
		var outages atomic.Int32
		via, line := f.behindProxy()
		o := newOutbox(via.store(), sqlstore.WithRelayHook(func(_ context.Context, e sqlstore.RelayEvent) {
			if errors.Is(e.Err, idempotent.ErrUnavailable) {
				outages.Add(1)
			}
		}))
		f.enqueue(o, events("a1", "a2", "a3")...)
		cut := sync.OnceFunc(func() { line.Down.Store(true) })
		relay(t, o, func(ctx context.Context, m message) error {
			cut() // So what is published cannot be deleted.
			return b.publish(ctx, m)
		})
		await(t, "the outage to outlast any refusal", func() bool { return outages.Load() > 5 }, true)
		f.enqueue(o, events("a4")...)
		line.Down.Store(false)
		f.awaitCount("belay_outbox", 0)
		equal(t, "published", firstsByKey(b.messages())["a"], []string{"a1", "a2", "a3", "a4"})
	})
}

func TestARelayWithoutItsTableSaysSo(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		f.exec("DROP TABLE belay_outbox")
		f.exec("DROP TABLE belay_idempotency")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := newOutbox(f.store()).Relay(ctx, new(broker).publish)
		if !strings.Contains(err.Error(), "belay_") || errors.Is(err, idempotent.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	})
}

func TestARelayThatHasWorkedOutlastsRefusals(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		var b broker
		var refusals atomic.Int32
		o := newOutbox(f.store(), sqlstore.WithRelayHook(func(_ context.Context, e sqlstore.RelayEvent) {
			if e.Err != nil {
				refusals.Add(1)
			}
		}))
		relay(t, o, b.publish)
		f.enqueue(o, events("a1")...)
		f.awaitCount("belay_outbox", 0)
		f.exec("CREATE TRIGGER readonly BEFORE DELETE ON belay_outbox BEGIN SELECT RAISE(FAIL, 'read only'); END")
		f.enqueue(o, events("a2")...)
		await(t, "refusals", func() bool { return refusals.Load() >= 5 }, true)
		f.exec("DROP TRIGGER readonly")
		f.awaitCount("belay_outbox", 0)
	})
}

// gauge measures how many calls overlap.
type gauge struct{ now, peak atomic.Int32 }

// enter waits until want calls have overlapped, so that a slow machine reaches it too.
func (g *gauge) enter(want int32) (leave func()) {
	n := g.now.Add(1)
	for peak := g.peak.Load(); peak < n && !g.peak.CompareAndSwap(peak, n); {
		peak = g.peak.Load()
	}
	g.await(want)
	time.Sleep(5 * time.Millisecond) // For any that should not come.
	return func() { g.now.Add(-1) }
}

func (g *gauge) await(peak int32) {
	for end := time.Now().Add(10 * time.Second); g.peak.Load() < peak && time.Now().Before(end); {
		time.Sleep(time.Millisecond)
	}
}
