//go:build !race

package stripetests

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stripe/stripe-go/v85"

	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/paymentstests"
)

func TestStripesRetriesMakeOneCharge(t *testing.T) {
	const dropped = 2
	processor := new(service.Sandbox)
	payments := paymentstests.Start(t, service.Config{RuleFile: "../../../examples/payments/rules.yaml", Processor: processor})
	var requests atomic.Int32
	lossy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > dropped {
			payments.ServeHTTP(w, r)
			return
		}
		payments.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}))
	defer lossy.Close()

	client := stripe.NewClient(service.AnnKey, stripe.WithBackends(stripe.NewBackendsWithConfig(&stripe.BackendConfig{
		URL: &lossy.URL, MaxNetworkRetries: stripe.Int64(dropped), EnableTelemetry: new(false), LeveledLogger: &stripe.LeveledLogger{Level: stripe.LevelNull},
	})))
	charge, err := client.V1Charges.Create(t.Context(), &stripe.ChargeCreateParams{
		Amount: stripe.Int64(1250), Currency: stripe.String("eur"), Source: &stripe.PaymentSourceSourceParams{Token: stripe.String("tok_visa")},
	})
	if err != nil {
		t.Fatal(err)
	}
	if charge.Amount != 1250 || charge.LastResponse.Header.Get("Idempotent-Replayed") != "true" {
		t.Errorf("the client got %s", charge.LastResponse.RawJSON)
	}
	if requests.Load() != dropped+1 || processor.Charges() != 1 {
		t.Errorf("%d requests made %d charges", requests.Load(), processor.Charges())
	}
}
