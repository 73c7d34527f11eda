// Package delivery lets a source of messages inside core tell a consumer how a message
// came to be delivered.
package delivery

import "context"

type requestedRetryKey struct{}

// WithRequestedRetry marks the context of a consumer's run whose messages are dead letters
// that a person has asked to retry. A message that was given up for crashing the process
// then runs again. If a broker merely repeated it, it would not.
func WithRequestedRetry(ctx context.Context) context.Context {
	return context.WithValue(ctx, requestedRetryKey{}, true)
}

// IsRequestedRetry reports whether ctx comes from [WithRequestedRetry].
func IsRequestedRetry(ctx context.Context) bool {
	return ctx.Value(requestedRetryKey{}) != nil
}
