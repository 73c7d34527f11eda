package service

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

// pay is a saga. It reserves the amount, charges the card and records the payment. If the card is
// declined, it releases the reservation. Wherever the process dies, a retry goes on from there, and if
// no retry comes, [Service.resolve] finishes the work or undoes it.
func (s *Service) pay(ctx context.Context, order Payment, card redact.Secret) (Payment, error) {
	if err := s.recoverSteps(ctx); err != nil {
		return order, err
	}
	// A retry gets back the first attempt's payment, with its ID.
	p, err := idempotent.Step(ctx, "reserve", func(ctx context.Context) (Payment, error) {
		return order, s.reserve(ctx, order)
	})
	if err != nil {
		return order, err
	}

	_, err = idempotent.Step(ctx, "charge", func(ctx context.Context) (Payment, error) {
		return p, s.chargeCard(ctx, p, card)
	})
	if errors.Is(err, ErrDeclined) {
		return p, cmp.Or(idempotent.UndoStep(ctx, "reserve", s.release), err)
	}
	if err != nil {
		return p, err
	}
	return p, s.record(ctx, p)
}

// recoverSteps finds out what became of a step in which an earlier attempt died.
func (s *Service) recoverSteps(ctx context.Context) error {
	// This step only writes to the database, so if it has no result, it was rolled back.
	err := idempotent.RecoverStep(ctx, "reserve", func(context.Context) (Payment, bool, error) {
		return Payment{}, false, nil
	})
	if err != nil {
		return err
	}
	return idempotent.RecoverStep(ctx, "charge", func(ctx context.Context) (Payment, bool, error) {
		ctx, cancel := context.WithTimeout(ctx, s.processorTimeout())
		defer cancel()
		return s.config.Processor.Find(ctx, idempotent.ScopedKey(ctx))
	})
}

// chargeCard runs no statement, so it holds no connection while it waits.
func (s *Service) chargeCard(ctx context.Context, p Payment, card redact.Secret) error {
	ctx, cancel := context.WithTimeout(ctx, s.processorTimeout())
	defer cancel()
	err := s.config.Processor.Charge(ctx, idempotent.ScopedKey(ctx), p, card)
	if err != nil && !errors.Is(err, ErrDeclined) {
		return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, err)
	}
	return err
}

func (s *Service) processorTimeout() time.Duration {
	return cmp.Or(s.config.ProcessorTimeout, 10*time.Second)
}

func (s *Service) reserve(ctx context.Context, p Payment) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO reservations VALUES ($1, $2, $3, $4)`, p.ID, p.Tenant, p.Account, p.Amount)
	return err
}

func (s *Service) release(ctx context.Context, p Payment) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM reservations WHERE payment = $1`, p.ID)
	return err
}

// record turns the reservation into a payment. It is no step: it commits with the request's key.
func (s *Service) record(ctx context.Context, p Payment) error {
	if err := s.release(ctx, p); err != nil {
		return err
	}
	return s.insert(ctx, p)
}

// ownKeys keeps the reconciler to the keys of the API's requests.
var ownKeys = sqlstore.WithKeyPrefix(name + ":")

// Reconcile settles the requests that are stuck. [Service.Run] does so every minute.
func (s *Service) Reconcile(ctx context.Context) error {
	_, err := s.store.Reconcile(ctx, s.resolve, ownKeys)
	return err
}

// resolve settles a request that its client has abandoned, or whose outcome is unknown. If the card was
// charged, it records the payment, which a retry then gets. Otherwise it undoes all that was done.
func (s *Service) resolve(ctx context.Context, record sqlstore.Record) (sqlstore.Resolution, error) {
	if err := s.recoverSteps(ctx); err != nil {
		return sqlstore.Resolution{}, err
	}
	p, charged, err := idempotent.StepResult[Payment](ctx, "charge")
	if err != nil {
		return sqlstore.Resolution{}, err
	}
	if !charged {
		return sqlstore.Free(), idempotent.UndoStep(ctx, "reserve", s.release)
	}

	body, err := json.Marshal(p)
	if err != nil {
		return sqlstore.Resolution{}, err
	}
	response, err := web.StoredResponse(record.Key, http.StatusOK, http.Header{"Content-Type": {"application/json"}}, body)
	if err != nil {
		return sqlstore.Resolution{}, err
	}
	return sqlstore.Complete(response), s.record(ctx, p)
}
