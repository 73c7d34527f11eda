package relay

import (
	"context"
	"time"
)

// deleteDelay is the longest that a published row waits to be deleted while its turn goes on.
const deleteDelay = 50 * time.Millisecond

// Config is what a [Scheduler] works with.
type Config struct {
	Table Table
	// Publish returns nil if the row is to be deleted. It is called concurrently.
	Publish func(context.Context, Row) *Refusal
	// Publishers limits the first attempts that run at once, and also the retries.
	// Up to Stragglers more of each kind may run, if they are unusually slow.
	Publishers, Stragglers int
	// Interval is the pause between two looks at an idle table.
	Interval time.Duration
}

// Scheduler publishes a table's rows. One goroutine calls its methods, except where they
// say otherwise.
type Scheduler struct {
	Config
	search
	lanes          lanes
	groupSize      int // how many lanes the next query lists
	retry          retryClock
	commits        commits
	fresh, retries *publishers
	unsettled      results // that the table does not have yet
	signals        chan struct{}
}

// New returns a scheduler whose publishers stop when ctx ends.
func New(ctx context.Context, c Config) *Scheduler {
	s := &Scheduler{
		Config:    c,
		lanes:     lanes{byName: make(map[string]*lane)},
		groupSize: maxGroup,
		signals:   make(chan struct{}, 1),
	}
	newPublishers := func() *publishers {
		return &publishers{
			ctx: ctx, publish: c.Publish, turnEnded: s.signal,
			limit: c.Publishers, maxStragglers: c.Stragglers, typicalTime: firstTypicalTime,
		}
	}
	s.fresh, s.retries = newPublishers(), newPublishers()
	return s
}

// Signals has a value when [Scheduler.Step] should be called before its pause is over.
func (s *Scheduler) Signals() <-chan struct{} { return s.signals }

func (s *Scheduler) signal() {
	select {
	case s.signals <- struct{}{}:
	default:
	}
}

// Step records what the publishers have done, and gives them more to do. It never waits
// for them. It returns how long to pause before the next step. If it fails, nothing is
// lost, and a later step takes up the work.
func (s *Scheduler) Step(ctx context.Context) (time.Duration, error) {
	if err := s.settle(ctx); err != nil {
		return 0, err
	}
	s.noticeCommits()
	if err := s.Table.Read(ctx, s.startWork); err != nil {
		return 0, err
	}
	return s.pause(), nil
}

func (s *Scheduler) startWork(ctx context.Context, r Reader) error {
	if err := s.startRetries(ctx, r); err != nil {
		return err
	}
	if !s.Table.Indexed() {
		s.lanes.forgetQueue()
		return s.startUnindexed(ctx, r)
	}
	if err := s.findLanes(ctx, r); err != nil {
		return err
	}
	return s.startTurns(ctx, r)
}

// pause returns the time until something is due. Work for which there is no room is not
// due: room comes when a turn ends, and that sends a signal.
func (s *Scheduler) pause() time.Duration {
	now := time.Now()
	next := now.Add(s.Interval)
	if len(s.lanes.byName) > 0 {
		next = earliest(next, now.Add(deleteDelay))
	}
	if s.retries.room() > 0 {
		next = earliest(next, s.retry.due)
	}
	canStart := s.fresh.room() > 0
	switch {
	case !s.Table.Indexed():
		if canStart {
			next = earliest(next, s.tailDue)
		}
	case canStart && len(s.lanes.queue) > 0:
		return 0
	case !s.lanes.wantMore():
	case s.tail.behind || s.quickPasses > 0:
		return 0
	default:
		next = earliest(next, earliest(s.tailDue, s.sweepDue))
	}
	return max(next.Sub(now), 0)
}

// settle writes the publishers' results to the table, and then lets their lanes go on.
// Deleting comes first, so that a held row is the first of its lane.
func (s *Scheduler) settle(ctx context.Context) error {
	s.fresh.collect(&s.unsettled)
	s.retries.collect(&s.unsettled)
	if len(s.unsettled.published) > 0 {
		if err := s.Table.Delete(ctx, s.unsettled.published); err != nil {
			return err
		}
		s.unsettled.published = nil
	}
	began := time.Now()
	if err := s.holdRefused(ctx); err != nil {
		return err
	}
	took := time.Since(began)

	succeeded, failed := 0, 0
	for _, t := range s.unsettled.ended {
		switch {
		case !t.lane.retrying:
		case t.refusal == nil:
			succeeded++
		default:
			failed++
		}
		s.endTurn(t)
	}
	s.retry.ended(succeeded, failed, took)
	s.unsettled.ended = nil
	return nil
}

// holdRefused writes one statement for all the rows that were refused alike.
func (s *Scheduler) holdRefused(ctx context.Context) error {
	alike := make(map[Refusal][]int64)
	for _, t := range s.unsettled.ended {
		if t.refusal != nil {
			alike[*t.refusal] = append(alike[*t.refusal], t.rows[0].Seq)
		}
	}
	for why, seqs := range alike {
		delay := retryBackoff.Delay(why.Attempts)
		if err := s.Table.Hold(ctx, seqs, why, delay); err != nil {
			return err
		}
		s.retry.held(delay)
	}
	return nil
}

// endTurn queues a lane again if it may have rows to publish, and otherwise forgets it.
func (s *Scheduler) endTurn(t *turn) {
	l := t.lane
	if !s.Table.Indexed() {
		s.tailDue = time.Time{}
	}
	mayHaveMore := l.deep || l.grown || l.retrying || len(t.rows) > 0
	if t.refusal != nil || !mayHaveMore {
		delete(s.lanes.byName, l.name)
		return
	}
	l.retrying = false
	s.lanes.queue = append(s.lanes.queue, l)
}

// Stalled reports whether calls of Publish are running, and none has returned for that long.
func (s *Scheduler) Stalled(long time.Duration) bool {
	freshBusy, freshProgress := s.fresh.activity()
	retriesBusy, retriesProgress := s.retries.activity()
	return (freshBusy || retriesBusy) && time.Since(latest(freshProgress, retriesProgress)) > long
}

// Suspend is a step for a relay that does not have the lease. No further call of Publish
// starts, and the results so far are recorded. A later [Scheduler.Step] begins afresh.
func (s *Scheduler) Suspend(ctx context.Context) error {
	s.fresh.abandon()
	s.retries.abandon()
	err := s.settle(ctx)
	s.lanes.forgetQueue()
	s.search = search{}
	return err
}

// Finish waits for the publishers, whose context must have ended, and records their results.
func (s *Scheduler) Finish(ctx context.Context) error {
	s.fresh.goroutines.Wait()
	s.retries.goroutines.Wait()
	return s.settle(ctx)
}
