package access

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/belay/belay/core/redact"
)

// WatchesBodies reports whether the options ask for a request's body to be read.
func (l *Log) WatchesBodies() bool { return l.MaxBody > 0 || l.BodySecrets }

// LearnMessage learns the secrets in a typed message, such as gRPC's, as it would those in a
// JSON body. ctx is the context that Begin returned.
func (e *Entry) LearnMessage(ctx context.Context, message any) {
	text, err := json.Marshal(message)
	if err != nil {
		return // It has no JSON form, and so is not logged either.
	}
	watcher := e.RequestBody(ctx, map[string][]string{"Content-Type": {"application/json"}})
	watcher.Add(text)
	watcher.End()
}

// appendMessage appends a typed message as redacted JSON. It is redacted as a value, and not as
// text, so that protobuf's debug_redact counts.
func (e *Entry) appendMessage(attrs []slog.Attr, f redact.Field, key string, message any) []slog.Attr {
	if message == nil {
		return attrs
	}
	if masked, changed := f.Value(message, redact.AsJSON); changed {
		message = masked
	}
	text, err := json.Marshal(message)
	if err != nil {
		return appendText(attrs, f, key, "the message has no JSON form: "+err.Error())
	}
	return append(attrs, slog.String(key, oneLine(clip(string(text), e.log.MaxBody))))
}
