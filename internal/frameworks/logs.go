package frameworks

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"testing"
)

// Logs collects a logger's output. It is safe for concurrent use.
type Logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Record is one decoded record. Its numbers are float64.
type Record map[string]any

// Logger returns a JSON logger that writes to l and redacts nothing.
func (l *Logs) Logger() *slog.Logger { return slog.New(slog.NewJSONHandler(l, nil)) }

func (l *Logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Records decodes what has been logged.
func (l *Logs) Records(t testing.TB) []Record {
	t.Helper()
	var records []Record
	for line := range strings.Lines(l.String()) {
		var r Record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("a record is not JSON: %v: %s", err, line)
		}
		records = append(records, r)
	}
	return records
}

// One returns the only record, and fails the test if there are more or none.
func (l *Logs) One(t testing.TB) Record {
	t.Helper()
	records := l.Records(t)
	if len(records) != 1 {
		t.Fatalf("want one record, got %d:\n%s", len(records), l)
	}
	return records[0]
}
