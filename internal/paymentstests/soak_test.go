package paymentstests

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/testenv"
)

var soak = flag.Duration("soak", 0, "load the example for this long, and check that memory and goroutines stay flat")

// Every planted secret holds the marker, but for the card.
const (
	marker = "Zq7planted"
	card   = "4242424242424242"
)

// watch receives all that the service lets out, and looks for the secrets in it.
type watch struct {
	t                 *testing.T
	lines, spans, bad atomic.Int64
}

func (w *watch) check(what, text string) {
	if (strings.Contains(text, marker) || strings.Contains(text, card)) && w.bad.Add(1) <= 5 {
		w.t.Errorf("a secret is in %s: %s", what, text)
	}
}

func (w *watch) Write(p []byte) (int, error) {
	w.lines.Add(1)
	w.check("the log", string(p))
	return len(p), nil
}

func (w *watch) ExportSpans(_ context.Context, spans []sdktrace.ReadOnlySpan) error {
	for _, s := range spans {
		w.spans.Add(1)
		w.check("a span", fmt.Sprint(s.Name(), s.Status(), s.Attributes(), s.Events(), s.Links()))
	}
	return nil
}

func (*watch) Shutdown(context.Context) error { return nil }

// countingProcessor keeps nothing, so that the heap is the service's.
type countingProcessor struct{ charges atomic.Int64 }

func (p *countingProcessor) Charge(_ context.Context, _ string, _ service.Payment, card redact.Secret) error {
	if card.Reveal() == service.DeclinedCard {
		return service.ErrDeclined
	}
	p.charges.Add(1)
	return nil
}

func (*countingProcessor) Find(context.Context, string) (service.Payment, bool, error) {
	return service.Payment{}, false, nil
}

// shoppers sends mixed load, and works out what must come of it.
type shoppers struct {
	t                                      *testing.T
	server                                 Server
	requests, payments, entries, sum, dead atomic.Int64
	denied, limited                        atomic.Int64
}

func apiKey(account int) string { return fmt.Sprintf("%s-key-%04d", marker, account) }

// mallory is the account that the rules deny. She also runs into the rate limit.
const accounts, mallory, perMinute = 2000, 0, 300

// retried sends one request three times at once, and again while its key is in flight.
func (s *shoppers) retried(c client, path, key, form string) service.Payment {
	var answers [3]response
	var senders sync.WaitGroup
	for i := range answers {
		senders.Go(func() {
			for ; ; time.Sleep(20 * time.Millisecond) {
				s.requests.Add(1)
				answers[i] = c.send(http.MethodPost, path, key, form)
				if !strings.Contains(answers[i].body, "in progress") {
					return
				}
			}
		})
	}
	senders.Wait()
	for _, res := range answers {
		if res.status != http.StatusOK || res.body != answers[0].body {
			s.t.Errorf("one request was answered %+v and %+v", answers[0], res)
		}
	}
	return answers[0].payment
}

func (s *shoppers) visit(random *rand.Rand, key string) {
	c := s.server.as(s.t, apiKey(1+random.IntN(accounts-1)))
	amount, currency := 1+random.Int64N(10_000), "eur"
	if random.IntN(50) == 0 {
		currency = "xts" // The ledger refuses it, quoting the description.
	}
	form := url.Values{
		"amount": {fmt.Sprint(amount)}, "currency": {currency}, "source": {card},
		"description": {"sync of postgres://app:" + marker + "@db/main"},
	}.Encode()
	p := s.retried(c, "/v1/charges?access_token="+marker, key, form)
	s.payments.Add(1)
	switch {
	case currency == "xts":
		s.dead.Add(1)
	case random.IntN(4) == 0:
		s.retried(c, "/v1/charges/"+p.ID+"/refund", key+"-refund", "")
		s.entries.Add(2)
	default:
		s.entries.Add(1)
		s.sum.Add(amount)
	}

	s.requests.Add(2)
	switch random.IntN(4) {
	case 0:
		c.post("/v1/charges?access_token="+marker, key, form+"&capture=false", http.StatusUnprocessableEntity)
	case 1:
		c.post("/v1/charges", key+"-declined", "amount=1&currency=eur&source="+service.DeclinedCard, http.StatusPaymentRequired)
	case 2:
		c.post("/v1/charges/sk_live_"+marker+"0123456789abcd/capture", key+"-lost", "", http.StatusNotFound)
	case 3:
		s.server.as(s.t, marker+"-wrong").post("/v1/charges", key, form, http.StatusUnauthorized)
	}
	switch res := s.server.as(s.t, apiKey(mallory)).send(http.MethodPost, "/v1/charges", key, form); res.status {
	case http.StatusForbidden:
		s.denied.Add(1)
	case http.StatusTooManyRequests:
		s.limited.Add(1)
	default:
		s.t.Errorf("mallory got %+v", res)
	}
}

