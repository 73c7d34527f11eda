package rules

import (
	"bytes"
	"strings"
	"testing"
)

func cardKey(t testing.TB, fill string) *CardKey {
	t.Helper()
	key, err := NewCardKey(bytes.Repeat([]byte(fill), minSecretLen))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestHashFormat(t *testing.T) {
	const golden = "hmac1:dce80344:68461c4333f0d6ffc13ab17a895ccb61"
	if got, err := cardKey(t, "k").Hash("4111 1111 1111 1111"); got != golden || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := cardKey(t, "k").Hash("4111 1111"); err == nil || strings.Contains(err.Error(), "4111") {
		t.Errorf("half a card: got %v", err)
	}
	if _, err := NewCardKey([]byte("short")); err == nil {
		t.Error("a short secret was taken")
	}
}

func TestHashedCards(t *testing.T) {
	const first, second, plain, other = "4111111111111111", "5555555555554444", "378282246310005", "6011111111111117"
	old, current := cardKey(t, "a"), cardKey(t, "b")
	a, _ := old.Hash(first)
	b, _ := current.Hash(second)
	store := Static{"": {Deny: []Rule{{ID: "stolen", BankCards: texts(a, strings.ToUpper(b), plain)}}}}

	e := NewEngine(store, WithCardKeys(old, current))
	for card, want := range map[string]Reason{first: ReasonDenied, second: ReasonDenied, plain: ReasonDenied, other: ReasonNoMatch} {
		if d := e.Check(t.Context(), Request{BankCard: card}); d.Reason != want {
			t.Errorf("%s: got %+v, want %v", card, d, want)
		}
	}

	log, option := logged()
	e = NewEngine(store, WithCardKeys(current), option)
	if d := e.Check(t.Context(), Request{BankCard: first}); d != (Decision{Err: errNoCardKey}) || !strings.Contains(log.String(), a[6:14]) {
		t.Errorf("without its key, a card gets %+v, and the log has %q", d, log)
	}
	if d := e.Check(t.Context(), Request{}); !d.Allowed {
		t.Errorf("a request with no card needs no key, but gets %+v", d)
	}
}
