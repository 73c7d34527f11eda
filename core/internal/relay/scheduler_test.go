package relay

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/internal/backoff"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

type publishFunc = func(context.Context, Row) *Refusal

func refuse(row Row) *Refusal { return &Refusal{Attempts: row.Attempts + 1} }

func defaults(table Table, publish publishFunc) Config {
	return Config{Table: table, Publish: publish, Publishers: 64, Stragglers: 4096, Interval: 100 * time.Millisecond}
}

// start runs a scheduler until the test ends. Each step takes a millisecond. The scheduler
// is suspended whenever one of the standsBy functions says so.
func start(t *testing.T, c Config, standsBy ...func() bool) *Scheduler {
	ctx := t.Context()
	s := New(ctx, c)
	var running sync.WaitGroup
	running.Go(func() {
		for backoff.Sleep(ctx, time.Millisecond) {
			if slices.ContainsFunc(standsBy, func(f func() bool) bool { return f() }) {
				_ = s.Suspend(ctx) // The table may be set to fail.
				continue
			}
			pause, _ := s.Step(ctx) // Likewise.
			select {
			case <-time.After(pause):
			case <-s.Signals():
			case <-ctx.Done():
			}
		}
		_ = s.Finish(ctx) // Likewise.
	})
	t.Cleanup(running.Wait)
	return s
}

// timeUntil returns how long it takes for a condition to hold.
func timeUntil(t *testing.T, what string, holds func() bool) time.Duration {
	t.Helper()
	began := time.Now()
	for !holds() {
		if time.Since(began) > 5*time.Minute {
			t.Fatalf("waited in vain for %s", what)
		}
		time.Sleep(time.Millisecond)
	}
	return time.Since(began)
}

// healthyBroker takes 5 ms over each row, and counts those whose keys start with "healthy".
// It refuses those whose keys start with "refused".
type healthyBroker struct{ healthy, others atomic.Int64 }

func (b *healthyBroker) publish(_ context.Context, row Row) *Refusal {
	time.Sleep(5 * time.Millisecond)
	switch {
	case strings.HasPrefix(row.Message.Key, "refused"):
		return refuse(row)
	case strings.HasPrefix(row.Message.Key, "healthy"):
		b.healthy.Add(1)
	default:
		b.others.Add(1)
	}
	return nil
}

func (b *healthyBroker) timeFor(t *testing.T, n int64) time.Duration {
	t.Helper()
	return timeUntil(t, "the healthy rows", func() bool { return b.healthy.Load() >= n })
}

// Transactions commit late or roll back, publishes fail and hang, statements fail, and two
// schedulers work at once and are suspended at random. A row must still come after every
// row of its lane that was committed before it was inserted, and every row must come.
func TestOrderAndCompletenessUnderRandomFaults(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runRandomFaults(t, seed) })
		})
	}
}

func runRandomFaults(t *testing.T, seed uint64) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 14)) //nolint:gosec // Seeded, so that a failure repeats.
	roll := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
	committed := make(map[string][]int64) // by lane
	earlier := make(map[int64][]int64)    // the rows that each must follow
	published := make(map[int64]bool)

	table := newMemoryTable()
	table.unindexed = seed%4 == 3
	table.fails = func() bool { return roll(30) == 0 }
	config := defaults(table, func(ctx context.Context, row Row) *Refusal {
		outcome := roll(100)
		if outcome < 2 {
			backoff.Sleep(ctx, time.Second)
		}
		time.Sleep(time.Duration(roll(3)) * time.Millisecond)
		if outcome%25 == 0 {
			return refuse(row)
		}
		mu.Lock()
		defer mu.Unlock()
		if i := slices.IndexFunc(earlier[row.Seq], func(seq int64) bool { return !published[seq] }); i >= 0 {
			t.Errorf("row %d was published before row %d", row.Seq, earlier[row.Seq][i])
		}
		published[row.Seq] = true
		return nil
	})
	config.Publishers = 1 + roll(16)
	for range 1 + seed%2 {
		start(t, config, func() bool { return seed%3 == 0 && roll(200) == 0 })
	}

	var transactions sync.WaitGroup
	for range 150 {
		time.Sleep(time.Duration(roll(10)) * time.Millisecond)
		lanes, spread := make([]string, 1+roll(1+roll(40))), 1+roll(60)
		for i := range lanes {
			lanes[i] = fmt.Sprint("lane", roll(spread))
		}
		size := roll(1 + roll(2)*maxTurnBytes)
		lasts := []time.Duration{0, 0, 30 * time.Millisecond, 2 * gapLifetime}[roll(4)]
		rollsBack := roll(10) == 0

		seqs, commit := table.begin(size, lanes...)
		mu.Lock()
		own := make(map[string][]int64)
		for i, lane := range lanes {
			earlier[seqs[i]] = slices.Concat(committed[lane], own[lane])
			own[lane] = append(own[lane], seqs[i])
		}
		mu.Unlock()
		if rollsBack {
			continue
		}
		transactions.Go(func() {
			time.Sleep(lasts)
			commit()
			mu.Lock()
			defer mu.Unlock()
			for lane, seqs := range own {
				committed[lane] = append(committed[lane], seqs...)
			}
		})
	}
	transactions.Wait()
	timeUntil(t, "an empty table", func() bool {
		rows, _ := table.counts()
		return rows == 0
	})
	mu.Lock()
	defer mu.Unlock()
	for lane, seqs := range committed {
		if i := slices.IndexFunc(seqs, func(seq int64) bool { return !published[seq] }); i >= 0 {
			t.Errorf("row %d of %s was deleted, and never published", seqs[i], lane)
		}
	}
}

