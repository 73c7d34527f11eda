package websuite

import (
	"bytes"
	"encoding/json"
	"log"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// logs collects a logger's output. It is safe for concurrent use.
type logs struct {
	t    *testing.T
	mu   sync.Mutex
	text bytes.Buffer
}

// record is one decoded record. Its numbers are float64.
type record map[string]any

// handler returns a JSON handler that writes to l and redacts nothing.
func (l *logs) handler() slog.Handler { return slog.NewJSONHandler(l, nil) }

func (l *logs) logger() *slog.Logger { return slog.New(l.handler()) }

// captureDefault sends the default logger's output to l until the test ends.
func (l *logs) captureDefault() {
	logger, writer, flags := slog.Default(), log.Writer(), log.Flags()
	slog.SetDefault(l.logger())
	l.t.Cleanup(func() {
		slog.SetDefault(logger)
		log.SetOutput(writer)
		log.SetFlags(flags)
	})
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logs) all() []record {
	l.t.Helper()
	var records []record
	for line := range strings.Lines(l.String()) {
		var r record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			l.t.Fatalf("a record is not JSON: %v: %s", err, line)
		}
		records = append(records, r)
	}
	return records
}

func isAccessRecord(r record) bool { return r["msg"] == "request" }

// requests returns the access records.
func (l *logs) requests() []record {
	return slices.DeleteFunc(l.all(), func(r record) bool { return !isAccessRecord(r) })
}

// others returns the records that are not access records.
func (l *logs) others() []record { return slices.DeleteFunc(l.all(), isAccessRecord) }

// only returns the one record that has been logged, and fails the test if there are more.
func (l *logs) only() record {
	l.t.Helper()
	records := l.all()
	if len(records) != 1 {
		l.t.Fatalf("want one record, got %d:\n%s", len(records), l)
	}
	return records[0]
}

// last returns the latest access record.
func (l *logs) last() record {
	l.t.Helper()
	records := l.requests()
	if len(records) == 0 {
		l.t.Fatalf("there is no access record:\n%s", l)
	}
	return records[len(records)-1]
}

// awaitRequests waits for n access records. It is for a handler that outlives its connection.
func (l *logs) awaitRequests(n int) {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); len(l.requests()) < n; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			l.t.Fatalf("want %d access records, got:\n%s", n, l)
		}
	}
}

// hasOneWarning requires that, apart from access records, there is just one record, and
// that it is a warning with all of these texts in it.
func (l *logs) hasOneWarning(texts ...string) {
	l.t.Helper()
	others := l.others()
	if len(others) != 1 || others[0]["level"] != "WARN" {
		l.t.Fatalf("want one warning, got %v", others)
	}
	warning, _ := json.Marshal(others[0])
	for _, text := range texts {
		if !strings.Contains(string(warning), text) {
			l.t.Errorf("the warning does not mention %s: %s", text, warning)
		}
	}
}

func (l *logs) hasNoWarning() {
	l.t.Helper()
	if others := l.others(); len(others) > 0 {
		l.t.Errorf("want only access records, got %v", others)
	}
}

// hides requires that no record has text in it.
func (l *logs) hides(text string) {
	l.t.Helper()
	if strings.Contains(l.String(), text) {
		l.t.Errorf("the log shows %s:\n%s", text, l)
	}
}

// expect requires the fields in want. A nil value means that the field must be absent.
func expect(t *testing.T, got, want record) {
	t.Helper()
	for key, value := range want {
		if !reflect.DeepEqual(got[key], value) {
			t.Errorf("%s is %#v, want %#v", key, got[key], value)
		}
	}
}

// expectRoute requires the record's route, however the framework writes a parameter.
func expectRoute(t *testing.T, got record, want string) {
	t.Helper()
	plain := strings.NewReplacer("{", "", "}", "", ":", "")
	if route, _ := got["route"].(string); plain.Replace(route) != plain.Replace(want) {
		t.Errorf("the route is %q, want %q", route, want)
	}
}
