package nativefront

import (
	"context"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/belay/belay/core/internal/access"
	"github.com/belay/belay/core/request"
)

// maxWatchedBody is how much of a body is read for the log, and for its secrets.
const maxWatchedBody = 4 << 20

// Logger is the Logger middleware. The functions can be nil.
type Logger[C any] struct {
	Front[C]
	Log   *access.Log
	Attrs []func(C) []slog.Attr
	Skip  func(C) bool
}

// Serve runs the rest of the chain, and writes its access record. It has the server answer the
// handler's error, so that the record has the true status, and so it always returns nil.
func (l *Logger[C]) Serve(ctx context.Context, c C) error {
	var entry access.Entry
	head := l.Head(c)
	ctx = l.Log.Begin(ctx, &entry, access.Arrival{Origin: head.Origin, Query: head.Query, HasBody: head.HasBody})
	l.SetHeader(c, access.IDHeader, entry.Scope().ID())
	entry.Skipped = l.Skip != nil && l.Skip(c)

	summary := access.Summary{Origin: head.Origin, Method: head.Method, Path: head.Path, Query: head.Query}
	if head.HasBody {
		summary.RequestBody = l.watchRequest(ctx, c, &entry, head)
	}
	l.run(ctx, c, entry.Scope(), &summary)

	summary.Status = l.finalStatus(c, nil)
	if entry.Close(ctx, summary.Status, summary.Panic != nil) {
		l.describe(c, &entry, &summary)
		entry.Write(ctx, &summary)
	}
	return nil
}

// watchRequest learns the secrets in the request's body, if the options ask for that. It returns
// the body for the record, or nil.
func (l *Logger[C]) watchRequest(ctx context.Context, c C, entry *access.Entry, head request.Head) *access.Body {
	if l.Messages != nil {
		if l.Log.WatchesBodies() {
			message, _ := l.Messages(c)
			entry.LearnMessage(ctx, message)
		}
		return nil
	}
	watcher := entry.RequestBody(ctx, head.Header)
	if watcher == nil {
		return nil
	}
	body, err := l.Body(c, maxWatchedBody)
	watcher.Add(body)
	// An error needs no report here, because the handler meets it too when it reads the body.
	if err == nil && len(body) <= maxWatchedBody {
		watcher.End()
	}
	return watcher
}

// run calls the handler, and turns its error or its panic into a response.
func (l *Logger[C]) run(ctx context.Context, c C, scope *request.Scope, summary *access.Summary) {
	defer func() {
		summary.Panic = recover()
		if summary.Panic == nil {
			return
		}
		summary.Stack = debug.Stack()
		header := l.Response(c, 0).Header
		access.DropResponseHeaders(header)
		l.Respond(c, request.Response{Header: header})
		l.refuse(c, scope, &request.Refusal{Status: http.StatusInternalServerError, Code: request.CodeInternal})
	}()
	summary.Err = l.Next(ctx, c)
	if summary.Err != nil {
		l.AnswerError(c, summary.Err)
	}
}

// describe fills in what the summary needs only if it is to be written.
func (l *Logger[C]) describe(c C, entry *access.Entry, summary *access.Summary) {
	summary.Route = l.Route(c)
	summary.Bytes = l.Size(c)
	if l.Messages == nil {
		summary.ResponseBody = entry.ResponseBody()
	} else if l.Log.MaxBody > 0 && !entry.Skipped {
		summary.RequestMessage, summary.ResponseMessage = l.Messages(c)
	}
	if summary.ResponseBody != nil {
		response := l.Response(c, maxWatchedBody)
		summary.ResponseBody.Add(response.Body)
		summary.ResponseHeader = response.Header
	} else if l.Log.ResponseHeaders != nil {
		summary.ResponseHeader = l.Response(c, 0).Header
	}
	for _, attrs := range l.Attrs {
		summary.Attrs = append(summary.Attrs, attrs(c)...)
	}
}
