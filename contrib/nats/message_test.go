package nats

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

func FuzzAMessageSurvivesItsEncodingAndGivesNoOrder(f *testing.F) {
	f.Add("id", "k", "Tag", "a", "body")
	f.Add("Nats-Rollup:all", "%41", "Nats-Msg-Id", "a/b", "")
	f.Add("a/b", "NNats-ats-", "Status", "400", "")
	f.Add("1", "", "Belay-Header", "Nats%2DRollup/all", "")
	f.Fuzz(func(t *testing.T, id, key, name, value, body string) {
		if id == "" || name == idHeader || name == keyHeader {
			t.Skip("the adapter sets these")
		}
		sent := idempotent.Message{ID: id, Key: key, Value: []byte(body), Headers: idempotent.Headers{{Name: name, Value: value}}}
		msg := encode(sent, "")
		for name, values := range msg.Header {
			if strings.Contains(name+" "+strings.Join(values, " "), "Nats-") || name == "Status" && body == "" {
				t.Errorf("the header %q is sent as %q", name, values)
			}
		}
		got := decode(&jetstream.RawStreamMsg{Header: msg.Header, Data: msg.Data}, "stream")
		if got.ID != id || got.Key != key || !slices.Equal(got.Headers, sent.Headers) {
			t.Errorf("%q arrived as %q", []any{id, key, sent.Headers}, []any{got.ID, got.Key, got.Headers})
		}
	})
}

func TestSubjectMatches(t *testing.T) {
	for filter, want := range map[string]bool{
		">": true, "a.>": true, "a.*": true, "*.b": true, "a.b": true,
		"a": false, "*": false, "a.c": false, "a.b.>": false, "a.b.*": false,
	} {
		if subjectMatches(filter, "a.b") != want {
			t.Errorf("%q matches a.b: want %t", filter, want)
		}
	}
}
