package redact

import (
	"context"
	"fmt"
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/learn"
	"github.com/belay/belay/core/internal/valueset"
)

// AddSecret masks value wherever it appears from now on: as it is, escaped in a
// string, percent-encoded, or inside base64. It can be called while logging runs,
// and the cost of logging does not grow with the number of values.
//
// White space around the value is ignored. Each line of a value that has several
// is also masked alone, if it has 8 bytes or more. A value with no such line is
// refused, since it would match ordinary text; so is one over 64 KiB, and one
// past 100,000 values. The error never holds the value.
//
// Fields that a logger bound earlier, with With, are not read again.
func (r *Redactor) AddSecret(value string) error {
	if err := r.orDefault().engine.Values.Add(value); err != nil {
		return fmt.Errorf("redact: AddSecret: %w", err)
	}
	return nil
}

// RemoveSecret undoes [Redactor.AddSecret], however often the value was added.
func (r *Redactor) RemoveSecret(value string) { r.orDefault().engine.Values.Remove(value) }

// ContextWithSecrets returns a context that carries values besides those of ctx.
// The slog adapter masks them in any record logged with that context; for other
// loggers see [Redactor.For]. The Logger middleware calls this with the
// request's credentials.
//
// A context holds up to 64 values, of 8 bytes to 64 KiB. Others are left out.
// Unlike those of [Redactor.AddSecret], they are not looked for inside base64.
func ContextWithSecrets(ctx context.Context, values ...string) context.Context {
	known := valueset.FromContext(ctx)
	if more := known.With(values...); more != known {
		return valueset.NewContext(ctx, more)
	}
	return ctx
}

// ContextWithBody is [ContextWithSecrets] for the values that stand under
// sensitive keys in the body of a request or a message. It reads JSON, whatever
// the content type, and URL-encoded and multipart forms. It returns ctx if there
// is no such value.
//
// Belay's middleware and consumer do this for the bodies that they read. Inside
// those, the whole request or message learns the values, and not only the context
// that is returned.
//
// It searches the first 1 MiB, and learns up to 64 values of 8 bytes to 64 KiB.
func (r *Redactor) ContextWithBody(ctx context.Context, contentType string, body []byte) context.Context {
	record := r.Record()
	if record.isHarmlessJSON(view(body)) {
		return ctx
	}
	return learn.Whole(ctx, record, contentType, body)
}

// isHarmlessJSON reports whether body is a JSON object in which no name is sensitive, or
// begins a sensitive phrase. Most bodies are, and this is much quicker than parsing them.
//
// In a body with no backslash the quotes pair up, and a string is a name unless a comma or
// a closing bracket follows it.
func (f Field) isHarmlessJSON(body string) bool {
	if !strings.HasPrefix(body, "{") || len(body) > learn.MaxBody || strings.IndexByte(body, '\\') >= 0 {
		return false
	}
	for {
		open := strings.IndexByte(body, '"')
		length := strings.IndexByte(body[open+1:], '"')
		if open < 0 || length < 0 {
			return true
		}
		text := body[open+1 : open+1+length]
		body = body[open+length+2:]
		isValue := body != "" && (body[0] == ',' || body[0] == '}' || body[0] == ']')
		if !isValue && f.r.engine.Keys.Class(text).Is(keys.Sensitive|keys.Lead) {
			return false
		}
	}
}

// For returns a redactor like r that also masks the secrets that ctx carries.
// It is cheap, and shares the values of [Redactor.AddSecret] with r.
func (r *Redactor) For(ctx context.Context) *Redactor {
	r = r.orDefault()
	local := valueset.FromContext(ctx)
	if local == nil || local == r.local {
		return r
	}
	if r != r.original {
		union := r.local.Union(local)
		if union == r.local {
			return r
		}
		return r.with(union)
	}
	// Each record of a request asks again, so the set keeps the answer.
	scoped, _ := local.Memo.Load().(*Redactor)
	if scoped == nil || scoped.original != r {
		scoped = r.with(local)
		local.Memo.Store(scoped)
	}
	return scoped
}

// with returns a copy of r that has these request values in place of its own.
func (r *Redactor) with(local *valueset.Few) *Redactor {
	scoped := *r
	scoped.local = local
	return &scoped
}

// WatchContexts calls notify with each context that is given secrets, or that can
// learn them from a body, until stop is called. It is for writing an adapter that
// redacts after a request has ended, as a span exporter does: notify can keep the
// result of [Redactor.For]. It runs inside the request, so it must be quick and safe
// for concurrent use.
func WatchContexts(notify func(ctx context.Context)) (stop func()) { return valueset.Watch(notify) }
