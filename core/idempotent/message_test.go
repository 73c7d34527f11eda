package idempotent_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/belay/belay/core/idempotent"
)

func TestDeadLetterGolden(t *testing.T) {
	headers := idempotent.Headers{{Name: "belay-dead-cause", Value: "an earlier one"}, {Name: "Tag", Value: "a"}, {Name: "Tag", Value: "b"}}
	m := idempotent.Message{ID: "id", Key: "k", Value: []byte("v"), Headers: slices.Clone(headers), Topic: "orders", Partition: 3, Offset: 7, Raw: 1}
	cause := &idempotent.MessageError{Consumer: "ledger", Attempts: 5, Err: errors.New("hunter2\r\nTag: \x1b[2J\xff")}

	got := m.DeadLetter("dead", cause, strings.NewReplacer("hunter2", "***").Replace)
	want := idempotent.Message{ID: "id", Key: "k", Value: []byte("v"), Topic: "dead", Headers: idempotent.Headers{
		{Name: "Tag", Value: "a"},
		{Name: "Tag", Value: "b"},
		{Name: "Belay-Dead-Format", Value: "1"},
		{Name: "Belay-Dead-Topic", Value: "orders"},
		{Name: "Belay-Dead-Partition", Value: "3"},
		{Name: "Belay-Dead-Offset", Value: "7"},
		{Name: "Belay-Dead-Consumer", Value: "ledger"},
		{Name: "Belay-Dead-Attempts", Value: "5"},
		{Name: "Belay-Dead-Cause", Value: "***  Tag:  [2J?"},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if !slices.Equal(m.Headers, headers) {
		t.Errorf("the original's headers became %v", m.Headers)
	}
}

func TestDeadLetterCutsALongCause(t *testing.T) {
	letter := idempotent.Message{}.DeadLetter("dead", errors.New(strings.Repeat("€", 5000)), strings.Clone)
	if cause := letter.Headers.Get("Belay-Dead-Cause"); len(cause) != 4096 || !utf8.ValidString(cause) {
		t.Errorf("the cause has %d bytes, and ends in %q", len(cause), cause[len(cause)-4:])
	}
}

func TestHeadersIgnoreCase(t *testing.T) {
	h := idempotent.Headers{{Name: "Tag", Value: "a"}, {Name: "Other", Value: "x"}, {Name: "TAG", Value: "b"}}
	if h.Get("tag") != "b" || h.Get("none") != "" {
		t.Errorf("Get gives %q and %q", h.Get("tag"), h.Get("none"))
	}
	h.Set("tag", "c")
	if !slices.Equal(h.Keys(), []string{"Other", "tag"}) || h.Get("Tag") != "c" {
		t.Errorf("Set left %v", h)
	}
}
