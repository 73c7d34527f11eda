package relay

import (
	"context"
)

const (
	// One step of a sweep ends after this many queries or this many entries.
	sweepQueries = 32
	sweepEntries = 1024

	minSweepPage = 4
	// queryCost is how many entries could be read in the time that a query takes to start.
	queryCost = 64
)

// Sweep walks round and round an index of lanes, and visits the first row of each.
//
// Each query starts after the last lane of the one before, so it skips the rest of that
// lane's rows. Its limit follows the number of lanes that the query before it found: large
// where lanes have a row or two, and small where they are deep.
type Sweep struct {
	after string
	limit int

	cost, lastCost int // of this pass so far and of the last whole one, in entries
}

// Step returns the first entries of the next lanes, and whether that ended a pass. query
// is like [Reader.LanesAfter].
func (s *Sweep) Step(ctx context.Context, query func(ctx context.Context, lane string, limit int) ([]Entry, error)) (firsts []Entry, ended bool, err error) {
	entries := 0
	for queries := 0; queries < sweepQueries && entries < sweepEntries; queries++ {
		limit := max(s.limit, minSweepPage)
		page, err := query(ctx, s.after, limit)
		if err != nil {
			return nil, false, err
		}
		before := len(firsts)
		for _, e := range page {
			if e.Lane != s.after {
				s.after = e.Lane
				firsts = append(firsts, e)
			}
		}
		entries += len(page)
		s.cost += queryCost + len(page)
		if len(page) < limit {
			*s = Sweep{lastCost: s.cost}
			return firsts, true, nil
		}
		s.limit = min(minSweepPage*(len(firsts)-before), sweepEntries/2)
	}
	return firsts, false, nil
}
