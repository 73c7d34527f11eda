package relay

import (
	"context"
	"slices"
	"time"
)

const (
	// batchRows is about how many rows are loaded at once.
	batchRows = 1024
	// batchLanes is how many lanes get their turns at once, and maxGroup how many of them
	// are listed by one query.
	batchLanes = 512
	maxGroup   = 128

	// A turn has up to minTurnRows, or if its lane is deep, its share of sharedRows. Longer
	// turns are cheaper, since each begins by passing what the database still has of the
	// lane's deleted rows. A turn has at least one row, whatever the size of that.
	sharedRows   = 8192
	minTurnRows  = 16
	maxTurnRows  = 512
	maxTurnBytes = 1 << 20

	// rowOverhead is what a row takes in memory, beside its value and headers.
	rowOverhead = 256
)

// batch is turns whose rows have been chosen, but not loaded yet.
type batch struct {
	turns []*turn
	seqs  []int64
	room  int // in bytes
}

func (b *batch) full() bool { return b.room <= 0 || len(b.seqs) >= batchRows }

// add gives l a turn with the first of entries, and returns how many of them it took.
func (b *batch) add(l *lane, entries []Entry) int {
	t := &turn{lane: l}
	for _, e := range entries {
		size := e.Size + rowOverhead
		if len(t.rows) > 0 && t.bytes+size > maxTurnBytes {
			break
		}
		t.rows = append(t.rows, Row{Seq: e.Seq})
		t.bytes += size
		b.seqs = append(b.seqs, e.Seq)
	}
	b.turns = append(b.turns, t)
	b.room -= t.bytes
	return len(t.rows)
}

// load reads the turns' messages. It leaves out a row that has been deleted meanwhile.
func (b *batch) load(ctx context.Context, r Reader) error {
	if len(b.seqs) == 0 {
		return nil
	}
	rows, err := r.Load(ctx, b.seqs)
	if err != nil {
		return err
	}
	bySeq := make(map[int64]*Row, len(rows))
	for i := range rows {
		bySeq[rows[i].Seq] = &rows[i]
	}
	for _, t := range b.turns {
		t.rows = slices.DeleteFunc(t.rows, func(row Row) bool { return bySeq[row.Seq] == nil })
		for i, row := range t.rows {
			t.rows[i] = *bySeq[row.Seq]
		}
	}
	return nil
}

func byLane(entries []Entry) map[string][]Entry {
	groups := make(map[string][]Entry)
	for _, e := range entries {
		groups[e.Lane] = append(groups[e.Lane], e)
	}
	return groups
}

// startTurns gives turns to the lanes at the front of the queue. If it fails, they stay there.
func (s *Scheduler) startTurns(ctx context.Context, r Reader) error {
	front := min(len(s.lanes.queue), batchLanes)
	if front == 0 {
		return nil
	}
	deepShare := min(max(sharedRows/len(s.lanes.byName), minTurnRows), maxTurnRows)
	b := batch{room: s.fresh.room()}
	served := make(map[*lane]bool)
	waiting := slices.Clone(s.lanes.queue[:front])
	for len(waiting) > 0 && !b.full() {
		group := nextGroup(waiting, s.groupSize)
		share := minTurnRows
		if group[0].deep {
			share = deepShare
		}
		before := len(served)
		if err := b.list(ctx, r, group, share, served); err != nil {
			return err
		}
		// A query that did not reach all its lanes has met deep ones, and read rows that their
		// turns cannot take. A smaller group has a smaller limit.
		reached := len(served) - before
		if reached < len(group) {
			s.groupSize = 2 * max(reached, 1)
		} else if len(group) > 1 {
			s.groupSize *= 2
		}
		s.groupSize = min(s.groupSize, maxGroup)
		waiting = slices.DeleteFunc(waiting, func(l *lane) bool { return served[l] })
	}
	if err := b.load(ctx, r); err != nil {
		return err
	}
	s.lanes.dequeue(front, served)
	s.fresh.add(b.turns)
	return nil
}

