package recipetests

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stripe/stripe-go/v85/webhook"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

func signed(verify func(r *http.Request, body []byte) error, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
		if err != nil || verify(r, body) != nil {
			http.Error(w, "the signature is not valid", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}

func stripeWebhook(store idempotent.Store, endpoint, secret string, handler http.Handler) http.Handler {
	once := nethttpmw.Idempotent(store,
		web.WithKeyFromField("id"),
		web.WithIgnoredBody(),
		web.WithKeyScope(func(*http.Request) string { return endpoint }),
		web.WithKeyTTL(31*24*time.Hour),
	)
	verify := func(r *http.Request, body []byte) error {
		return webhook.ValidatePayload(body, r.Header.Get("Stripe-Signature"), secret)
	}
	return signed(verify, once(handler))
}

func githubWebhook(store idempotent.Store, endpoint, secret string, handler http.Handler) http.Handler {
	once := nethttpmw.Idempotent(store,
		web.WithKeyFromHeader("X-GitHub-Delivery"),
		web.WithKeyScope(func(*http.Request) string { return endpoint }),
		web.WithKeyTTL(7*24*time.Hour),
	)
	verify := func(r *http.Request, body []byte) error {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(body)
		want := "sha256=" + hex.EncodeToString(mac.Sum(nil))
		if !hmac.Equal([]byte(r.Header.Get("X-Hub-Signature-256")), []byte(want)) {
			return errors.New("the signatures differ")
		}
		return nil
	}
	return signed(verify, once(handler))
}

// inbox is a handler that keeps the bodies that it gets.
type inbox []string

func (in *inbox) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	*in = append(*in, string(body))
}

func deliver(h http.Handler, url, body string, header map[string]string) int {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, url, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	for name, value := range header {
		r.Header.Set(name, value)
	}
	h.ServeHTTP(w, r)
	return w.Code
}

func TestEachHostHandlesAStripeEventOnce(t *testing.T) {
	const shopSecret, booksSecret = "one secret", "another"
	store, shop, books := idempotent.NewMemoryStore(), new(inbox), new(inbox)
	mux := http.NewServeMux()
	mux.Handle("POST shop.example/stripe", stripeWebhook(store, "shop stripe", shopSecret, shop))
	mux.Handle("POST books.example/stripe", stripeWebhook(store, "books stripe", booksSecret, books))

	var statuses []int
	for pending, to := range [][2]string{{"shop", booksSecret}, {"shop", shopSecret}, {"shop", shopSecret}, {"books", booksSecret}} {
		body := fmt.Sprintf(`{"id":"evt_1","pending_webhooks":%d}`, pending)
		signature := webhook.GenerateTestSignedPayload(&webhook.UnsignedPayload{Payload: []byte(body), Secret: to[1]}).Header
		statuses = append(statuses, deliver(mux, "http://"+to[0]+".example/stripe", body, map[string]string{"Stripe-Signature": signature}))
	}
	const want = `[400 200 200 200] [{"id":"evt_1","pending_webhooks":1}] [{"id":"evt_1","pending_webhooks":3}]`
	if got := fmt.Sprint(statuses, *shop, *books); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAGitHubDeliveryIsHandledOnce(t *testing.T) {
	const secret, body = "a secret", `{"action":"opened"}`
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	good := fmt.Sprintf("sha256=%x", mac.Sum(nil))

	received := new(inbox)
	handler := githubWebhook(idempotent.NewMemoryStore(), "github", secret, received)
	var statuses []int
	for _, d := range [][2]string{{"first", "sha256=00"}, {"first", good}, {"first", good}, {"second", good}} {
		statuses = append(statuses, deliver(handler, "/github", body, map[string]string{"X-GitHub-Delivery": d[0], "X-Hub-Signature-256": d[1]}))
	}
	if got := fmt.Sprint(statuses, len(*received)); got != "[400 200 200 200] 2" {
		t.Errorf("got %s", got)
	}
}
