package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

func TestDeadLettersAreLoggedOnceAMinute(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		c := r.consumer(func(context.Context, idempotent.Message) error { return errDeclined },
			oneAttempt, idempotent.WithName("ledger"), idempotent.WithDeadLetter(r.Add))
		r.run(c, numbered(100, 1))
		time.Sleep(time.Minute)
		r.run(c, keyed("k/1"))

		records := r.records("")
		if len(records) != 2 {
			t.Fatalf("the records are %q", records)
		}
		for _, want := range []string{"level=ERROR", "dead letter", "consumer=ledger", "message_id=k/1", "ordered_by=k", "error=declined", "suppressed=99"} {
			if !strings.Contains(records[1], want) {
				t.Errorf("%q lacks %q", records[1], want)
			}
		}
	})
}

func TestWhatIsRoutineIsNotLogged(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		failures := []error{errDeclined, idempotent.ErrInFlight, nil}
		stop := r.start(r.consumer(func(ctx context.Context, m idempotent.Message) error {
			if m.ID == "k/2" {
				return waitForContext(ctx)
			}
			err := failures[0]
			failures = failures[1:]
			return err
		}), deliveriesOf(keyed("k/1", "k/1", "k/2")))
		time.Sleep(time.Second)
		stop()
		r.want("k/1", "retried applied duplicate")
		if records := r.records(""); len(records) > 0 {
			t.Errorf("the records are %q", records)
		}
	})
}

func TestTheConsumersRecordsHideTheMessagesSecrets(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.run(r.consumer(func(context.Context, idempotent.Message) error {
			return fmt.Errorf("parsing %q for postgres://app:walnut8815Qe@db/main", "quince7204Lw")
		}, oneAttempt, idempotent.WithDeadLetter(r.Add)), []idempotent.Message{{ID: "1", Value: []byte(`{"password":"quince7204Lw"}`)}})
		if records := r.records("parsing"); len(records) != 1 || strings.Contains(records[0], "quince") || strings.Contains(records[0], "walnut") {
			t.Errorf("the records are %q", records)
		}
	})
}

func TestAlertsReachEveryHookAndTheLogOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var alerts []idempotent.Alert
		c := r.consumer(alwaysSucceed, idempotent.WithName("ledger"),
			idempotent.WithAlertHook(func(_ context.Context, a idempotent.Alert) { alerts = append(alerts, a) }))
		cause := errors.New("paymnets")
		for range 3 {
			c.Alert(t.Context(), idempotent.AlertMissingTopic, cause)
			c.ForSource("a").Alert(t.Context(), idempotent.AlertStandby, cause)
		}
		if len(alerts) != 6 || alerts[0] != (idempotent.Alert{Kind: "missing_topic", Consumer: "ledger", Err: cause}) {
			t.Errorf("the alerts are %v", alerts)
		}
		if records := r.records("paymnets"); len(records) != 2 {
			t.Errorf("the records are %q", records)
		}
	})
}
