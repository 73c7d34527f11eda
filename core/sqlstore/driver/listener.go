package driver

import "context"

// Listener is a [Pool] of PostgreSQL connections that can also receive notifications. An
// outbox on such a pool wakes the relay of another process.
type Listener interface {
	// Listen calls heard with the payload of each notification on the channel, until ctx
	// ends or the connection fails. It also calls heard once as soon as it is listening, with
	// no payload. Its connection does not count against the pool's limit. The error is
	// [errors.ErrUnsupported] if notifications cannot arrive, as behind a pooler.
	Listen(ctx context.Context, channel string, heard func(payload string)) error
}
