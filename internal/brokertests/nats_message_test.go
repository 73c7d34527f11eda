package brokertests

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	belaynats "github.com/belay/belay/contrib/nats"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func TestNATSStoresOneIDOnceForEachSubject(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	js := stream.Connect(t)
	for _, subject := range []string{".a", ".b", ".c", ".a", ".b", ".c"} {
		check(t, belaynats.Publisher(js)(t.Context(), message{Topic: stream.Name + subject, ID: "order-1"}))
	}
	stored, err := js.Stream(t.Context(), stream.Name)
	check(t, err)
	if state := stored.CachedInfo().State; state.Msgs != 3 || state.NumSubjects != 3 {
		t.Errorf("the stream has %d messages on %d subjects", state.Msgs, state.NumSubjects)
	}
	second, err := stored.GetMsg(t.Context(), 2)
	check(t, err)
	if second.Header.Get("Belay-Id") != "order-1" || second.Header.Get("Nats-Msg-Id") != "order-1/"+stream.Name+".b" {
		t.Errorf("the headers are %v", second.Header)
	}
}

func TestNATSObeysNoHeaderOfAUsers(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), ackWait(time.Hour)), newLedger()
	headers := []idempotent.Headers{
		{{Name: "Status", Value: "400"}},
		{{Name: "Status", Value: "404"}},
		{{Name: "Status", Value: "409"}, {Name: "Description", Value: "Consumer Deleted"}},
		{{Name: "Nats-Rollup", Value: "all"}},
		{{Name: "Nats-Expected-Stream", Value: "another"}},
		{{Name: "Nats-Expected-Last-Sequence", Value: "7000"}},
		{{Name: "Nats-Msg-Id", Value: "the same"}},
		{{Name: "Nats-Msg-Id", Value: "the same"}},
		{{Name: "A-Nats-Expected-Stream", Value: "another"}},
		{{Name: "Note", Value: "plain"}, {Name: "Note", Value: "Nats-Expected-Stream: another"}, {Name: "Note", Value: "plain too"}},
		{{Name: "Belay-Header", Value: "a/b"}},
	}
	const key = "Nats-Expected-Stream:another"
	for i, h := range headers {
		check(t, b.publish(t.Context(), message{Topic: b.topic, ID: idOf(i), Key: key, Headers: h}))
	}
	start(t, b.consume, l.consumer(succeed))
	byName := func(a, b idempotent.Header) int { return strings.Compare(a.Name, b.Name) }
	for i, m := range l.await(t, len(headers)) {
		if want := slices.SortedStableFunc(slices.Values(headers[i]), byName); m.Key != key || !slices.Equal(slices.SortedStableFunc(slices.Values(m.Headers), byName), want) {
			t.Errorf("%q arrived as %q, with the key %q", headers[i], m.Headers, m.Key)
		}
	}
	b.awaitUnfinished(t, 0)
}

func TestNATSWrappedHeaderGolden(t *testing.T) {
	t.Parallel()
	b, l := natsBroker(t, testenv.NATS(t), ackWait(time.Hour)), newLedger()
	check(t, b.publish(t.Context(), message{Topic: b.topic, Value: []byte("body"), Headers: idempotent.Headers{
		{Name: "Nats-Rollup", Value: "a/b c"}, {Name: "Status", Value: "paid"},
	}}))
	start(t, b.consume, l.consumer(succeed))
	header := l.await(t, 1)[0].Raw.(*jetstream.RawStreamMsg).Header
	if header.Get("Belay-Header") != "Nats%2DRollup/a%2Fb%20c" || header.Get("Status") != "paid" {
		t.Errorf("the headers are %v", header)
	}
}

func TestNATSHandlesAnotherPublishersMessageThatLooksLikeAStatus(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l, js := natsBroker(t, stream, ackWait(time.Hour)), newLedger(), stream.Connect(t)
	statuses := []string{"100", "400", "404", "408", "409", "503", "paid"}
	for _, status := range statuses {
		_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: b.topic, Header: nats.Header{"Status": {status}, "Belay-Key": {"k"}}})
		check(t, err)
	}
	start(t, b.consume, l.consumer(succeed))
	for i, m := range l.await(t, len(statuses)) {
		if got := m.Headers.Get("Status"); got != statuses[i] {
			t.Errorf("message %d has the status %q", i, got)
		}
	}
	b.awaitUnfinished(t, 0)
}

func TestNATSMarksWhatItDeliversAgain(t *testing.T) {
	t.Parallel()
	stream := testenv.NATS(t)
	b, l := natsBroker(t, stream, ackWait(time.Hour)), newLedger()
	b.send(t, 0, 2)
	steal(t, stream, 1)
	start(t, b.consume, l.consumer(succeed))
	for _, m := range l.await(t, 2) {
		if m.Redelivered != (m.ID == idOf(0)) {
			t.Errorf("%s has Redelivered %t", m.ID, m.Redelivered)
		}
	}
}