// nextGroup returns the first of the waiting lanes that one query should list. A deep lane
// is listed alone, because its rows would use up the limit of a query for several.
func nextGroup(waiting []*lane, size int) []*lane {
	waiting = waiting[:min(len(waiting), size)]
	if i := slices.IndexFunc(waiting, func(l *lane) bool { return l.deep }); i >= 0 {
		return waiting[:max(i, 1)]
	}
	return waiting
}

// list adds a turn of up to share rows for each lane of group that one query reaches, and
// marks those lanes as served. That is always at least one, unless the batch is full.
func (b *batch) list(ctx context.Context, r Reader, group []*lane, share int, served map[*lane]bool) error {
	names := make([]string, len(group))
	for i, l := range group {
		names[i] = l.name
	}
	limit := share + 4*(len(group)-1)
	entries, err := r.InLanes(ctx, names, limit)
	if err != nil {
		return err
	}
	// The entries come by lane. So if the limit cut them short, their last lane may have
	// more rows, and the query has said nothing of the lanes after it.
	cutShort := len(entries) == limit
	rows := byLane(entries)
	for _, l := range group {
		if b.full() {
			break
		}
		if cutShort && l.name > entries[limit-1].Lane {
			continue
		}
		listed := rows[l.name]
		taken := b.add(l, listed[:min(len(listed), share)])
		mayHaveMore := cutShort && l.name == entries[limit-1].Lane
		l.deep = mayHaveMore || taken < len(listed)
		l.grown = false
		served[l] = true
	}
	return nil
}

// startRetries gives a turn of one row to each lane whose refused row is due.
func (s *Scheduler) startRetries(ctx context.Context, r Reader) error {
	b := batch{room: s.retries.room()}
	if b.full() || time.Now().Before(s.retry.due) {
		return nil
	}
	// The rows that are being retried are still due, and come first.
	due, err := r.Due(ctx, s.retry.running+retryBatch)
	if err != nil {
		return err
	}
	started, err := s.startUnknown(ctx, r, &b, due, 1)
	if err != nil {
		return err
	}
	for _, t := range started {
		t.lane.retrying = true
	}
	s.retry.looked(len(started), s.Interval)
	s.retries.add(started)
	return nil
}

// startUnindexed does the work of the searches and of startTurns, on a table that has no
// index of lanes. It reads from the first row each time, and passes over the held ones.
func (s *Scheduler) startUnindexed(ctx context.Context, r Reader) error {
	began := time.Now()
	b := batch{room: s.fresh.room()}
	if b.full() || began.Before(s.tailDue) {
		return nil
	}
	entries, err := r.Unheld(ctx, maxTurnRows)
	if err != nil {
		return err
	}
	started, err := s.startUnknown(ctx, r, &b, entries, maxTurnRows)
	if err != nil {
		return err
	}
	// After a slow search, a longer pause keeps the database mostly idle.
	rest := min(4*time.Since(began), retryBackoff.Max)
	s.tailDue = time.Now().Add(max(s.commits.pauseAfter(len(b.seqs), s.Interval), rest))
	s.fresh.add(started)
	return nil
}

// startUnknown loads a turn of up to share rows for each of the entries' lanes that is not
// known yet, and makes those lanes known.
func (s *Scheduler) startUnknown(ctx context.Context, r Reader, b *batch, entries []Entry, share int) ([]*turn, error) {
	rows := byLane(entries)
	for _, e := range entries {
		listed := rows[e.Lane]
		isFirst := e.Seq == listed[0].Seq
		if isFirst && s.lanes.byName[e.Lane] == nil && !b.full() {
			b.add(&lane{name: e.Lane}, listed[:min(len(listed), share)])
		}
	}
	if err := b.load(ctx, r); err != nil {
		return nil, err
	}
	for _, t := range b.turns {
		s.lanes.byName[t.lane.name] = t.lane
	}
	return b.turns, nil
}
