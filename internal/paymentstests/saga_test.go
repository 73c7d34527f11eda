package paymentstests

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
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
	"github.com/belay/belay/core/sqlstore"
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
type sagaRun struct {
	// Database is a SQLite file or a PostgreSQL URL, and Dir has the processor's files.
	Database, Dir  string
	Form, DieAfter string
}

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

func (r sagaRun) with(do func(*service.Service) error) error {
	s, err := service.Open(context.Background(), service.Config{
		Database: r.Database, RuleFile: "../../examples/payments/rules.yaml", Callers: service.SampleCallers(),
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
const sqliteTriggers = `
CREATE TRIGGER reserving AFTER INSERT ON reservations BEGIN SELECT reached('a part of reserve'); END;
CREATE TRIGGER releasing AFTER DELETE ON reservations BEGIN SELECT reached('charge'); END;
CREATE TRIGGER recording AFTER INSERT ON belay_outbox BEGIN SELECT reached('record'); END`

// A PostgreSQL trigger cannot call the process. It sends a notice, which [noticeKiller] sees.
const postgresTriggers = `
CREATE FUNCTION reached() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE WARNING 'reached %.', TG_ARGV[0]; RETURN NULL; END $$;
CREATE TRIGGER reserving AFTER INSERT ON reservations FOR EACH ROW EXECUTE FUNCTION reached('a part of reserve');
CREATE TRIGGER releasing AFTER DELETE ON reservations FOR EACH ROW EXECUTE FUNCTION reached('charge');
CREATE TRIGGER recording AFTER INSERT ON belay_outbox FOR EACH ROW EXECUTE FUNCTION reached('record')`

// noticeKiller returns a URL of the database through a proxy. When the server sends the notice for
// point, the proxy calls kill, and passes on no more of that connection.
func noticeKiller(t *testing.T, d testenv.Database, point string, kill func()) string {
	notice := []byte("reached " + point + ".")
	return d.Via(t, func(server string) string {
		return testenv.Proxy(t, server, func(client, server net.Conn) {
			cut := func() {
				client.Close()
				server.Close()
			}
			go testenv.Pump(server, client, cut, func([]byte) bool { return true })
			testenv.Pump(client, server, cut, func(data []byte) bool {
				reached := bytes.Contains(data, notice)
				if reached {
					kill()
				}
				return !reached
			})
		})
	}).DSN
}

// sagaOutcome is how many of each the saga has left.
type sagaOutcome struct{ charges, payments, events, reservations int }

var (
	sagaComplete = sagaOutcome{charges: 1, payments: 1, events: 1}
	sagaUndone   = sagaOutcome{}
)

const declinedOrder = "amount=1&currency=eur&source=" + service.DeclinedCard

// sagaCrash is a point at which the process dies.
type sagaCrash struct {
	form, dieAfter string
	// abandoned is what the reconciler leaves if the client never comes back.
	abandoned sagaOutcome
}

var sagaCrashes = []sagaCrash{
	{order, "a part of reserve", sagaUndone},
	{order, "reserve", sagaUndone},
	{order, "the processor", sagaComplete},
	{order, "charge", sagaComplete},
	{order, "record", sagaComplete},
	{order, "the commit", sagaComplete},
	{declinedOrder, "charge", sagaUndone}, // in the middle of the release
}

func TestKilledAfterEachStepTheSagaChargesOnce(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		file := filepath.Join(t.TempDir(), "payments.db")
		d := testenv.Database{Dialect: sqlstore.SQLite, Driver: "sqlite", DSN: file + "?_pragma=busy_timeout(10000)"}
		crashAtEachPoint(t, d, file, sqliteTriggers)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		d := testenv.Postgres(t)
		crashAtEachPoint(t, d, d.DSN, postgresTriggers)
	})
}

// crashAtEachPoint uses one database for all the crashes. The service knows it by that name.
func crashAtEachPoint(t *testing.T, d testenv.Database, name, triggers string) {
	db := d.Open(t)
	mustSucceed(t, sagaRun{Database: name}.with(func(*service.Service) error { return execute(db, triggers) }))
	for _, c := range sagaCrashes {
		for _, reconcileFirst := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, declined %t, abandoned %t", c.dieAfter, c.form == declinedOrder, reconcileFirst), func(t *testing.T) {
				for _, table := range []string{"payments", "reservations", "belay_outbox", "belay_idempotency"} {
					mustSucceed(t, execute(db, "DELETE FROM "+table))
				}
				run := sagaRun{Database: name, Dir: t.TempDir(), Form: c.form}
				run.dieAfter(t, d, c.dieAfter)
				mustSucceed(t, run.with(func(s *service.Service) error {
					mustSucceed(t, execute(db, endLeases))
					if reconcileFirst {
						mustSucceed(t, s.Reconcile(t.Context()))
						run.want(t, db, c.abandoned)
					}
					run.retry(t, db, s)
					return nil
				}))
			})
		}
	}
}

const endLeases = "UPDATE belay_idempotency SET lease_until = 0"

// retry checks that the client's next try leaves the saga complete, or undone if the card is declined.
func (r sagaRun) retry(t *testing.T, db *sql.DB, s *service.Service) {
	wantStatus, want := http.StatusOK, sagaComplete
	response := r.post(s)
	if r.Form == declinedOrder {
		wantStatus, want = http.StatusPaymentRequired, sagaUndone
		if response.Code == http.StatusGatewayTimeout { // Only a reconciler finishes an undo.
			mustSucceed(t, errors.Join(execute(db, endLeases), s.Reconcile(t.Context())))
			response = r.post(s)
		}
	}
	if response.Code != wantStatus {
		t.Errorf("the retry got %d %s", response.Code, response.Body)
	}
	r.want(t, db, want)
}

// dieAfter runs the request in a child process, which is killed at that point.
func (r sagaRun) dieAfter(t *testing.T, d testenv.Database, point string) {
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	ended := make(chan struct{})
	defer close(ended)
	r.DieAfter = point
	if d.Dialect == sqlstore.Postgres {
		r.Database = noticeKiller(t, d, point, func() {
			kill()
			<-ended // The child must not live to see its connection close.
		})
	}
	config, err := json.Marshal(r)
	mustSucceed(t, err)
	child := exec.CommandContext(ctx, os.Args[0]) //nolint:gosec // It is this test.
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
