package relay

import (
	"context"
	"slices"
	"time"
)

// sweepPause is the shortest pause between two steps of a sweep that is in no hurry.
const sweepPause = time.Second

// search is the state of the three searches for lanes.
type search struct {
	tail          tail
	tailDue       time.Time
	tailFoundRows bool // whether the tail's last read found a row
	sweep         Sweep
	swept         time.Time
	sweepDue      time.Time
	// quickPasses is how many more times the sweep must reach the end of the index before
	// it has seen every row that the tail skipped.
	quickPasses int
}

// findLanes runs the searches that are due.
func (s *Scheduler) findLanes(ctx context.Context, r Reader) error {
	now := time.Now()
	sweepIsDue := s.quickPasses > 0 || !now.Before(s.sweepDue)
	if sweepIsDue && s.lanes.wantMore() {
		if err := s.stepSweep(ctx, r); err != nil {
			return err
		}
	}
	// A quick sweep can fill the queue each time, so the tail has twice the room.
	hasExtraRoom := s.quickPasses > 0 && s.lanes.newcomers < 2*enoughNewcomers && len(s.lanes.byName) < maxLanes
	hasRoom := s.lanes.wantMore() || hasExtraRoom
	tailIsDue := s.tail.behind || s.tailFoundRows || !now.Before(s.tailDue)
	if tailIsDue && hasRoom {
		return s.readTail(ctx, r)
	}
	return nil
}

func (s *Scheduler) readTail(ctx context.Context, r Reader) error {
	found, admitted, err := s.tail.read(ctx, r, &s.lanes)
	if err != nil {
		return err
	}
	s.tailFoundRows = found > 0
	s.tailDue = time.Now().Add(s.commits.pauseAfter(found, s.Interval))

	fewAreNew := admitted < tailPage/8
	if !s.tail.behind || !fewAreNew {
		return nil
	}
	last, err := r.Last(ctx)
	if err != nil {
		return err
	}
	sweepIsCheaper := last-s.tail.cursor > int64(tailPage+max(s.sweep.cost, s.sweep.lastCost))
	if sweepIsCheaper {
		s.tail.cursor = last
		s.quickPasses = 1
		if s.sweep.after != "" {
			s.quickPasses++ // The pass in progress has left some lanes behind it.
		}
	}
	return nil
}

func (s *Scheduler) stepSweep(ctx context.Context, r Reader) error {
	sweep := s.sweep // A step that fails is taken again.
	firsts, ended, err := sweep.Step(ctx, r.LanesAfter)
	if err != nil {
		return err
	}
	// The tail will come to the lanes past its cursor, and in the order of their age.
	firsts = slices.DeleteFunc(firsts, func(e Entry) bool { return e.Seq > s.tail.cursor })
	missed, err := s.lanes.admit(ctx, r, firsts)
	if err != nil {
		return err
	}
	if missed > 0 && s.quickPasses == 0 {
		last, err := r.Last(ctx)
		if err != nil {
			return err
		}
		s.tail.rewind(last)
	}
	if ended && s.quickPasses > 0 {
		s.quickPasses--
	}
	s.sweep = sweep
	s.swept = time.Now()
	s.sweepDue = s.swept.Add(max(s.Interval, sweepPause))
	return nil
}

// noticeCommits brings the searches forward if a commit was announced.
func (s *Scheduler) noticeCommits() {
	if s.commits.announced.Swap(false) {
		s.tailDue = time.Time{}
		s.sweepDue = s.swept.Add(sweepPause) // The transaction may be older than the gaps.
	}
}
