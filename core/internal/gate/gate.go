// Package gate decides whether a request may go on to its handler: [Rules] by its tenant's
// rules, and [Limit] by a rate limit. It knows no transport.
//
// A gate takes the client's address and the caller from the request's scope, and notes its
// decision there. It returns a refusal for the front to render, or nil. The program's own
// functions, such as one that finds a card number, need the transport's request. A gate is
// therefore generic in that type, R, and only passes it on.
package gate

import (
	"context"

	"github.com/belay/belay/core/request"
)

// ErrUnreadable refuses a request in which the program's function could not find its value.
var ErrUnreadable = &request.Refusal{Status: 400, Code: request.CodeRequestUnreadable, Detail: "The request could not be read."}

// reportCause tells the operator why a request could not be judged.
func reportCause(ctx context.Context, scope *request.Scope, key string, cause error) {
	if cause != nil && !scope.Alert(key, cause.Error()) {
		scope.Logger(ctx).ErrorContext(ctx, "web: a request could not be checked", key, cause)
	}
}
