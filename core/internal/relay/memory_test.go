package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// memoryTable is a [Table] that counts the rows which a database with its indexes would read.
type memoryTable struct {
	unindexed bool
	fails     func() bool // whether the next statement fails

	mu      sync.Mutex
	lastSeq int64
	bySeq   []*memoryRow // committed, in order
	byLane  []*memoryRow // the same rows, by lane and then number
	refused map[int64]*memoryRow
	read    int
}

type memoryRow struct {
	Entry
	attempts int
	due      time.Time
}

var errStatement = errors.New("the statement failed")

func newMemoryTable() *memoryTable {
	return &memoryTable{refused: make(map[int64]*memoryRow), fails: func() bool { return false }}
}

func seqOrder(a, b *memoryRow) int  { return cmp.Compare(a.Seq, b.Seq) }
func laneOrder(a, b *memoryRow) int { return cmp.Or(cmp.Compare(a.Lane, b.Lane), seqOrder(a, b)) }

// from returns the rows that are at or after e in an index.
func from(index []*memoryRow, e Entry, order func(a, b *memoryRow) int) []*memoryRow {
	i, _ := slices.BinarySearchFunc(index, &memoryRow{Entry: e}, order)
	return index[i:]
}

// begin numbers a row for each lane. They appear when commit is called.
func (m *memoryTable) begin(size int, lanes ...string) (seqs []int64, commit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var rows []*memoryRow
	for _, lane := range lanes {
		m.lastSeq++
		rows = append(rows, &memoryRow{Entry: Entry{m.lastSeq, lane, size}})
		seqs = append(seqs, m.lastSeq)
	}
	return seqs, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.bySeq = append(m.bySeq, rows...)
		m.byLane = append(m.byLane, rows...)
		slices.SortFunc(m.bySeq, seqOrder)
		slices.SortFunc(m.byLane, laneOrder)
	}
}

// insert commits n rows, which take turns among that many lanes.
func (m *memoryTable) insert(prefix string, n, lanes int) {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i%lanes)
	}
	_, commit := m.begin(0, names...)
	commit()
}

func (m *memoryTable) counts() (rows, read int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.bySeq), m.read
}

// statement runs do under the lock, unless it is to fail.
func (m *memoryTable) statement(do func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.fails() {
		return errStatement
	}
	do()
	return nil
}

// query returns up to limit of the rows that find returns.
func (m *memoryTable) query(limit int, find func() []*memoryRow) (entries []Entry, err error) {
	err = m.statement(func() {
		rows := find()
		for _, row := range rows[:min(len(rows), limit)] {
			entries = append(entries, row.Entry)
		}
		m.read += 1 + len(entries)
	})
	return entries, err
}

func (m *memoryTable) find(seq int64) *memoryRow {
	rows := from(m.bySeq, Entry{Seq: seq}, seqOrder)
	if len(rows) == 0 || rows[0].Seq != seq {
		return nil
	}
	return rows[0]
}

func (m *memoryTable) heldLanes() map[string]bool {
	held := make(map[string]bool)
	for _, row := range m.refused {
		held[row.Lane] = true
	}
	return held
}

func (m *memoryTable) Indexed() bool { return !m.unindexed }

func (m *memoryTable) Read(ctx context.Context, read func(context.Context, Reader) error) error {
	return read(ctx, m)
}

func (m *memoryTable) Delete(_ context.Context, seqs []int64) error {
	return m.statement(func() {
		gone := make(map[*memoryRow]bool)
		for _, seq := range seqs {
			gone[m.find(seq)] = true
			delete(m.refused, seq)
		}
		isGone := func(row *memoryRow) bool { return gone[row] }
		m.bySeq, m.byLane = slices.DeleteFunc(m.bySeq, isGone), slices.DeleteFunc(m.byLane, isGone)
	})
}

func (m *memoryTable) Hold(_ context.Context, seqs []int64, why Refusal, delay time.Duration) error {
	return m.statement(func() {
		for _, seq := range seqs {
			if row := m.find(seq); row != nil {
				row.attempts, row.due = why.Attempts, time.Now().Add(delay)
				m.refused[seq] = row
			}
		}
	})
}

func (m *memoryTable) After(_ context.Context, seq int64, limit int) ([]Entry, error) {
	return m.query(limit, func() []*memoryRow { return from(m.bySeq, Entry{Seq: seq + 1}, seqOrder) })
}

func (m *memoryTable) Within(_ context.Context, spans []Span) ([]Entry, error) {
	return m.query(maxGaps*maxGapWidth, func() (rows []*memoryRow) {
		for _, span := range slices.Backward(spans) {
			start, end := from(m.bySeq, Entry{Seq: span.First}, seqOrder), from(m.bySeq, Entry{Seq: span.Last + 1}, seqOrder)
			rows = append(rows, start[:len(start)-len(end)]...)
		}
		return rows
	})
}

func (m *memoryTable) Last(context.Context) (last int64, err error) {
	err = m.statement(func() {
		if len(m.bySeq) > 0 {
			last = m.bySeq[len(m.bySeq)-1].Seq
		}
	})
	return last, err
}

func (m *memoryTable) LanesAfter(_ context.Context, lane string, limit int) ([]Entry, error) {
	return m.query(limit, func() []*memoryRow { return from(m.byLane, Entry{Lane: lane + "\x00"}, laneOrder) })
}

func (m *memoryTable) Held(_ context.Context, lanes []string) (held []string, err error) {
	err = m.statement(func() {
		all := m.heldLanes()
		held = slices.DeleteFunc(slices.Clone(lanes), func(lane string) bool { return !all[lane] })
		m.read += len(lanes)
	})
	return held, err
}

func (m *memoryTable) InLanes(_ context.Context, lanes []string, limit int) ([]Entry, error) {
	return m.query(limit, func() (rows []*memoryRow) {
		for _, lane := range slices.Sorted(slices.Values(lanes)) {
			start, end := from(m.byLane, Entry{Lane: lane}, laneOrder), from(m.byLane, Entry{Lane: lane + "\x00"}, laneOrder)
			rows = append(rows, start[:min(len(start)-len(end), limit)]...)
		}
		return rows
	})
}

func (m *memoryTable) Due(_ context.Context, limit int) ([]Entry, error) {
	return m.query(limit, func() (rows []*memoryRow) {
		for _, row := range m.refused {
			if !row.due.After(time.Now()) {
				rows = append(rows, row)
			}
		}
		slices.SortFunc(rows, func(a, b *memoryRow) int { return cmp.Or(a.due.Compare(b.due), seqOrder(a, b)) })
		return rows
	})
}

func (m *memoryTable) Unheld(_ context.Context, limit int) ([]Entry, error) {
	return m.query(limit, func() []*memoryRow {
		held := m.heldLanes()
		return slices.DeleteFunc(slices.Clone(m.bySeq), func(row *memoryRow) bool { return held[row.Lane] })
	})
}

func (m *memoryTable) Load(_ context.Context, seqs []int64) (rows []Row, err error) {
	err = m.statement(func() {
		for _, seq := range slices.Backward(seqs) {
			if row := m.find(seq); row != nil {
				rows = append(rows, Row{Seq: seq, Message: idempotent.Message{Key: row.Lane}, Attempts: row.attempts})
			}
		}
		m.read += len(seqs)
	})
	return rows, err
}
