//go:build unix

package crashtests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	copies  = 5  // of each request, sent at once
	workers = 16 // keys in flight
)

// load sends payments to two servers, and remembers every success.
type load struct {
	t       *testing.T
	servers [2]*process
	client  *http.Client

	senders  sync.WaitGroup
	requests atomic.Int64

	mu       sync.Mutex
	receipts map[string]string // by key
}

func newLoad(t *testing.T, servers [2]*process) *load {
	transport := &http.Transport{MaxIdleConnsPerHost: copies * workers}
	t.Cleanup(transport.CloseIdleConnections)
	return &load{t: t, servers: servers, client: &http.Client{Transport: transport}, receipts: make(map[string]string)}
}

func keyOf(n int) string { return fmt.Sprint("payment-", n) }

// send pays the keys in [from, to), and closes midway when it has begun half of them.
// It spins the last quarter out until calm is closed, so that new keys keep coming
// during a fault. For the same reason, a key that is held up gives its turn away.
func (l *load) send(ctx context.Context, from, to int, midway chan<- struct{}, calm <-chan struct{}) {
	turns := make(chan struct{}, workers)
	for n := from; n < to && ctx.Err() == nil; n++ {
		if n == (from+to)/2 {
			close(midway)
		}
		if n >= to-(to-from)/4 {
			select {
			case <-calm:
			case <-time.After(lease / 5):
			}
		}
		turns <- struct{}{}
		yield := sync.OnceFunc(func() { <-turns })
		timer := time.AfterFunc(lease, yield)
		l.senders.Go(func() {
			defer timer.Stop()
			defer yield()
			var all sync.WaitGroup
			for i := range copies {
				all.Go(func() { l.pay(ctx, keyOf(n), n+i) })
			}
			all.Wait()
		})
	}
}

// pay retries until it has a success, going from one server to the other.
func (l *load) pay(ctx context.Context, key string, turn int) {
	var last error
	for pause := 5 * time.Millisecond; ctx.Err() == nil; pause, turn = min(2*pause, lease/4), turn+1 {
		switch status, body, err := l.post(ctx, l.servers[turn%2], key); {
		case err != nil:
			last = err
		case status == http.StatusCreated:
			l.succeeded(key, body)
			return
		case status == http.StatusConflict || status == http.StatusServiceUnavailable:
			last = fmt.Errorf("%d %s", status, body)
		default:
			l.t.Errorf("%s: %d %s", key, status, body)
			return
		}
		time.Sleep(pause)
	}
	l.t.Errorf("%s never succeeded: %v", key, last)
}

func (l *load) post(ctx context.Context, server *process, key string) (status int, body string, err error) {
	l.requests.Add(1)
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, server.url+"/payments", strings.NewReader(`{"amount":500}`))
	if err != nil {
		return 0, "", err
	}
	r.Header.Set("Idempotency-Key", key)
	response, err := l.client.Do(r)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func (l *load) succeeded(key, receipt string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first, ok := l.receipts[key]; ok && first != receipt {
		l.t.Errorf("%s succeeded with both %q and %q", key, first, receipt)
	}
	l.receipts[key] = receipt
}
