package redact_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

// resolvesTo is a LogValuer.
type resolvesTo struct{ value slog.Value }

func (r resolvesTo) LogValue() slog.Value { return r.value }

type failingMarshaler struct{}

func (failingMarshaler) MarshalJSON() ([]byte, error) { return nil, errors.New("cannot") }

type marshalingError struct{ Code int }

func (marshalingError) Error() string                { return "message" }
func (marshalingError) MarshalJSON() ([]byte, error) { return []byte(` { "a" : [1, "<"] } `), nil }

// recordMaker makes records that hold text and no secret.
type recordMaker struct {
	*rand.Rand
	text string
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (m recordMaker) key() string {
	return oneOf(m.Rand, "a", "b", "drop", "rename", "nest", "", "time", "value", m.text, logtest.Awkward(m.Rand))
}

func (m recordMaker) time() time.Time {
	zone := oneOf(m.Rand, time.UTC, time.FixedZone("", -3*3600-1800), time.FixedZone("", 59))
	return time.Unix(oneOf(m.Rand, 1772360100, 1772360101, m.Int64N(1<<35)-1<<34), oneOf(m.Rand, 0, 1, 5e8, m.Int64N(1e9))).In(zone)
}

func (m recordMaker) value(depth int) slog.Value {
	switch m.IntN(10) {
	case 0:
		return slog.StringValue(oneOf(m.Rand, m.text, logtest.Awkward(m.Rand)))
	case 1:
		return slog.AnyValue(oneOf[any](m.Rand, 0, -7, math.MinInt64, uint64(math.MaxUint64), true, time.Duration(m.Int64())))
	case 2:
		return slog.Float64Value(oneOf(m.Rand, 0, math.Copysign(0, -1), 1e-7, 1e-6, 1e20, 1e21, math.NaN(), math.Inf(1), m.NormFloat64()))
	case 3:
		return slog.TimeValue(m.time())
	case 4:
		return slog.AnyValue(resolvesTo{m.value(depth)})
	case 5, 6:
		if depth < 3 {
			return slog.GroupValue(m.attrs(depth + 1)...)
		}
	}
	return slog.AnyValue(oneOf[any](m.Rand,
		nil, errors.New(m.text), (*fs.PathError)(nil), marshalingError{}, failingMarshaler{}, make(chan int), []byte("bytes"), []byte(nil),
		map[string]any{m.text: []any{1.5, nil, "<b>"}}, struct{ A, B string }{m.text, "b"}, &struct{ N *int }{}, slog.LevelWarn+1,
		netip.MustParseAddr("192.0.2.7"), json.RawMessage(`[1, 2]`), json.Number("12"), (*slog.Source)(nil), &slog.Source{File: "f.go"},
	))
}

func (m recordMaker) attrs(depth int) []slog.Attr {
	attrs := make([]slog.Attr, m.IntN(5))
	for i := range attrs {
		attrs[i] = slog.Attr{Key: m.key(), Value: m.value(depth)}
	}
	return attrs
}

func (m recordMaker) options() *slog.HandlerOptions {
	dropBuiltIn := m.IntN(4) == 0
	replace := func(groups []string, a slog.Attr) slog.Attr {
		switch {
		case a.Key == "drop" || groups == nil && dropBuiltIn:
			return slog.Attr{}
		case a.Key == "rename":
			a.Key = "within:" + strings.Join(groups, ".")
		case a.Key == "nest":
			return slog.Any("nested", resolvesTo{slog.GroupValue(slog.Attr{Key: "b", Value: a.Value})})
		}
		return a
	}
	return oneOf(m.Rand, nil, &slog.HandlerOptions{AddSource: m.IntN(2) == 0, ReplaceAttr: oneOf(m.Rand, nil, replace)})
}

// sameAsSlog logs a made-up record through both handlers, and returns what differs.
func sameAsSlog(r *redact.Redactor, seed uint64, text string) string {
	m := recordMaker{logtest.Rand(seed), text}
	var got, want bytes.Buffer
	opts := m.options()
	ours, theirs := r.JSONHandler(&got, opts), slog.Handler(slog.NewJSONHandler(&want, opts))
	for range m.IntN(5) {
		name, attrs := m.key(), m.attrs(0)
		if m.IntN(2) == 0 {
			ours, theirs = ours.WithGroup(name), theirs.WithGroup(name)
		} else {
			ours, theirs = ours.WithAttrs(attrs), theirs.WithAttrs(attrs)
		}
	}
	pc, _, _, _ := runtime.Caller(0)
	record := slog.NewRecord(oneOf(m.Rand, time.Time{}, time.Now(), m.time()), slog.Level(m.IntN(20)-8), text, oneOf(m.Rand, 0, pc))
	record.AddAttrs(m.attrs(0)...)
	if err := errors.Join(ours.Handle(nil, record), theirs.Handle(nil, record)); err != nil { //nolint:staticcheck // Slog's handler takes a nil context.
		return err.Error()
	}
	// After a group whose members were all left out, slog forgets the next comma and
	// goes on giving that group's name to ReplaceAttr.
	slogIsWrong := !json.Valid(want.Bytes()) || dropsAGroup(opts, got.String(), want.String())
	if !json.Valid(got.Bytes()) || got.String() != want.String() && !slogIsWrong {
		return fmt.Sprintf("\n got %swant %s", &got, &want)
	}
	return ""
}

// dropsAGroup reports whether two records differ only in that slog gave ReplaceAttr more groups.
func dropsAGroup(opts *slog.HandlerOptions, got, want string) bool {
	withoutGroups := func(record string) string {
		parts := strings.Split(record, `"within:`)
		for i := 1; i < len(parts); i++ {
			_, parts[i], _ = strings.Cut(parts[i], `":`)
		}
		return strings.Join(parts, "")
	}
	return opts != nil && len(want) > len(got) && withoutGroups(got) == withoutGroups(want)
}

func TestJSONHandlerWritesWhatSlogWrites(t *testing.T) {
	for seed := range uint64(5000) {
		if wrong := sameAsSlog(nil, seed, logtest.Awkward(logtest.Rand(seed))); wrong != "" {
			t.Fatalf("seed %d: %s", seed, wrong)
		}
	}
}

func FuzzJSONHandlerWritesWhatSlogWrites(f *testing.F) {
	// With no detectors, no text that the fuzzer makes is a secret.
	r, err := redact.New(redact.WithoutDetectors(redact.Detectors()...))
	if err != nil {
		f.Fatal(err)
	}
	for seed := range uint64(50) {
		f.Add(seed, logtest.Awkward(logtest.Rand(seed)))
	}
	f.Fuzz(func(t *testing.T, seed uint64, text string) {
		if r.String(text) != text || strings.Contains(text, `":`) || strings.Contains(text, "within:") {
			t.Skip("the text is past a limit, or would confuse the comparison")
		}
		if wrong := sameAsSlog(r, seed, text); wrong != "" {
			t.Error(wrong)
		}
	})
}

// countingValue shows a secret from its second call on.
type countingValue struct{ calls *int }

func (c countingValue) MarshalJSON() ([]byte, error) {
	*c.calls++
	if *c.calls > 1 {
		return []byte(`"token=` + planted + `"`), nil
	}
	return []byte(`"clean"`), nil
}

func TestJSONHandlerCallsAMarshalerOnce(t *testing.T) {
	var out bytes.Buffer
	var top, inner int
	slog.New(redact.Default().JSONHandler(&out, nil)).Info("m", "a", countingValue{&top}, "b", map[string]any{"pin": 1, "c": countingValue{&inner}})
	if top != 1 || inner != 1 || strings.Contains(out.String(), planted) {
		t.Errorf("%d and %d calls gave %s", top, inner, &out)
	}
}

func TestJSONHandlerRedactsWhatReplaceAttrReturns(t *testing.T) {
	var out bytes.Buffer
	replace := func(_ []string, a slog.Attr) slog.Attr {
		switch a.Key {
		case "password":
			a.Key = "p"
		case "added":
			a.Value = slog.StringValue("token=" + planted)
		case "printed":
			a.Value = slog.StringValue(fmt.Sprint(a.Value.Any()))
		}
		return a
	}
	slog.New(redact.Default().JSONHandler(&out, &slog.HandlerOptions{ReplaceAttr: replace})).
		Info("m", "password", planted, "added", 1, "printed", customer{Name: "ada", Address: planted})
	if want := `"p":"[REDACTED]","added":"token=[REDACTED]","printed":"{ada [REDACTED]   <nil>}"}`; !strings.Contains(out.String(), want) {
		t.Errorf("got %s", &out)
	}
}

func TestJSONHandlerLevelsErrorsAndConcurrentWrites(t *testing.T) {
	var out bytes.Buffer // It is not safe for concurrent use.
	var level slog.LevelVar
	log := slog.New(redact.Default().JSONHandler(&out, &slog.HandlerOptions{Level: &level}))
	log.Debug("dropped")
	level.Set(slog.LevelDebug)
	var writers sync.WaitGroup
	for i := range 8 {
		writers.Go(func() {
			for range 50 {
				log.With("i", i).Debug("kept")
			}
		})
	}
	writers.Wait()
	if got := out.String(); strings.Count(got, `"msg":"kept"`) != 400 || strings.Count(got, "\n") != 400 {
		t.Errorf("got %d lines", strings.Count(got, "\n"))
	}
	reader, closed := io.Pipe()
	reader.Close()
	if err := redact.Default().JSONHandler(closed, nil).Handle(t.Context(), slog.Record{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
