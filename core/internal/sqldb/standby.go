package sqldb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// standby knows which commits a synchronous standby has confirmed.
//
// PostgreSQL commits on the primary first, and then waits for the standby. If that wait is
// cancelled, the rows become visible although a fail-over would lose them, and nothing in a
// row says so. But a standby receives commits in order. So the store probes: it commits a small
// write of its own, and once that is confirmed, so is all that was visible before it began.
type standby struct {
	probing chan struct{} // held during a probe

	// presence is what the database last said of a synchronous standby.
	presence atomic.Int32

	mu      sync.Mutex
	probed  time.Time // when the last probe that succeeded began
	horizon uint32    // Transactions with a lower ID had ended by then.
	// tokens are those of the last claims whose commit this process knows to be confirmed.
	tokens [1024]int64
	count  int
}

// The values of standby.presence. It is zero until the database has been asked.
const (
	standbyAbsent int32 = iota + 1
	standbyPresent
)

const (
	// maxProbeTime is how long a caller waits to learn that the standby is there.
	maxProbeTime = 2 * time.Second
	// horizonLife is far less than IDs need to wrap around.
	horizonLife = time.Hour
	// slowCommit is a commit long enough for someone to have cancelled its wait. PostgreSQL
	// then reports success, with a warning that drivers do not pass on.
	slowCommit = 100 * time.Millisecond
)

// ErrInDoubt means that a commit may or may not last.
var ErrInDoubt = errors.New("the commit is in doubt")

// ConfirmRow returns nil once the standby has the row that the caller has just read, and
// otherwise [ErrInDoubt]. writer is from [dialect.Dialect.RowOrigin], and token is the row's holder.
func (db *DB) ConfirmRow(ctx context.Context, writer, token int64) error {
	if writer == 0 || db.standby.knows(uint32(writer), token) {
		return nil
	}
	db.standby.noteConfigured(true)
	if err := db.confirm(ctx); err != nil {
		return err
	}
	db.NoteConfirmed(token)
	return nil
}

// ConfirmCommit is [DB.ConfirmRow] for the caller's own commit, which began at that time and
// was reported as a success.
func (db *DB) ConfirmCommit(ctx context.Context, began time.Time) error {
	if !db.Traits.ShowsUnconfirmed || time.Since(began) < min(slowCommit, db.Timeout) {
		return nil
	}
	return db.confirm(ctx)
}

// NoteConfirmed remembers that the result of the claim with that token has been confirmed, so that
// its replays need no probe. It is not for a claim's earlier commits, such as those of its steps.
func (db *DB) NoteConfirmed(token int64) {
	if !db.Traits.ShowsUnconfirmed {
		return
	}
	s := &db.standby
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tokens[s.count%len(s.tokens)] = token
	s.count++
}

// confirm probes. If the probe fails on a database that is known to have no standby, the commit
// was only slow, and there is no doubt about it.
func (db *DB) confirm(ctx context.Context) error {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, min(db.Timeout, maxProbeTime))
	defer cancel()
	err := db.probe(ctx, asked)
	if err == nil {
		return nil
	}
	switch db.standby.presence.Load() {
	case standbyAbsent:
		return nil
	case standbyPresent:
		return fmt.Errorf("%w: the synchronous standby has not confirmed it: %w", ErrInDoubt, err)
	}
	return fmt.Errorf("%w: it was slow, and the database did not say whether it has to wait for a standby: %w", ErrInDoubt, err)
}

// probe returns once a probe that began after asked has succeeded. Callers share probes.
func (db *DB) probe(ctx context.Context, asked time.Time) error {
	s := &db.standby
	select {
	case s.probing <- struct{}{}:
		defer func() { <-s.probing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.probed.After(asked) { // Only the holder of probing writes it.
		return nil
	}
	return db.Step(ctx, FewTries, func(ctx context.Context) error {
		began := time.Now()
		horizon, err := db.Dialect.Horizon(ctx, db.Urgent())
		if err != nil {
			return err
		}
		s.noteConfigured(horizon != 0)
		if horizon == 0 {
			return nil
		}
		// A lease that has already run out means nothing, and Purge deletes it.
		_, err = db.Urgent().Exec(ctx, db.Bind("INSERT INTO belay_leases (holder, lease_until) VALUES (?, 0)"), NewToken())
		if err != nil || ctx.Err() != nil { // A probe's own wait can be cancelled too.
			return errors.Join(err, ctx.Err())
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.probed, s.horizon = began, uint32(horizon)
		return nil
	})
}

func (s *standby) knows(writer uint32, token int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	belowHorizon := time.Since(s.probed) < horizonLife && int32(writer-s.horizon) < 0
	return belowHorizon || slices.Contains(s.tokens[:min(s.count, len(s.tokens))], token)
}

func (s *standby) noteConfigured(present bool) {
	if present {
		s.presence.Store(standbyPresent)
	} else {
		s.presence.Store(standbyAbsent)
	}
}
