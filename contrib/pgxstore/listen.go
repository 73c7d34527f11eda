package pgxstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay/core/sqlstore/driver"
)

var _ driver.Listener = pool{}

// Listen takes a connection out of the pool for good, and the pool opens another in its place.
func (p pool) Listen(ctx context.Context, channel string, heard func(payload string)) error {
	borrowed, err := p.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := borrowed.Hijack()
	defer closeConn(ctx, conn)

	// A pooler gives its clients a process ID of its own making. Behind one, LISTEN would
	// stay with a session that other clients get next, and they would get the notifications.
	var serverPID uint32
	if err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&serverPID); err != nil {
		return err
	}
	if serverPID != conn.PgConn().PID() {
		return fmt.Errorf("pgxstore: LISTEN through a pooler: %w", errors.ErrUnsupported)
	}

	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return err
	}
	heard("")
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		// It is nil if the program's own OnNotification has taken it.
		payload := ""
		if notification != nil {
			payload = notification.Payload
		}
		heard(payload)
	}
}
