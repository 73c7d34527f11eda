package paymentstests

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/internal/testenv"
)

const order = "amount=1250&currency=eur&source=4242424242424242"

type response struct {
	status   int
	replayed bool
	body     string
	payment  service.Payment
}

type client struct {
	t           *testing.T
	url, apiKey string
}

func (s Server) as(t *testing.T, apiKey string) client { return client{t, s.URL, apiKey} }

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// send can be called from any goroutine.
func (c client) send(method, path, key, form string) (out response) {
	c.t.Helper()
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(form))
	if err != nil {
		c.t.Error(err)
		return out
	}
	req.Header = http.Header{"Authorization": {"Bearer " + c.apiKey}, "Idempotency-Key": {key}, "Content-Type": {"application/x-www-form-urlencoded"}}
	res, err := httpClient.Do(req)
	if err != nil {
		c.t.Error(err)
		return out
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode == http.StatusOK && path != "/metrics" {
		err = json.Unmarshal(body, &out.payment)
	}
	if err != nil {
		c.t.Error(err)
	}
	out.status, out.replayed, out.body = res.StatusCode, res.Header.Get("Idempotent-Replayed") == "true", string(body)
	return out
}

// post checks the status.
func (c client) post(path, key, form string, status int) response {
	c.t.Helper()
	res := c.send(http.MethodPost, path, key, form)
	if res.status != status {
		c.t.Errorf("POST %s with the key %s: got %d %s, want %d", path, key, res.status, res.body, status)
	}
	return res
}

func (c client) metrics() string { return c.send(http.MethodGet, "/metrics", "", "").body }

func (s Server) awaitLedger(t *testing.T, wantEntries, wantSum int64) {
	t.Helper()
	testenv.Eventually(t, "the ledger", func() error {
		entries, sum, err := s.Ledger(t.Context())
		if err == nil && (entries != wantEntries || sum != wantSum) {
			err = fmt.Errorf("it has %d entries that sum to %d, want %d and %d", entries, sum, wantEntries, wantSum)
		}
		return err
	})
}
