package nats

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

// Belay's own headers. Their values are percent-encoded, since NATS trims a value and replaces
// its line breaks.
const (
	idHeader  = "Belay-Id"
	keyHeader = "Belay-Key"
	// wrappedHeader carries one of the message's own headers, as "name/value".
	wrappedHeader = "Belay-Header"
)

// serverPrefix begins the headers that are orders to the server. NATS 2.9 looks for them
// anywhere in the block of headers, even inside another name or a value.
const serverPrefix = "Nats-"

// encode returns m as it is published.
func encode(m idempotent.Message, streamID string) *nats.Msg {
	// All the values of a name are wrapped or none is, which keeps their order.
	wrapped := make(map[string]bool)
	for _, h := range m.Headers {
		if mustWrap(h, len(m.Value) > 0) {
			wrapped[h.Name] = true
		}
	}
	header := make(nats.Header)
	for _, h := range m.Headers {
		if wrapped[h.Name] {
			header.Add(wrappedHeader, escape(h.Name)+"/"+escape(h.Value))
		} else {
			header.Add(h.Name, h.Value)
		}
	}
	for name, value := range map[string]string{idHeader: escape(m.ID), keyHeader: escape(m.Key), jetstream.MsgIDHeader: streamID} {
		if value != "" {
			header.Set(name, value)
		}
	}
	return &nats.Msg{Subject: m.Topic, Data: m.Value, Header: header}
}

// mustWrap reports whether a header could be mistaken for the server's, or for a wrapped one.
func mustWrap(h idempotent.Header, hasBody bool) bool {
	looksLikeOrder := strings.Contains(h.Name, serverPrefix) || strings.Contains(h.Value, serverPrefix)
	looksLikeStatus := h.Name == "Status" && !hasBody
	return looksLikeOrder || looksLikeStatus || h.Name == wrappedHeader
}

// decode returns a stream's message as the consumer gets it. It leaves out the server's own
// headers.
func decode(raw *jetstream.RawStreamMsg, stream string) idempotent.Message {
	m := idempotent.Message{
		ID:     cmp.Or(unescape(raw.Header.Get(idHeader)), raw.Header.Get(jetstream.MsgIDHeader)),
		Key:    unescape(raw.Header.Get(keyHeader)),
		Value:  raw.Data,
		Topic:  raw.Subject,
		Offset: int64(raw.Sequence),
		Raw:    raw,
	}
	if m.ID == "" {
		// The time tells apart the messages of a stream that was deleted and made again.
		m.ID = fmt.Sprintf("%s/%d/%d", stream, raw.Sequence, raw.Time.UnixNano())
	}
	for _, name := range slices.Sorted(maps.Keys(raw.Header)) {
		if name == idHeader || name == keyHeader || strings.HasPrefix(name, serverPrefix) {
			continue
		}
		for _, value := range raw.Header[name] {
			m.Headers = append(m.Headers, unwrap(name, value))
		}
	}
	return m
}

func unwrap(name, value string) idempotent.Header {
	innerName, innerValue, found := strings.Cut(value, "/")
	if name != wrappedHeader || !found {
		return idempotent.Header{Name: name, Value: value}
	}
	return idempotent.Header{Name: unescape(innerName), Value: unescape(innerValue)}
}

// escape percent-encodes text so that NATS neither changes it nor finds an order in it.
func escape(text string) string {
	return strings.ReplaceAll(url.PathEscape(text), serverPrefix, "Nats%2D")
}

// unescape takes a value that is not valid percent-encoding as it stands.
func unescape(value string) string {
	if plain, err := url.PathUnescape(value); err == nil {
		return plain
	}
	return value
}
