package service

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	"github.com/belay/belay/core/idempotent"
)

// post enters an event in the ledger. The row commits with the message's key.
func (s *Service) post(ctx context.Context, m idempotent.Message) error {
	var p Payment
	if err := json.Unmarshal(m.Value, &p); err != nil {
		return idempotent.Permanent(err)
	}
	if !slices.Contains([]string{"eur", "gbp", "usd"}, p.Currency) {
		return idempotent.Permanent(fmt.Errorf("the ledger has no book in %s for %q", p.Currency, p.Description))
	}
	amount, moves := map[State]int64{Captured: p.Amount, Refunded: -p.Amount}[p.State]
	if !moves {
		return nil
	}
	_, err := s.db.ExecContext(ctx, `INSERT INTO ledger VALUES ($1, $2, $3, $4)`, p.ID, p.Version, amount, p.Currency)
	return err
}

func (s *Service) logStep(ctx context.Context, e idempotent.MessageEvent) {
	attrs := []slog.Attr{slog.String("step", string(e.Step)), slog.String("event", e.Message.ID), slog.String("payment", e.Message.Key)}
	if e.Err != nil {
		attrs = append(attrs, slog.Any("error", e.Err))
	}
	s.log.LogAttrs(ctx, slog.LevelInfo, "ledger", attrs...)
}

// Ledger returns how many entries the ledger has, and their sum.
func (s *Service) Ledger(ctx context.Context) (entries, sum int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COUNT(*), COALESCE(SUM(amount), 0) FROM ledger`).Scan(&entries, &sum)
	return entries, sum, err
}
