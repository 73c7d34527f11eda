package web

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/belay/belay/core/internal/stored"
)

// StoredResponse returns a value that the Idempotent middleware replays as this response,
// for a reconciler that completes a held key. record is the key as the store has it.
//
// opts are the middleware's, of which [WithEncryption] matters here. Cookies and
// hop-by-hop headers are left out. The status is from 200 to 599, the header has up to
// 64 KiB, and the body up to 3 MiB.
func StoredResponse(record string, status int, header http.Header, body []byte, opts ...IdempotentOption) ([]byte, error) {
	var config idempotentConfig
	for _, opt := range opts {
		opt.applyIdempotent(&config)
	}
	response := stored.Response{Status: status, Body: body}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		response.Edits = stored.AppendValues(response.Edits, stored.Set, http.CanonicalHeaderKey(name), header[name])
	}
	value := response.Append(nil)
	switch {
	case status < 200 || status > 599:
		return nil, fmt.Errorf("web: StoredResponse: the status %d is not from 200 to 599", status)
	case len(body) > stored.MaxBody || len(value)-len(body) > stored.MaxHeader:
		return nil, fmt.Errorf("web: StoredResponse: the body has over %d bytes, or the header over %d", stored.MaxBody, stored.MaxHeader)
	}
	return config.Ring.Seal(record, value)
}
