package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore/driver"
)

// The outbox and the dead letters keep a message in the same columns.
const (
	messageFormat       = 1
	messageColumns      = "format, message_id, topic, order_key, headers, value"
	messagePlaceholders = "1, ?, ?, ?, ?, ?"
	// Some drivers scan an empty value as they do NULL, which is a tombstone.
	messageSelection = messageColumns + ", value IS NULL"
)

// messageArgs returns the arguments for messagePlaceholders, and then more.
func messageArgs(m idempotent.Message, more ...any) []any {
	return append([]any{[]byte(m.ID), []byte(m.Topic), []byte(m.Key), []byte(encodeHeaders(m.Headers)), m.Value}, more...)
}

// scanMessage reads messageSelection into m, and further columns into more. It returns
// the size of what it read.
func scanMessage(r driver.Row, m *idempotent.Message, more ...any) (size int, err error) {
	var format int
	var id, topic, key, headers []byte
	var tombstone bool
	if err := r.Scan(append([]any{&format, &id, &topic, &key, &headers, &m.Value, &tombstone}, more...)...); err != nil {
		return 0, err
	}
	if format != messageFormat {
		return 0, fmt.Errorf("a message has format %d, from a later release", format)
	}
	if m.Value == nil && !tombstone {
		m.Value = []byte{}
	}
	m.ID, m.Topic, m.Key = string(id), string(topic), string(key)
	m.Headers, err = decodeHeaders(string(headers))
	return len(key) + len(headers) + len(m.Value), err
}

// encodeHeaders writes a URL's query, which keeps order, repeats and any bytes.
func encodeHeaders(headers idempotent.Headers) string {
	pairs := make([]string, len(headers))
	for i, h := range headers {
		pairs[i] = url.QueryEscape(h.Name) + "=" + url.QueryEscape(h.Value)
	}
	return strings.Join(pairs, "&")
}

func decodeHeaders(text string) (headers idempotent.Headers, err error) {
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '&' }) {
		var h idempotent.Header
		name, value, _ := strings.Cut(pair, "=")
		h.Name, err = url.QueryUnescape(name)
		if err == nil {
			h.Value, err = url.QueryUnescape(value)
		}
		if err != nil {
			return nil, fmt.Errorf("a message's headers: %w", err)
		}
		headers = append(headers, h)
	}
	return headers, nil
}

// storedCause is the text that a column keeps of m's failure. It also masks the secrets of
// m's value, which an error may quote.
func storedCause(ctx context.Context, r *redact.Redactor, m idempotent.Message, cause error) string {
	failure, ok := cause.(*idempotent.MessageError) //nolint:errorlint // The text of an error that wraps one must be kept.
	if !ok {
		failure = &idempotent.MessageError{Err: cause}
	}
	r = r.For(r.ContextWithBody(ctx, m.Headers.Get("Content-Type"), m.Value))
	return strings.ReplaceAll(failure.Summary(r.String), "\x00", "?")
}

// pageRows is how many rows are read at once for a listing.
const pageRows = 100

// inPages returns the rows of a query in the order of their numbers, which seq reads. The
// query must end where a condition can follow. The sequence ends after an error.
func inPages[T any](ctx context.Context, db *sqldb.DB, scan func(driver.Row, *T) (int, error), seq func(T) int64, query string, args ...any) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var after int64
		for {
			page, err := sqldb.Select(ctx, db, scan, query+"seq > ? ORDER BY seq LIMIT ?", slices.Concat(args, []any{after, pageRows})...)
			if err != nil {
				var zero T
				yield(zero, db.Diagnose(ctx, err))
			}
			if len(page) == 0 {
				return
			}
			for _, row := range page {
				if !yield(row, nil) {
					return
				}
			}
			after = seq(page[len(page)-1])
		}
	}
}
