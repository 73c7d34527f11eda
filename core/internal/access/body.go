package access

import (
	"context"
	"mime"
	"strings"
	"sync"

	"github.com/belay/belay/core/internal/learn"
	"github.com/belay/belay/core/redact"
)

// overrun is how much more of a body is kept than is logged. A secret that the cut splits
// might not be recognised, so the cut is made after redaction.
const overrun = 4 << 10

// Body watches a body go by. It keeps the start of it for the record, and learns the
// secrets in a request's. A nil *Body does nothing.
type Body struct {
	// A body can still be read, as by a proxy's transport, when the handler returns.
	mu      sync.Mutex
	limit   int // zero if the body is not logged
	kept    []byte
	cut     bool // The body is longer than what is kept.
	ended   bool
	secrets *learn.Body
}

// RequestBody returns the watcher for the request's body, or nil if none is needed. ctx is
// the context that Begin returned.
func (e *Entry) RequestBody(ctx context.Context, header map[string][]string) *Body {
	if e.log.MaxBody == 0 && !e.log.BodySecrets {
		return nil
	}
	secrets := learn.NewBody(ctx, e.record.Redactor.Record(), first(header["Content-Type"]))
	if e.Skipped {
		return &Body{secrets: secrets}
	}
	return &Body{limit: e.log.MaxBody, secrets: secrets}
}

// ResponseBody returns the watcher for the response's body, or nil if none is needed.
func (e *Entry) ResponseBody() *Body {
	if e.log.MaxBody == 0 || e.Skipped {
		return nil
	}
	return &Body{limit: e.log.MaxBody, ended: true} // All that was written is all there is.
}

// Add takes the next bytes of the body. It does not keep p.
func (b *Body) Add(p []byte) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.secrets.Add(p)
	if b.limit > 0 {
		room := b.limit + overrun - len(b.kept)
		b.kept = append(b.kept, p[:min(len(p), room)]...)
		b.cut = b.cut || len(p) > room
	}
}

// End says that the whole body has gone by.
func (b *Body) End() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.secrets.End()
	b.ended = true
}

// text returns the body, redacted and cut, or "" if it is not to be logged.
func (b *Body) text(header map[string][]string, f redact.Field) string {
	if b == nil || b.limit == 0 || !isText(header) {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	text, _ := f.Text(string(b.kept))
	switch {
	case b.cut:
		return clip(text, max(0, min(b.limit, len(text)-overrun)))
	case !b.ended: // The handler stopped reading. The last word may be half a secret.
		return clip(text, min(b.limit, strings.LastIndexAny(text, " \n\"&,}")+1))
	}
	return clip(text, b.limit)
}

func isText(header map[string][]string) bool {
	encoding := first(header["Content-Encoding"])
	if encoding != "" && encoding != "identity" {
		return false
	}
	media, _, _ := mime.ParseMediaType(first(header["Content-Type"]))
	return media == "" || strings.HasPrefix(media, "text/") || strings.HasSuffix(media, "json") ||
		strings.HasSuffix(media, "xml") || media == "application/x-www-form-urlencoded"
}