func TestMixedLoad(t *testing.T) {
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "100")
	database, w, processor := testenv.Postgres(t), &watch{t: t}, new(countingProcessor)
	redis, prefix := testenv.Redis(t)
	callers := map[string]web.Caller{apiKey(mallory): {Tenant: "acme", Account: "mallory"}}
	for i := 1; i < accounts; i++ {
		callers[apiKey(i)] = web.Caller{Tenant: fmt.Sprint("tenant", i%50), Account: fmt.Sprint("account", i)}
	}
	s := &shoppers{t: t, server: Start(t, service.Config{
		Database: database.DSN, Redis: redis, RedisPrefix: prefix, Callers: callers, Processor: processor,
		Log: slog.NewJSONHandler(w, nil), Spans: w, PerMinute: perMinute, Redeliveries: 1,
	})}

	var load sync.WaitGroup
	end := time.Now().Add(*soak)
	for worker := range uint64(4) {
		load.Go(func() {
			random := rand.New(rand.NewPCG(1, worker)) //nolint:gosec // A seeded test.
			for i := 0; (i < 40 || time.Now().Before(end)) && !t.Failed(); i++ {
				s.visit(random, fmt.Sprint(worker, "-", i))
			}
		})
	}
	if *soak > 0 {
		checkFlat(t, func() { w.check("the metrics", s.server.as(t, "").metrics()) })
	}
	load.Wait()
	if t.Failed() {
		return
	}

	store := sqlstore.New(database.Open(t), database.Dialect)
	testenv.Eventually(t, "the outbox to empty", func() error {
		backlog, err := sqlstore.NewOutbox(store).Backlog(t.Context())
		if err == nil && backlog.Messages > 0 {
			err = fmt.Errorf("it holds %+v", backlog)
		}
		return err
	})
	s.server.awaitLedger(t, s.entries.Load(), s.sum.Load())
	var dead int64
	for letter, err := range sqlstore.NewDeadLetters(store, nil).All(t.Context(), "") {
		if err != nil {
			t.Fatal(err)
		}
		dead++
		w.check("a dead letter's cause", letter.Cause)
	}
	w.check("the metrics", s.server.as(t, "").metrics())
	if processor.charges.Load() != s.payments.Load() || dead != s.dead.Load() || dead == 0 || w.spans.Load() == 0 {
		t.Errorf("%d charges, %d dead letters of %d, %d spans", processor.charges.Load(), dead, s.dead.Load(), w.spans.Load())
	}
	t.Logf("%d requests (%d denied, %d limited), %d payments, %d ledger entries, %d dead letters, %d log lines, %d spans",
		s.requests.Load(), s.denied.Load(), s.limited.Load(), s.payments.Load(), s.entries.Load(), dead, w.lines.Load(), w.spans.Load())
}

// checkFlat compares the last quarter of the soak with the second. In the first, caches fill.
func checkFlat(t *testing.T, scrape func()) {
	const samples = 40
	var heap, goroutines []int
	for range samples {
		time.Sleep(*soak / (samples + 1))
		scrape()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		heap, goroutines = append(heap, int(stats.HeapAlloc>>10)), append(goroutines, runtime.NumGoroutine())
	}
	for name, values := range map[string][]int{"the heap, in KiB": heap, "goroutines": goroutines} {
		median := func(quarter int) int {
			return slices.Sorted(slices.Values(values[quarter*samples/4:][:samples/4]))[samples/8]
		}
		t.Logf("%s: %v", name, values)
		if median(3) > median(1)*5/4 {
			t.Errorf("%s grew from %d to %d", name, median(1), median(3))
		}
	}
}
