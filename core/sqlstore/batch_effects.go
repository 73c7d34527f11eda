package sqlstore

import (
	"context"
	"errors"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqlerr"
)

// batchesWithSavepoints is how many batches set a savepoint for each effect, after an effect
// has failed.
const batchesWithSavepoints = 4

// runEffects runs each member's effect. Its error is a failure of the whole transaction.
//
// A savepoint before each effect would cost a round trip each, which is most of what a batch
// saves. So there is one, before the first. If an effect fails, the transaction goes back to it,
// and the effects in between run again. From then on, and for the store's next few batches, each
// effect has its own savepoint, so no effect runs more than twice.
func (b *batch) runEffects(ctx context.Context) error {
	recentFailures := &b.store.recentBatchFailures
	eachHasSavepoint := recentFailures.Load() > 0
	if eachHasSavepoint {
		recentFailures.Add(-1)
	}

	saved := -1 // the member before which the last savepoint was set
	for i := 0; i < len(b.members); i++ {
		m := b.members[i]
		if m.call.Err != nil {
			continue
		}
		if saved < 0 || eachHasSavepoint {
			if err := b.exec(ctx, "SAVEPOINT belay_batch"); err != nil {
				return err
			}
			saved = i
		}
		err := b.runEffect(m)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil, !m.effect.Used():
			continue
		case sqlerr.Is(b.store.db.Classified(err), sqlerr.Retryable|sqlerr.Aborted|sqlerr.ReadOnly):
			return err // It met another transaction, or an earlier effect has spoilt this one.
		}

		if err := b.exec(ctx, "ROLLBACK TO SAVEPOINT belay_batch"); err != nil {
			return err
		}
		recentFailures.Store(batchesWithSavepoints)
		eachHasSavepoint = true
		i = saved - 1
	}
	return nil
}

func (b *batch) exec(ctx context.Context, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, b.store.db.Timeout)
	defer cancel()
	_, err := b.tx.Exec(ctx, statement)
	return err
}

// runEffect sets the call's result. Each run sees the shared transaction as its own, so what it
// attaches to the transaction, such as a function for AfterCommit, is dropped with its writes.
func (b *batch) runEffect(m *batchMember) error {
	ctx := m.call.Context
	m.effect = b.store.newEffectTx(ctx, b.token)
	m.effect.tx = b.tx
	ranBefore := m.ran
	m.ran = true // It is so if the effect panics.

	claim := idempotent.Claim{Op: m.op, Attempt: 1, Holder: batchHolder{m.effect}}
	result, err := claim.Run(m.effect.attach(ctx), m.call.Effect)
	if err == nil {
		result.Expires = b.asked.Add(m.op.TTL) // The claim set the row's expiry.
	}
	m.call.Result, m.call.Err = result, b.store.db.Classified(err)
	if errors.Is(err, idempotent.ErrNotClaimed) && !m.effect.Used() && !m.isHeld() {
		m.ran = ranBefore
	}
	return err
}

// batchHolder is the [idempotent.Holder] of one effect in a batch. It writes nothing, because the
// batch settles all of its rows together.
type batchHolder struct{ effect *effectTx }

func (batchHolder) Renew(context.Context) error { return nil }

func (h batchHolder) Complete(context.Context, idempotent.Result) error {
	h.effect.end()
	return h.effect.refusal()
}

func (h batchHolder) Release(context.Context) error {
	h.effect.end()
	return nil
}

func (h batchHolder) Hold(ctx context.Context) error { return h.Release(ctx) }
