package service

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// State is how far a payment has got.
type State string

// A payment goes through these in order. It can begin as Captured.
const (
	Authorized State = "authorized"
	Captured   State = "captured"
	Refunded   State = "refunded"
)

var nextState = map[State]State{Authorized: Captured, Captured: Refunded}

// Payment is a row of the database, the API's answer, and the body of an event.
type Payment struct {
	ID          string `json:"id"`
	Tenant      string `json:"tenant"`
	Account     string `json:"account"`
	Amount      int64  `json:"amount"`
	Currency    string `json:"currency"`
	Description string `json:"description"`
	State       State  `json:"status"`
	Version     int    `json:"version"`
}

var errConflict = errors.New("the payment cannot change")

// find returns one of the caller's payments, or [sql.ErrNoRows].
func (s *Service) find(ctx context.Context, id string) (Payment, error) {
	who, _ := web.CallerOf(ctx)
	p := Payment{ID: id, Tenant: who.Tenant, Account: who.Account}
	err := s.db.QueryRowContext(ctx, `SELECT amount, currency, description, state, version FROM payments WHERE id = $1 AND tenant = $2 AND account = $3`,
		p.ID, p.Tenant, p.Account).Scan(&p.Amount, &p.Currency, &p.Description, &p.State, &p.Version)
	return p, err
}

// insert writes the payment and its event, which commit together with the request's key.
func (s *Service) insert(ctx context.Context, p Payment) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO payments VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		p.ID, p.Tenant, p.Account, p.Amount, p.Currency, p.Description, p.State, p.Version)
	if err != nil {
		return err
	}
	return s.announce(ctx, p)
}

// move takes p to its next state. An idempotency key stops one request from running
// twice; the version stops two requests from both acting on what they read.
func (s *Service) move(ctx context.Context, p Payment, to State) (Payment, error) {
	if nextState[p.State] != to {
		return p, fmt.Errorf("%w from %s to %s", errConflict, p.State, to)
	}
	err := s.db.QueryRowContext(ctx, `UPDATE payments SET state = $1, version = version + 1 WHERE id = $2 AND version = $3 RETURNING state, version`,
		to, p.ID, p.Version).Scan(&p.State, &p.Version)
	if errors.Is(err, sql.ErrNoRows) {
		return p, fmt.Errorf("%w, because another request has just changed it", errConflict)
	}
	if err != nil {
		return p, err
	}
	return p, s.announce(ctx, p)
}

func (s *Service) announce(ctx context.Context, p Payment) error {
	event, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.outbox.Enqueue(ctx, idempotent.Message{Topic: "payments", Key: p.ID, Value: event})
}
