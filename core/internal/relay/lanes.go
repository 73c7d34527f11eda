package relay

import (
	"context"
	"slices"
)

const (
	// maxLanes limits the lanes in memory. Further ones wait in the table.
	maxLanes = 100_000
	// enoughNewcomers is how many lanes wait for their first turn before the searches pause.
	enoughNewcomers = 1024
)

// lane is a lane that is in the queue, or is having its turn.
type lane struct {
	name string
	// newcomer means that it has not had a turn yet.
	newcomer bool
	// deep means that its last turn left rows behind.
	deep bool
	// grown means that a search has met it since its turn's rows were read.
	grown bool
	// retrying means that its turn is the retry of a refused row.
	retrying bool
}

// lanes is the lanes that the scheduler knows to have work.
type lanes struct {
	byName    map[string]*lane
	queue     []*lane // that wait for a turn
	newcomers int     // in the queue
}

// wantMore reports whether the searches should go on. Lanes that come back for another
// turn do not count, or enough busy lanes would keep every other lane out.
func (ls *lanes) wantMore() bool {
	return ls.newcomers < enoughNewcomers && len(ls.byName) < maxLanes
}

// admit queues the lanes of entries that are neither known nor held, and returns how many.
func (ls *lanes) admit(ctx context.Context, r Reader, entries []Entry) (int, error) {
	var unknown []string
	wanted := make(map[string]bool)
	for _, e := range entries {
		if known := ls.byName[e.Lane]; known != nil {
			known.grown = true
		} else if !wanted[e.Lane] {
			wanted[e.Lane] = true
			unknown = append(unknown, e.Lane)
		}
	}
	if len(unknown) == 0 {
		return 0, nil
	}
	held, err := r.Held(ctx, unknown)
	if err != nil {
		return 0, err
	}
	for _, name := range held {
		delete(wanted, name)
	}
	for _, name := range unknown {
		if wanted[name] {
			l := &lane{name: name, newcomer: true}
			ls.byName[name] = l
			ls.queue = append(ls.queue, l)
		}
	}
	ls.newcomers += len(wanted)
	return len(wanted), nil
}

// dequeue takes the served lanes, which are all among the first n, out of the queue.
func (ls *lanes) dequeue(n int, served map[*lane]bool) {
	for l := range served {
		if l.newcomer {
			l.newcomer = false
			ls.newcomers--
		}
	}
	kept := slices.DeleteFunc(ls.queue[:n], func(l *lane) bool { return served[l] })
	copy(ls.queue[n-len(kept):], kept)
	ls.queue = ls.queue[n-len(kept):]
}

// forgetQueue forgets every lane that is not having its turn.
func (ls *lanes) forgetQueue() {
	for _, l := range ls.queue {
		delete(ls.byName, l.name)
	}
	ls.queue, ls.newcomers = nil, 0
}