func TestHealthyKeysKeepTheirThroughput(t *testing.T) {
	const healthy = 6000
	measure := func(disturb func(*memoryTable), oneIn int64) (took time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			var b healthyBroker
			var calls atomic.Int64
			table := newMemoryTable()
			disturb(table)
			table.insert("healthy", healthy, healthy)
			start(t, defaults(table, func(ctx context.Context, row Row) *Refusal {
				if calls.Add(1)%oneIn == 0 {
					backoff.Sleep(ctx, 10*time.Second)
					return refuse(row)
				}
				return b.publish(ctx, row)
			}))
			took = b.timeFor(t, healthy*99/100)
		})
		return took
	}
	const never = 1 << 60
	undisturbed := measure(func(*memoryTable) {}, never)
	for name, took := range map[string]time.Duration{
		"one publish in 200 hangs":  measure(func(*memoryTable) {}, 200),
		"a hot key":                 measure(func(m *memoryTable) { m.insert("hot", 20_000, 1) }, never),
		"rows behind a refused key": measure(func(m *memoryTable) { m.insert("refused", 20_000, 1) }, never),
		"rows behind 100 of those":  measure(func(m *memoryTable) { m.insert("refused", 20_000, 100) }, never),
	} {
		if took > undisturbed*10/8 {
			t.Errorf("with %s, the healthy rows took %v, against %v", name, took, undisturbed)
		}
	}
}

func TestANewKeyDoesNotWaitForBusyOnes(t *testing.T) {
	for _, test := range []struct{ rows, keys, publishers, mostBefore int }{
		{3000, 1, 64, 10},
		{3000, 1, 1, 10},
		{20_000, 200, 4, 400},
	} {
		synctest.Test(t, func(t *testing.T) {
			var b healthyBroker
			table := newMemoryTable()
			table.insert("busy", test.rows, test.keys)
			table.insert("healthy", 1, 1)
			config := defaults(table, b.publish)
			config.Publishers = test.publishers
			start(t, config)
			b.timeFor(t, 1)
			if before := b.others.Load(); before > int64(test.mostBefore) {
				t.Errorf("%+v: it waited for %d rows", test, before)
			}
		})
	}
}

func TestRowsBehindARefusedOneAreNotRead(t *testing.T) {
	for _, keys := range []int{1, 200} {
		rowsRead := func(behind int) (read int) {
			synctest.Test(t, func(t *testing.T) {
				var b healthyBroker
				table := newMemoryTable()
				table.insert("refused", behind, keys)
				start(t, defaults(table, b.publish))
				for range 5 {
					table.insert("healthy", 100, 100)
					time.Sleep(time.Second)
				}
				b.timeFor(t, 500)
				_, read = table.counts()
			})
			return read
		}
		// The counts differ by up to a tenth, and vary with the order in which publishers finish.
		// To read each held row even once would more than double the second.
		if few, many := rowsRead(4000), rowsRead(40_000); many > few*5/4 {
			t.Errorf("%d keys: %d rows were read with 40,000 held, against %d with 4,000", keys, many, few)
		}
	}
}

func TestACommitIsFoundAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b healthyBroker
		table := newMemoryTable()
		config := defaults(table, b.publish)
		config.Interval = time.Minute
		s := start(t, config)
		wantSoon := func(what string, limit time.Duration) {
			t.Helper()
			if took := b.timeFor(t, b.healthy.Load()+1); took > limit {
				t.Errorf("%s took %v", what, took)
			}
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(100 * time.Millisecond)

		_, commitLate := table.begin(0, "healthy late")
		_, commitVeryLate := table.begin(0, "healthy very late")
		table.insert("healthy", 1, 1)
		s.Wake()
		wantSoon("an announced commit", 10*time.Millisecond)

		commitLate()
		s.Wake()
		wantSoon("a commit in a gap", 10*time.Millisecond)

		_, commit := table.begin(0, "healthy expected")
		s.Expect(1)
		time.Sleep(40 * time.Millisecond)
		commit()
		wantSoon("an expected commit", 12*time.Millisecond)

		_, before := table.counts()
		time.Sleep(2 * gapLifetime)
		if _, after := table.counts(); after > before+5 {
			t.Errorf("an idle scheduler read %d rows", after-before)
		}
		commitVeryLate()
		s.Wake()
		wantSoon("a commit in a forgotten gap", sweepPause)
	})
}

func TestNumbersThatAreGivenOutAgainAreFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b healthyBroker
		table := newMemoryTable()
		table.insert("healthy", 100, 100)
		start(t, defaults(table, b.publish))
		time.Sleep(time.Second)

		_ = table.statement(func() { table.lastSeq = 0 }) // It is not set to fail.
		table.insert("healthy", 1, 1)
		b.timeFor(t, 101)
		table.insert("healthy", 1, 1)
		if took := b.timeFor(t, 102); took > 120*time.Millisecond {
			t.Errorf("the tail did not find the next row, which took %v", took)
		}
	})
}

func TestCallsAndMemoryAreLimited(t *testing.T) {
	for _, test := range []struct{ size, stragglers, want int }{
		{size: 0, stragglers: 0, want: 64},
		{size: 0, stragglers: 100, want: 164},
		{size: 1<<20 - rowOverhead, stragglers: 100, want: maxLoadedBytes >> 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			table := newMemoryTable()
			for i := range 300 {
				_, commit := table.begin(test.size, fmt.Sprint(i))
				commit()
			}
			var calls atomic.Int64
			config := defaults(table, func(ctx context.Context, row Row) *Refusal {
				calls.Add(1)
				<-ctx.Done()
				return refuse(row)
			})
			config.Stragglers = test.stragglers
			start(t, config)
			time.Sleep(10 * time.Second)
			if got := calls.Load(); got != int64(test.want) {
				t.Errorf("%+v: there are %d calls", test, got)
			}
		})
	}
}
