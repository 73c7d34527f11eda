package rpcwire

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func post(header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/shop.Pay/Charge", nil)
	for pair := range slices.Chunk(header, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	return r
}

func TestOf(t *testing.T) {
	for r, want := range map[*http.Request]Protocol{
		post("Content-Type", "application/json"):                                  None,
		post("Content-Type", "application/grpcx"):                                 None,
		post("Content-Type", "application/json", "Connect-Protocol-Version", "1"): ConnectUnary,
		post("Content-Type", "application/connect+json"):                          ConnectStream,
		post("Content-Type", "application/grpc; charset=utf-8"):                   GRPC,
		post("Content-Type", "application/grpc-web+proto"):                        GRPCWeb,
		post("Content-Type", "application/grpc-web-text"):                         GRPCWebText,
		httptest.NewRequest(http.MethodGet, "/a?encoding=json&connect=v1", nil):   ConnectUnary,
		httptest.NewRequest(http.MethodGet, "/a?reconnect=v1", nil):               None,
	} {
		if got := Of(r); got != want {
			t.Errorf("%s with %v: got %d, want %d", r.URL, r.Header, got, want)
		}
	}
}

// entries marshals a map as field 4, with its entries in the given order.
func entries(keysAndValues ...string) string {
	var wire []byte
	for pair := range slices.Chunk(keysAndValues, 2) {
		entry := appendBytesField(appendBytesField(nil, 1, pair[0]), 2, pair[1])
		wire = appendBytesField(wire, 4, entry)
	}
	return string(wire)
}

func nested(wire string) string {
	return string(appendBytesField(appendNumberField(nil, 1, 300), 2, wire))
}

func canonicalOf(r *http.Request, body string) string {
	if canonical := Canonical(r, Of(r), []byte(body), 1<<20); canonical != nil {
		return string(canonical)
	}
	return body
}

func TestOnlyTheOrderOfAMapIsEvenedOut(t *testing.T) {
	unary := post("Content-Type", "application/proto", "Connect-Protocol-Version", "1")
	list := func(items ...string) (wire string) {
		for _, item := range items {
			wire += string(appendBytesField(nil, 4, item))
		}
		return wire
	}
	threeFields := func(id string) string { return entries(id, "x")[2:] + string(appendNumberField(nil, 3, 1)) }
	for _, c := range []struct {
		name string
		a, b string
		same bool
	}{
		{"a map", entries("a", "1", "b", "2"), entries("b", "2", "a", "1"), true},
		{"a nested map", nested(entries("a", "1", "b", "2")), nested(entries("b", "2", "a", "1")), true},
		{"a map of maps", entries("k", entries("a", "1", "b", "2"), "l", ""), entries("l", "", "k", entries("b", "2", "a", "1")), true},
		{"another value", entries("a", "1", "b", "2"), entries("b", "1", "a", "2"), false},
		{"one key twice", entries("a", "1", "a", "2"), entries("a", "2", "a", "1"), false},
		{"a list of strings", list("ann", "bob"), list("bob", "ann"), false},
		{"a list of messages", list(threeFields("a"), threeFields("b")), list(threeFields("b"), threeFields("a")), false},
	} {
		if same := canonicalOf(unary, c.a) == canonicalOf(unary, c.b); same != c.same {
			t.Errorf("%s: the same is %t", c.name, same)
		}
	}
}

func TestFramesAndCompressionAreSeenThrough(t *testing.T) {
	sorted, unsorted := entries("a", "1", "b", "2"), entries("b", "2", "a", "1")
	grpc := post("Content-Type", "application/grpc")
	zippedUnary := post("Connect-Protocol-Version", "1", "Content-Encoding", "gzip")
	for _, c := range []struct {
		r          *http.Request
		body, want string
	}{
		{grpc, string(frame(0, unsorted)), string(frame(0, sorted))},
		{grpc, string(frame(1, zipped(unsorted))) + string(frame(0, unsorted)), strings.Repeat(string(frame(0, sorted)), 2)},
		{zippedUnary, zipped(unsorted), sorted},
	} {
		if got := canonicalOf(c.r, c.body); got != c.want {
			t.Errorf("%q became %q, want %q", c.body, got, c.want)
		}
	}
}

// These keep the fingerprint of their bytes, as they had in every release.
func TestOtherBodiesAreLeftAlone(t *testing.T) {
	unsorted := entries("b", "2", "a", "1")
	for r, body := range map[*http.Request]string{
		post("Content-Type", "application/x-protobuf"):                            unsorted,
		post("Content-Type", "application/json", "Connect-Protocol-Version", "1"): unsorted,
		post("Connect-Protocol-Version", "1"):                                     entries("a", "1", "b", "2"),
		post("Connect-Protocol-Version", "1", "Content-Encoding", "gzip"):         zipped(strings.Repeat("x", 2<<20)),
		post("Content-Type", "application/grpc"):                                  string(frame(0, unsorted))[:9],
	} {
		if got := Canonical(r, Of(r), []byte(body), 1<<20); got != nil {
			t.Errorf("%v: the body became %.40q", r.Header, got)
		}
	}
}

// Sorting moves bytes, and neither adds nor drops any. Sorting twice equals sorting once.
func FuzzSortMaps(f *testing.F) {
	f.Add([]byte(nested(entries("l", "", "k", entries("b", "2", "a", "1")))))
	f.Add([]byte("\x09\x01\x02\x03\x04\x05\x06\x07\x08\x15\x01\x02\x03\x04\x0b"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		once := bytes.Clone(wire)
		sortMaps(once, 1)
		twice := bytes.Clone(once)
		sortMaps(twice, 1)
		sameBytes := slices.Equal(slices.Sorted(slices.Values(wire)), slices.Sorted(slices.Values(once)))
		if !sameBytes || !bytes.Equal(once, twice) {
			t.Errorf("%q became %q, and then %q", wire, once, twice)
		}
	})
}
