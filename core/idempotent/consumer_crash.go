package idempotent

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	origin "github.com/belay/belay/core/internal/delivery"
)

// How a consumer counts crashes.
//
// A process that dies leaves the keys of all its running messages abandoned. One of those
// messages may have killed it, so each becomes a suspect when it is delivered again. A store
// that claims inside the effect's transaction would leave no such trace, so the first messages
// of a run, among which a killer will come again, are claimed with ClaimDurably.
//
// In a process, suspects run one at a time. Before a suspect runs, the consumer sets a crash
// marker for it, and clears the marker if the process survives. The markers that are found set
// therefore count the crashes in which no other suspect was running. The run that could set the
// last marker also stops the consumer's other lanes, so that a message is given up only for a
// crash in which it ran alone.
//
// A marker is an ordinary key, so this needs nothing of a store's schema. To set it is to claim
// and free it: if the claim was not its first, it was set already. To clear it is to do the
// same with a TTL that ends at once.
const (
	// minCrashWindow is the fewest new messages of a run that are claimed durably.
	minCrashWindow = 128
	crashMarkerTTL = 24 * time.Hour
	// givenUpTTL is how long a message that was given up for crashing is dead-lettered
	// without another run, if its broker delivers it again.
	givenUpTTL = time.Hour
	// maxSuspectTurn is the longest that one suspect keeps the others waiting.
	maxSuspectTurn = 5 * time.Minute
)

// suspectTurn is held while a suspect runs. It belongs to the process, as a crash does. A suspect
// never waits for it in a lane, since the suspect that has the turn may be waiting for that lane.
var suspectTurn sync.Mutex

var errOtherSuspect = errors.New("idempotent: another message that was interrupted by a crash is being tried")

// suspect is the state of a message whose key was found abandoned.
type suspect struct {
	// crashes is how many markers were found set.
	crashes int
	// counted is true once a marker was found clear. That marker is this delivery's.
	counted bool
}

// crashWindowSize covers all the messages that can have been running at a crash, twice over.
func (c *Consumer) crashWindowSize() int {
	return max(minCrashWindow, 2*c.lanes*c.batchSize)
}

// markerLimit is how many markers make a dead letter. The crash that made the message a
// suspect was its first attempt, but is never enough by itself.
func (r *run) markerLimit() int { return max(r.attempts-1, 1) }

func (r *run) crashMarker(d *delivery, index int) string {
	return Key(r.namespace, d.key, "crash", strconv.Itoa(index))
}

// givenUpKey is completed when a message is given up for crashing. It names the message's
// position, so that a copy which a person publishes later runs again.
func (r *run) givenUpKey(d *delivery) string {
	return Key(r.namespace, d.key, "crashed", d.message.digest(r.namespace))
}

// trySuspect runs a suspect with a crash marker set, or gives it up if it has used them all.
func (a *attempt) trySuspect(ctx context.Context) outcome {
	d := a.delivery
	if !suspectTurn.TryLock() {
		return outcome{mustWait, errOtherSuspect}
	}
	endTurn := atLatestAfter(maxSuspectTurn, suspectTurn.Unlock)
	defer endTurn()

	if o, settled := a.checkSuspect(ctx); settled {
		return o
	}
	for s := d.suspect; s.crashes < a.markerLimit(); s.crashes++ {
		if o, wasSet := a.tryWithMarker(ctx); !wasSet {
			return o
		}
	}
	return a.giveUpSuspect(ctx)
}

// checkSuspect finds the reasons not to run a suspect: another instance has it, or it has
// been given up already.
func (a *attempt) checkSuspect(ctx context.Context) (o outcome, settled bool) {
	d := a.delivery
	switch err := a.lookUp(ctx, d.key); {
	case err == nil:
		return outcome{kind: wasDuplicate}, true
	case !errors.Is(err, ErrNotClaimed):
		return refusalOutcome(err), true
	case origin.IsRequestedRetry(ctx):
		return outcome{}, false
	}
	switch err := a.lookUp(ctx, a.givenUpKey(d)); {
	case err == nil:
		return a.crashOutcome(), true
	case !errors.Is(err, ErrNotClaimed):
		return refusalOutcome(err), true
	}
	return outcome{}, false
}

// tryWithMarker sets the suspect's next marker and runs the handler, unless a crash had
// left that marker set.
func (a *attempt) tryWithMarker(ctx context.Context) (o outcome, wasSet bool) {
	s := a.delivery.suspect
	if s.crashes == a.markerLimit()-1 {
		resume := a.limit.pauseOthers(ctx)
		defer resume()
	}
	marker := a.crashMarker(a.delivery, s.crashes)
	claims, err := a.touch(ctx, marker, crashMarkerTTL)
	if err != nil {
		return refusalOutcome(err), false
	}
	if claims > 1 && !s.counted {
		return outcome{}, true
	}
	s.counted = true

	o = a.callStore(ctx)
	if o.kind != tookEffect { // A message that has taken effect is never a suspect again.
		a.clearMarker(ctx, marker)
	}
	return o, false
}

// clearMarker is tried even at a shutdown. If it fails, one crash too many is counted.
func (r *run) clearMarker(ctx context.Context, marker string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeLimitGrace)
	defer cancel()
	_, _ = r.touch(ctx, marker, time.Millisecond)
}

func (a *attempt) giveUpSuspect(ctx context.Context) outcome {
	d := a.delivery
	// A marker is also set while another instance is running the suspect. Unlike a look-up, a
	// claim waits for that instance's transaction.
	probe := Op{Key: d.key, TTL: a.ttl, Flags: ClaimUnlessAbandoned}
	_, err := a.store.Do(ctx, probe, func(context.Context) ([]byte, error) { return nil, errProbe })
	if err == nil {
		return outcome{kind: wasDuplicate}
	}
	if !errors.Is(err, ErrNotClaimed) {
		d.suspect = nil
		return refusalOutcome(err)
	}

	op := Op{Key: a.givenUpKey(d), TTL: givenUpTTL, Source: a.opSource}
	if _, err := a.store.Do(ctx, op, func(context.Context) ([]byte, error) { return nil, nil }); err != nil {
		return refusalOutcome(err)
	}
	// A retry of the dead letter gets all of its attempts again.
	for index := range d.suspect.crashes {
		a.clearMarker(ctx, a.crashMarker(d, index))
	}
	return a.crashOutcome()
}

func (a *attempt) crashOutcome() outcome {
	d := a.delivery
	d.attempts = a.markerLimit() + 1
	return outcome{cannotRun, fmt.Errorf("%w, %d times", ErrCrashed, d.attempts)}
}

// atLatestAfter calls f once: when the returned function is called, or after d.
func atLatestAfter(d time.Duration, f func()) (now func()) {
	timer := time.AfterFunc(d, f)
	return func() {
		if timer.Stop() {
			f()
		}
	}
}
