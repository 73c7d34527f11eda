package paymentstests

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/testenv"
)

// faultyProcessor leaves its first call to fault.
type faultyProcessor struct {
	service.Sandbox
	calls atomic.Int32
	fault func(ctx context.Context, charge func() error) error
}

func (f *faultyProcessor) Charge(ctx context.Context, key string, p service.Payment, card redact.Secret) error {
	charge := func() error { return f.Sandbox.Charge(ctx, key, p, card) }
	if f.calls.Add(1) == 1 {
		return f.fault(ctx, charge)
	}
	return charge()
}

func TestAProcessorThatHangsChargesOnce(t *testing.T) {
	for name, gotThrough := range map[string]bool{"after the charge": true, "before the charge": false} {
		t.Run(name, func(t *testing.T) {
			processor := &faultyProcessor{fault: func(ctx context.Context, charge func() error) error {
				if gotThrough {
					_ = charge()
				}
				<-ctx.Done()
				return ctx.Err()
			}}
			s := Start(t, service.Config{Processor: processor, ProcessorTimeout: 100 * time.Millisecond})
			ann := s.as(t, service.AnnKey)
			ann.post("/v1/charges", "k", order, http.StatusGatewayTimeout)
			ann.post("/v1/charges", "k", order, http.StatusConflict)

			var res response
			testenv.Eventually(t, "the key to be reconciled", func() error {
				time.Sleep(100 * time.Millisecond) // within the rate limit
				err := s.Reconcile(t.Context())
				res = ann.send(http.MethodPost, "/v1/charges", "k", order)
				if err == nil && res.status != http.StatusOK {
					err = fmt.Errorf("got %d %s", res.status, res.body)
				}
				return err
			})
			if processor.Charges() != 1 || res.replayed != gotThrough || res.payment.Amount != 1250 {
				t.Errorf("%d charges, and the answer is %+v", processor.Charges(), res)
			}
			s.awaitLedger(t, 1, 1250)
		})
	}
}

func TestAPanicAfterTheChargeChargesOnce(t *testing.T) {
	processor := &faultyProcessor{fault: func(_ context.Context, charge func() error) error { panic(charge()) }}
	s := Start(t, service.Config{Processor: processor})
	s.as(t, service.AnnKey).post("/v1/charges", "k", order, http.StatusInternalServerError)
	s.as(t, service.AnnKey).post("/v1/charges", "k", order, http.StatusOK)
	s.awaitLedger(t, 1, 1250)
	if processor.Charges() != 1 {
		t.Errorf("%d charges", processor.Charges())
	}
}

func TestAPaymentMovesThroughItsStates(t *testing.T) {
	s := Start(t, service.Config{Processor: new(service.Sandbox)})
	ann := s.as(t, service.AnnKey)
	path := "/v1/charges/" + ann.post("/v1/charges", "new", order+"&capture=false", http.StatusOK).payment.ID
	ann.post(path+"/refund", "early", "", http.StatusConflict)
	s.as(t, service.BobKey).post(path+"/capture", "other", "", http.StatusNotFound)
	for i, step := range []struct {
		action string
		state  service.State
	}{{"/capture", service.Captured}, {"/refund", service.Refunded}} {
		for range 2 {
			if p := ann.post(path+step.action, step.action, "", http.StatusOK).payment; p.State != step.state || p.Version != i+2 {
				t.Errorf("after %s: %+v", step.action, p)
			}
		}
		ann.post(path+step.action, "again", "", http.StatusConflict)
	}
	s.awaitLedger(t, 2, 0)
}

func TestTheVersionStopsTwoRefundsThatReadTheSameRow(t *testing.T) {
	database := testenv.Postgres(t)
	s := Start(t, service.Config{Processor: new(service.Sandbox), Database: database.DSN})
	ann := s.as(t, service.AnnKey)
	id := ann.post("/v1/charges", "new", order, http.StatusOK).payment.ID

	// Both read the row, and then wait behind this lock to update it.
	db := database.Open(t)
	lock, err := db.BeginTx(t.Context(), new(sql.TxOptions))
	if err == nil {
		_, err = lock.ExecContext(t.Context(), "SELECT 1 FROM payments FOR UPDATE")
	}
	if err != nil {
		t.Fatal(err)
	}
	var refunds sync.WaitGroup
	statuses := make([]int, 2)
	for i := range statuses {
		refunds.Go(func() {
			statuses[i] = ann.send(http.MethodPost, "/v1/charges/"+id+"/refund", strconv.Itoa(i), "").status
		})
	}
	testenv.Eventually(t, "both updates", func() error {
		var n int
		err := db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'").Scan(&n)
		if err == nil && n < 2 {
			err = fmt.Errorf("%d wait", n)
		}
		return err
	})
	if err := lock.Rollback(); err != nil {
		t.Error(err)
	}
	refunds.Wait()
	slices.Sort(statuses)
	if !slices.Equal(statuses, []int{http.StatusOK, http.StatusConflict}) {
		t.Fatalf("the refunds got %v", statuses)
	}
	s.awaitLedger(t, 2, 0)
}

func TestRefusals(t *testing.T) {
	processor := new(service.Sandbox)
	s := Start(t, service.Config{Processor: processor})
	ann := s.as(t, service.AnnKey)
	s.as(t, "unknown").post("/v1/charges", "a", order, http.StatusUnauthorized)
	s.as(t, service.MalloryKey).post("/v1/charges", "a", order, http.StatusForbidden)
	ann.post("/v1/charges", "a", "amount=1&currency=eur&source=4000000000009979", http.StatusForbidden)
	ann.post("/v1/charges", "a", "amount=-1&currency=eur&source=4242424242424242", http.StatusBadRequest)
	ann.post("/v1/charges", "a", order+"&description=%00", http.StatusBadRequest)
	for _, replayed := range []bool{false, true} {
		if res := ann.post("/v1/charges", "a", "amount=1&currency=eur&source="+service.DeclinedCard, http.StatusPaymentRequired); res.replayed != replayed {
			t.Errorf("a declined card: %+v", res)
		}
	}
	if processor.Charges() != 0 {
		t.Errorf("%d charges", processor.Charges())
	}
}
