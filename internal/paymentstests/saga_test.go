package paymentstests

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"modernc.org/sqlite"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/testenv"
)

// fileProcessor outlives the processes that call it. It has a file for each charge, whatever the key.
type fileProcessor struct {
	dir     string
	reached func(point string)
}

func (f fileProcessor) Charge(_ context.Context, key string, p service.Payment, card redact.Secret) error {
	f.reached("reserve")
	if card.Reveal() == service.DeclinedCard {
		return service.ErrDeclined
	}
	file, err := os.CreateTemp(f.dir, strings.TrimPrefix(key, "step:")+"-*.charge")
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(p), file.Close())
	}
	f.reached("the processor")
	return err
}

func (f fileProcessor) Find(_ context.Context, key string) (p service.Payment, found bool, err error) {
	names, _ := filepath.Glob(filepath.Join(f.dir, strings.TrimPrefix(key, "step:")+"-*.charge"))
	if len(names) == 0 {
		return p, false, nil
	}
	data, err := os.ReadFile(names[0])
	return p, true, errors.Join(err, json.Unmarshal(data, &p))
}

// sagaRun is one process of the service. It is passed to a child as JSON.
type sagaRun struct{ Dir, Form, DieAfter string }

const sagaVariable = "BELAY_SAGA_RUN"

func (r sagaRun) reached(point string) {
	if point == r.DieAfter {
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		select {}
	}
}

// current is the run of this process. Triggers in the database tell it how far the saga has got.
var current sagaRun

func TestMain(m *testing.M) {
	sqlite.MustRegisterScalarFunction("reached", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		current.reached(fmt.Sprint(args[0]))
		return nil, nil
	})
	config := os.Getenv(sagaVariable)
	if config == "" {
		os.Exit(m.Run())
	}
	err := json.Unmarshal([]byte(config), &current)
	if err == nil {
		err = current.with(func(s *service.Service) error {
			fmt.Print(current.post(s).Body)
			return nil
		})
	}
	fmt.Println("the process was not killed:", err)
}

func (r sagaRun) database() string { return filepath.Join(r.Dir, "payments.db") }

func (r sagaRun) with(do func(*service.Service) error) error {
	s, err := service.Open(context.Background(), service.Config{
		Database: r.database(), RuleFile: "../../examples/payments/rules.yaml", Callers: service.SampleCallers(),
		Processor: fileProcessor{r.Dir, r.reached}, Log: slog.NewJSONHandler(io.Discard, nil), ProcessorTimeout: time.Minute,
	})
	if err != nil {
		return err
	}
	return errors.Join(do(s), s.Close())
}

func (r sagaRun) post(s *service.Service) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "/v1/charges", strings.NewReader(r.Form))
	request.Header = http.Header{"Authorization": {"Bearer " + service.AnnKey}, "Idempotency-Key": {"k"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	response := httptest.NewRecorder()
	s.ServeHTTP(response, request)
	r.reached("the commit")
	return response
}

// Each trigger fires inside a transaction, which the kill then rolls back.
const sagaTriggers = `
CREATE TRIGGER reserving AFTER INSERT ON reservations BEGIN SELECT reached('a part of reserve'); END;
CREATE TRIGGER releasing AFTER DELETE ON reservations BEGIN SELECT reached('charge'); END;
CREATE TRIGGER recording AFTER INSERT ON belay_outbox BEGIN SELECT reached('record'); END`

// sagaOutcome is how many of each the saga has left.
type sagaOutcome struct{ charges, payments, events, reservations int }

func TestKilledAfterEachStepTheSagaChargesOnce(t *testing.T) {
	const declined = "amount=1&currency=eur&source=" + service.DeclinedCard
	complete, undone := sagaOutcome{charges: 1, payments: 1, events: 1}, sagaOutcome{}
	for _, c := range []struct {
		form, dieAfter string
		// abandoned is what the reconciler leaves if the client never comes back.
		abandoned sagaOutcome
	}{
		{order, "a part of reserve", undone},
		{order, "reserve", undone},
		{order, "the processor", complete},
		{order, "charge", complete},
		{order, "record", complete},
		{order, "the commit", complete},
		{declined, "charge", undone}, // in the middle of the release
	} {
		for _, reconcileFirst := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, declined %t, abandoned %t", c.dieAfter, c.form == declined, reconcileFirst), func(t *testing.T) {
				t.Parallel()
				run := sagaRun{Dir: t.TempDir(), Form: c.form}
				db := testenv.Database{Driver: "sqlite", DSN: run.database() + "?_pragma=busy_timeout(10000)"}.Open(t)
				mustSucceed(t, run.with(func(*service.Service) error { return execute(db, sagaTriggers) }))
				run.dieAfter(t, c.dieAfter)

				mustSucceed(t, run.with(func(s *service.Service) error {
					const endLeases = "UPDATE belay_idempotency SET lease_until = 0"
					mustSucceed(t, execute(db, endLeases))
					if reconcileFirst {
						mustSucceed(t, s.Reconcile(t.Context()))
						run.want(t, db, c.abandoned)
					}
					response := run.post(s)
					if response.Code == http.StatusGatewayTimeout && c.form == declined { // Only a reconciler finishes an undo.
						mustSucceed(t, errors.Join(execute(db, endLeases), s.Reconcile(t.Context())))
						response = run.post(s)
					}
					wantStatus, want := http.StatusOK, complete
					if c.form == declined {
						wantStatus, want = http.StatusPaymentRequired, undone
					}
					if response.Code != wantStatus {
						t.Errorf("the retry got %d %s", response.Code, response.Body)
					}
					run.want(t, db, want)
					return nil
				}))
			})
		}
	}
}

func (r sagaRun) dieAfter(t *testing.T, point string) {
	r.DieAfter = point
	config, err := json.Marshal(r)
	mustSucceed(t, err)
	child := exec.CommandContext(t.Context(), os.Args[0]) //nolint:gosec // It is this test.
	child.Env = append(os.Environ(), sagaVariable+"="+string(config))
	if output, err := child.CombinedOutput(); err == nil || len(output) > 0 {
		t.Fatalf("the child ended with %v:\n%s", err, output)
	}
}

func (r sagaRun) want(t *testing.T, db *sql.DB, want sagaOutcome) {
	t.Helper()
	charges, _ := filepath.Glob(filepath.Join(r.Dir, "*.charge"))
	got := sagaOutcome{charges: len(charges)}
	const count = "SELECT (SELECT COUNT(*) FROM payments), (SELECT COUNT(*) FROM belay_outbox), (SELECT COUNT(*) FROM reservations)"
	mustSucceed(t, db.QueryRowContext(t.Context(), count).Scan(&got.payments, &got.events, &got.reservations))
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func execute(db *sql.DB, statement string) error {
	_, err := db.ExecContext(context.Background(), statement)
	return err
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
