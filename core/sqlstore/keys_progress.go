package sqlstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/steps"
	"github.com/belay/belay/core/redact"
)

// progress is what an unfinished record keeps in its value, which is free until the effect succeeds. So
// it needs no column and no migration, and the result replaces it in the same write.
//
// It is stored as the line progressHeader and then JSON. Every release must read what an earlier one wrote.
type progress struct {
	Source    string `json:"source,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	Cause     string `json:"cause,omitempty"`
	// ReleasedBy is the token of a holder that failed while its steps bound the key. The record stays
	// pending, so that a reconciler finds it, but that holder's lease no longer counts.
	ReleasedBy *int64 `json:"released_by,omitempty"`
	// Reconciler is the token of the last reconciler's claim. A held record has no other live holder.
	Reconciler *int64          `json:"reconciler,omitempty"`
	Steps      json.RawMessage `json:"steps,omitempty"`
}

const progressHeader = "belay-progress/1\n"

// boundFormat is the format of an unfinished record whose steps stand. It is otherwise [rowFormat]. A release
// that knows no steps refuses it, and so cannot repeat them.
const boundFormat = 2

// maxCause is how many bytes of an error are kept.
const maxCause = 1024

// encode returns nil if there is nothing to keep.
func (p progress) encode() []byte {
	isEmpty := p.Source == "" && p.RequestID == "" && p.Reconciler == nil && p.Steps == nil
	if isEmpty {
		return nil // An operation that says nothing of itself has the row that it always had.
	}
	data, _ := json.Marshal(p) // Steps is valid JSON, and the rest cannot fail.
	return append([]byte(progressHeader), data...)
}

// readProgress moves an unfinished record's value into the fields that it stands for. It also checks the
// record's format.
func (r *row) readProgress(format int64) error {
	data, hasProgress := bytes.CutPrefix(r.Value, []byte(progressHeader))
	hasProgress = hasProgress && r.State != Success
	r.bound = format == boundFormat && hasProgress
	if format != rowFormat && !r.bound {
		return fmt.Errorf("the record has format %d, from a later release", format)
	}
	if r.State != Success {
		r.stored = r.Value
	}
	if hasProgress {
		if err := json.Unmarshal(data, &r.progress); err != nil {
			return fmt.Errorf("the record's progress is damaged: %w", err)
		}
		r.Value, r.Source, r.RequestID, r.Cause = nil, r.progress.Source, r.progress.RequestID, r.progress.Cause
		journal, err := steps.Decode(r.progress.Steps)
		if err != nil {
			return err
		}
		for _, e := range journal.Entries {
			if e.Stands() {
				r.Steps = append(r.Steps, idempotent.StepInfo{Name: e.Name, Key: e.Key, Finished: e.State == steps.Done})
			}
		}
	}

	if r.released() && !r.now.After(r.LeaseUntil) {
		r.LeaseUntil = r.now.Add(-1)
	}
	heldAndIdle := r.OutcomeUnknown && !r.isHeldBy(r.progress.Reconciler)
	r.Stuck = r.State == Pending && (heldAndIdle || r.now.After(r.LeaseUntil))
	return nil
}

// released reports whether a pending record's holder has failed, and not died.
func (r row) released() bool { return r.isHeldBy(r.progress.ReleasedBy) }

func (r row) isHeldBy(token *int64) bool { return token != nil && *token == r.holder }

// heldProgress is a holder's copy of its record's progress.
type heldProgress struct {
	mu sync.Mutex
	progress
	bound bool
	// inDoubt is true from when a journal is sent until the database has confirmed it. If that never
	// happens, this copy may be out of date, and must not be written.
	inDoubt bool
}

// adopt takes on the progress of the record that a claim replaces, and returns the format and the value
// for the claim to write. The zero row is no record.
func (h *holder) adopt(r row) (format int, value []byte) {
	p := &h.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Source, p.RequestID, p.Cause = h.op.Source, h.op.RequestID, cmp.Or(p.Cause, r.Cause)
	p.Steps, p.bound = r.progress.Steps, r.bound
	return formatOf(p.bound), p.encode()
}

func formatOf(bound bool) int {
	if bound {
		return boundFormat
	}
	return rowFormat
}

// NoteCause keeps why the effect failed, for the write that settles the record.
func (h *holder) NoteCause(ctx context.Context, cause error) {
	if masked, changed := redact.Default().For(ctx).Record().Err(cause); changed {
		cause = masked
	}
	text := cause.Error()
	p := &h.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Cause = strings.ToValidUTF8(text[:min(len(text), maxCause)], "")
}

// settled returns the columns of a record that is settled as o.
func (h *holder) settled(o outcome) (format int, state State, value []byte) {
	if o.state == Success {
		return rowFormat, Success, o.Value
	}
	p := &h.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.progress
	last.Reconciler = nil
	if o.state == Failed && p.bound && !o.resolved {
		o.state, last.ReleasedBy = Pending, &h.token
	}
	return formatOf(p.bound), o.state, last.encode()
}

// writeWithoutProgress is [holder.write] for a failure after which the journal is in doubt. It frees
// the key by giving the record another token, under which the holder's lease no longer counts.
func (h *holder) writeWithoutProgress(ctx context.Context, o outcome) (written bool, err error) {
	const query = `UPDATE belay_idempotency SET outcome_unknown = ?, holder = ?, lease_until = {now} + ?
		WHERE op_key = ? AND holder = ? AND state = 'pending'`
	db := h.store.db
	token, lease := sqldb.NewToken(), int64(-1)
	if o.unknown {
		token, lease = h.token, db.Lease.Milliseconds()
	}
	affected, err := db.Urgent().Exec(ctx, db.Bind(query), o.unknown, token, lease, h.key, h.token)
	return affected > 0, err
}

func (p *heldProgress) isInDoubt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inDoubt
}
