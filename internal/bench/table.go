package bench

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"
)

// Table is a set of entries that are measured against the first.
type Table struct {
	Title   string
	Entries func() []Entry
	// Rounds is how often each entry is measured. Zero means 401.
	Rounds int
	// Result, if set, is given the median ratio of each entry but the first.
	Result func(entry string, ratio float64)
}

// Entry is one thing to measure. It has either Run or Measure.
type Entry struct {
	Name string
	// Run is timed. One call does Ops operations (one if zero) on Bytes of input.
	Run        func()
	Ops, Bytes int
	// Measure is called once a round, and returns a time of its own choosing,
	// such as a percentile.
	Measure func() time.Duration
}

func timeOf(run func(), n int) float64 {
	start := time.Now()
	for range n {
		run()
	}
	return float64(time.Since(start)) / float64(n)
}

// repeats returns how many calls of Run fill a slice. It warms the entry up too.
func (e Entry) repeats() int {
	if e.Run != nil {
		e.Run() // A first call can fill caches, and alone take longer than a slice.
	}
	n := 1
	for e.Run != nil && timeOf(e.Run, n)*float64(n) < float64(slice) {
		n *= 2
	}
	return n
}

// sample returns the nanoseconds that one operation takes.
func (e Entry) sample(repeats int) float64 {
	if e.Measure != nil {
		return float64(e.Measure())
	}
	return timeOf(e.Run, repeats) / float64(max(1, e.Ops))
}

func (t Table) print() {
	rounds := cmp.Or(t.Rounds, 401)
	fmt.Printf("\n%s (%d rounds)\n", t.Title, rounds)
	entries := t.Entries()
	repeats := make([]int, len(entries))
	for i, e := range entries {
		repeats[i] = e.repeats()
	}
	times := make([][]float64, len(entries))
	for round := range rounds {
		for k := range entries {
			i := (k + round) % len(entries) // No entry always runs first.
			times[i] = append(times[i], entries[i].sample(repeats[i]))
		}
	}

	for i, e := range entries {
		ratios := make([]float64, rounds)
		for round := range ratios {
			ratios[round] = times[i][round] / times[0][round]
		}
		slices.Sort(ratios)
		ns, ops := slices.Sorted(slices.Values(times[i]))[rounds/2], float64(max(1, e.Ops))
		fmt.Printf("  %-36s %9.2f×  (%.2f to %.2f) %12.0f ns", e.Name, ratios[rounds/2], ratios[rounds/4], ratios[rounds*3/4], ns)
		if e.Run != nil {
			fmt.Printf(" %7.2f allocs", testing.AllocsPerRun(min(repeats[i], 100), e.Run)/ops)
		}
		if e.Bytes > 0 {
			fmt.Printf(" %9.1f MB/s", float64(e.Bytes)/ops/ns*1e3)
		}
		fmt.Println()
		if t.Result != nil && i > 0 {
			t.Result(e.Name, ratios[rounds/2])
		}
	}
}
