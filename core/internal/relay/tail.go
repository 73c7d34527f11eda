package relay

import (
	"cmp"
	"context"
	"slices"
	"time"
)

const (
	// tailPage is how many rows the tail reads at once.
	tailPage = 1024

	// The newest maxGaps gaps are remembered for gapLifetime, each up to maxGapWidth numbers.
	// A row that commits outside those limits is left to the sweep.
	maxGaps     = 32
	maxGapWidth = 1024
	gapLifetime = 10 * time.Second
)

// tail finds the rows that are new in the table.
type tail struct {
	cursor int64 // the highest number that it has passed
	gaps   []gap // in order
	behind bool  // whether its last page was full
}

// gap is numbers below the cursor that had no row. Their transactions were still open,
// or were rolled back.
type gap struct {
	Span
	noticed time.Time
}

// read admits the lanes of the next rows, and of the rows that have appeared in the gaps.
// It returns how many rows it found, and how many lanes it admitted.
func (t *tail) read(ctx context.Context, r Reader, ls *lanes) (found, admitted int, err error) {
	late, err := t.readGaps(ctx, r)
	if err != nil {
		return 0, 0, err
	}
	page, err := r.After(ctx, t.cursor, tailPage)
	if err != nil {
		return 0, 0, err
	}
	entries := slices.Concat(late, page)
	admitted, err = ls.admit(ctx, r, entries)
	if err != nil {
		return 0, 0, err
	}

	if len(page) > 0 {
		passed := Span{t.cursor + 1, page[len(page)-1].Seq}
		t.gaps = append(t.gaps, gap{passed, time.Now()})
		t.cursor = passed.Last
	}
	t.gaps = without(t.gaps, entries)
	t.behind = len(page) == tailPage
	return len(entries), admitted, nil
}

// readGaps returns the rows that are now in the gaps, in order.
func (t *tail) readGaps(ctx context.Context, r Reader) ([]Entry, error) {
	t.gaps = slices.DeleteFunc(t.gaps, func(g gap) bool { return time.Since(g.noticed) > gapLifetime })
	if len(t.gaps) == 0 {
		return nil, nil
	}
	spans := make([]Span, len(t.gaps))
	for i, g := range t.gaps {
		spans[i] = g.Span
	}
	late, err := r.Within(ctx, spans)
	slices.SortFunc(late, func(a, b Entry) int { return cmp.Compare(a.Seq, b.Seq) })
	return late, err
}

// without returns what is left of gaps when the entries' numbers are taken out. Both are in
// order, and each entry is inside a gap.
func without(gaps []gap, entries []Entry) []gap {
	var left []gap
	keep := func(first, last int64, noticed time.Time) {
		if first <= last {
			left = append(left, gap{Span{max(first, last-maxGapWidth+1), last}, noticed})
		}
	}
	for _, g := range gaps {
		first := g.First
		for len(entries) > 0 && entries[0].Seq <= g.Last {
			keep(first, entries[0].Seq-1, g.noticed)
			first = entries[0].Seq + 1
			entries = entries[1:]
		}
		keep(first, g.Last, g.noticed)
	}
	return left[max(len(left)-maxGaps, 0):]
}

// rewind moves the cursor back to the table's last row. Numbers can be given out again,
// as after a fail-over that lost the newest transactions.
func (t *tail) rewind(last int64) {
	if last < t.cursor {
		*t = tail{cursor: last}
	}
}
