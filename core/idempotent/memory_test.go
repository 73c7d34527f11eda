package idempotent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFullMemoryStoreRefusesNewKeysAndForgetsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 10
		s := NewMemoryStore(WithMaxBytes(records * (recordOverhead + int64(len("k0"+"value")))))
		for i := range records {
			wantDo(t, s, Op{Key: fmt.Sprint("k", i), TTL: time.Duration(i+1) * time.Hour}, errRan)
		}
		wantDo(t, s, Op{Key: "n0"}, ErrUnavailable)
		for i := range records {
			wantDo(t, s, Op{Key: fmt.Sprint("k", i)}, errReplayed)
		}

		time.Sleep(time.Hour)
		wantDo(t, s, Op{Key: "n0"}, errRan)
		wantDo(t, s, Op{Key: "n1"}, ErrUnavailable)
		wantDo(t, s, Op{Key: "k1"}, errReplayed)
	})
}

func TestFullMemoryStoreLetsAFailedKeyRunAgain(t *testing.T) {
	s := NewMemoryStore(WithMaxBytes(recordOverhead + 1))
	_, _ = s.Do(t.Context(), Op{Key: "a"}, func(context.Context) ([]byte, error) { return nil, errors.New("declined") })
	wantDo(t, s, Op{Key: "a"}, errRan)
	wantDo(t, s, Op{Key: "a"}, errReplayed)
}

func TestMemoryStoreDropsExpiredRecordsBeforeItIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewMemoryStore()
		for i := range 1000 {
			wantDo(t, s, Op{Key: fmt.Sprint(i), TraceID: "trace", TTL: time.Second}, errRan)
			time.Sleep(time.Second)
		}
		if want := int64(recordOverhead + len("999"+"trace"+"value")); len(s.records) != 1 || s.bytes != want {
			t.Errorf("%d records in %d bytes are left, want one in %d", len(s.records), s.bytes, want)
		}
	})
}

func TestBadStoreOptionsPanicAtOnce(t *testing.T) {
	m := NewMemoryStore()
	for name, construct := range map[string]func(){
		"WithMaxBytes":     func() { NewMemoryStore(WithMaxBytes(0)) },
		"NewTiered":        func() { NewTiered(nil) },
		"WithLocalCache":   func() { NewTiered(m, WithLocalCache(0)) },
		"WithFront":        func() { NewTiered(m, WithFront(m), WithFront(m)) },
		"WithFrontTimeout": func() { NewTiered(m, WithFrontTimeout(0)) },
		"WithBreaker":      func() { NewTiered(m, WithBreaker(0, time.Second)) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "idempotent: "+name+": ") {
					t.Errorf("want a panic that names %s, got %s", name, got)
				}
			}()
			construct()
		}()
	}
}

func TestFailedKeysDoNotFillTheMemoryStore(t *testing.T) {
	s := NewMemoryStore(WithMaxBytes(100 * recordOverhead))
	fail := func(key string, err error) {
		t.Helper()
		_, got := s.Do(t.Context(), Op{Key: key}, func(context.Context) ([]byte, error) { return nil, err })
		if !errors.Is(got, err) {
			t.Fatalf("%s: got %v, want %v", key, got, err)
		}
	}
	wantDo(t, s, Op{Key: "done"}, errRan)
	fail("held", ErrOutcomeUnknown)
	for i := range 1000 {
		fail(fmt.Sprint("bad request ", i), errRan)
	}
	wantDo(t, s, Op{Key: "new"}, errRan)
	wantDo(t, s, Op{Key: "done"}, errReplayed)
	wantDo(t, s, Op{Key: "held"}, ErrOutcomeUnknown)

	// The newest failures are the last to be forgotten.
	res, err := s.Do(t.Context(), Op{Key: "bad request 999"}, func(ctx context.Context) ([]byte, error) { return fmt.Append(nil, Attempt(ctx)), nil })
	if string(res.Value) != "2" {
		t.Errorf("the attempt is %q, with error %v", res.Value, err)
	}
}
