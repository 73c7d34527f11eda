package idempotent_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// crashedStore is a store as a crash has left it. internal/consumertests has the tests in which
// a process really dies.
type crashedStore struct {
	idempotent.Store
	abandoned []string // message IDs
}

func (s crashedStore) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	if op.Flags&idempotent.ClaimUnlessAbandoned != 0 && slices.Contains(s.abandoned, op.RequestID) {
		return idempotent.Result{}, idempotent.ErrNotClaimed
	}
	return s.Store.Do(ctx, op, effect)
}

func TestSuspectsRunOneAtATimeAndOnTheirLastChanceAlone(t *testing.T) {
	for attempts, wantCompany := range map[int]bool{5: true, 2: false} {
		withRig(t, func(t *testing.T, r *rig) {
			suspects := []string{"suspect 1", "suspect 2", "suspect 3"}
			r.store = crashedStore{r.store, suspects}
			var mu sync.Mutex
			var running []string
			hadCompany := false
			r.run(r.consumer(func(_ context.Context, m idempotent.Message) error {
				mu.Lock()
				running = append(running, m.ID)
				count := strings.Count(strings.Join(running, ""), "suspect")
				hadCompany = hadCompany || count > 0 && len(running) > 1
				mu.Unlock()
				if count > 1 {
					t.Error("two suspects ran at once")
				}
				time.Sleep(time.Second)
				mu.Lock()
				defer mu.Unlock()
				running = slices.DeleteFunc(running, func(id string) bool { return id == m.ID })
				return nil
			}, idempotent.WithRetry(attempts, idempotent.Backoff{})), slices.Concat(numbered(40, 0)[:4], keyed(suspects...), numbered(40, 0)[4:]))
			if r.applied() != 43 || hadCompany != wantCompany {
				t.Errorf("with %d attempts, %d messages took effect, and a suspect had company: %t", attempts, r.applied(), hadCompany)
			}
		})
	}
}

func TestASuspectThatOnlyFailsIsNotTakenForAKiller(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.store = crashedStore{r.store, []string{"k/1"}}
		twice := idempotent.WithRetry(2, idempotent.Backoff{})
		for range 3 {
			r.run(r.consumer(declineOnly("k/1"), twice), keyed("k/1"))
			time.Sleep(time.Second)
		}
		r.run(r.consumer(alwaysSucceed, twice), keyed("k/1"))
		r.want("k/1", "retried returned retried returned retried returned applied")
	})
}

// A Kafka consumer has a run for each partition, so far more lanes can be queued than can run.
func TestASuspectsLastChanceIsAloneAmongManyRuns(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.store = crashedStore{r.store, []string{"suspect"}}
		var running atomic.Int64
		c := r.consumer(func(_ context.Context, m idempotent.Message) error {
			defer running.Add(-1)
			before := running.Add(1)
			time.Sleep(time.Second)
			if m.ID == "suspect" && max(before, running.Load()) > 1 {
				t.Error("the suspect did not run alone")
			}
			return nil
		}, idempotent.WithRetry(2, idempotent.Backoff{}))

		var runs sync.WaitGroup
		for partition := range slices.Chunk(numbered(30*64, 0), 64) {
			runs.Go(func() { r.run(c, partition) })
		}
		synctest.Wait()
		r.run(c, keyed("suspect"))
		runs.Wait()
		r.wantOnceInOrder(30*64 + 1)
	})
}

func TestSuspectsFinishBesideAHandlerThatHangs(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		suspects := []string{"suspect 1", "suspect 2"}
		r.store = crashedStore{r.store, suspects}
		c := r.consumer(onBadKeys(waitForContext), idempotent.WithLanes(2), idempotent.WithRetry(2, idempotent.Backoff{}))
		defer r.start(c, deliveriesOf(keyed("bad/1")))()
		synctest.Wait()
		r.run(c, keyed("suspect 1", "suspect 2", "healthy"))
		r.wantOnceInOrder(3)
	})
}
