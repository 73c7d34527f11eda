package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

// nightShop has one route, whose charge times out the first time.
type nightShop struct {
	middleware        *web.Idempotency
	reserves, charges int
}

func (s *nightShop) post() *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/orders/17/pay", nil)
	r.Header.Set("Idempotency-Key", "k")
	s.middleware.Serve(w, r, func(_ http.ResponseWriter, r *http.Request) web.Failure {
		_, reserveErr := idempotent.Step(r.Context(), "reserve", func(context.Context) (int, error) {
			s.reserves++
			return 0, nil
		})
		_, chargeErr := idempotent.Step(r.Context(), "charge", func(context.Context) (int, error) {
			s.charges++
			if s.charges == 1 {
				return 0, fmt.Errorf("posting to https://shop:quince7204Lw@processor.example\n\x1b[2J: %w", context.DeadlineExceeded)
			}
			return 0, nil
		})
		return web.Failure{Err: errors.Join(reserveErr, chargeErr)}
	})
	return w
}

// stuckShop returns a shop whose one key is held, and that key as keys list finds it.
func stuckShop(t *testing.T) (*nightShop, recordJSON) {
	store := keysStore(t)
	if _, err := store.Do(t.Context(), idempotent.Op{Key: "healthy"}, func(context.Context) ([]byte, error) { return nil, nil }); err != nil {
		t.Fatal(err)
	}
	shop := &nightShop{middleware: web.NewIdempotency(store)}
	shop.post()
	output, _ := runKeys(t, "list", "--stuck", "--json")
	var record recordJSON
	if err := json.Unmarshal([]byte(output), &record); err != nil {
		t.Fatalf("%v in %s", err, output)
	}
	return shop, record
}

func answerKeys(t *testing.T, answer string, args ...string) (output string, status int) {
	var out strings.Builder
	cmd := keysCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(answer))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	status = run(t.Context(), cmd)
	return out.String(), status
}

func TestKeysListSaysWhyAKeyIsStuck(t *testing.T) {
	_, record := stuckShop(t)
	hasSteps := len(record.Steps) == 2 && record.Steps[0].Finished && !record.Steps[1].Finished
	if record.Status != "held" || record.Source != "POST /orders/*/pay" || !strings.Contains(record.Cause, "deadline exceeded") || !hasSteps {
		t.Errorf("got %+v", record)
	}
	for args, wantLines := range map[string]int{"list": 3, "list --stuck": 2, "list --prefix heal": 2, "list --stuck --prefix msg.": 0, "list --json --limit 1": 2} {
		output, status := runKeys(t, strings.Fields(args)...)
		if status != 0 || strings.Count(output, "\n") != wantLines || strings.Contains(output, "quince") || strings.Contains(output, "\x1b") {
			t.Errorf("%s: status %d:\n%s", args, status, output)
		}
	}
	if output, _ := runKeys(t, "show", record.Key); !strings.Contains(output, record.Steps[1].Key) || strings.Contains(output, "quince") {
		t.Errorf("show printed:\n%s", output)
	}
}

func TestKeysReleaseAsksFirst(t *testing.T) {
	shop, record := stuckShop(t)
	for _, answer := range []string{"", "n\n", "maybe\n"} {
		if output, status := answerKeys(t, answer, "release", record.Key); status != 2 || shop.post().Code != http.StatusConflict {
			t.Fatalf("after %q: status %d:\n%s", answer, status, output)
		}
	}
	if output, status := answerKeys(t, " Yes\r\n", "release", record.Key); status != 0 {
		t.Fatalf("status %d:\n%s", status, output)
	}
	if w := shop.post(); w.Code != http.StatusOK || shop.reserves != 1 || shop.charges != 2 {
		t.Errorf("the retry got %d, after %+v", w.Code, shop)
	}
}

func TestKeysReleaseCanForgetTheSteps(t *testing.T) {
	shop, record := stuckShop(t)
	runKeys(t, "release", "--undone", "--yes", record.Key)
	if w := shop.post(); w.Code != http.StatusOK || shop.reserves != 2 {
		t.Errorf("the retry got %d, after %+v", w.Code, shop)
	}
}

func TestKeysCompleteStoresAResponse(t *testing.T) {
	shop, record := stuckShop(t)
	if output, status := runKeys(t, "complete", "-y", record.Key, "--status", "201", "--body", `{"id":"ch_1"}`); status != 0 {
		t.Fatalf("status %d:\n%s", status, output)
	}
	if w := shop.post(); w.Code != http.StatusCreated || w.Body.String() != `{"id":"ch_1"}` || shop.charges != 1 {
		t.Errorf("the retry got %d %s, after %+v", w.Code, w.Body, shop)
	}
	if output, status := runKeys(t, "release", "-y", record.Key); status != 2 || !strings.Contains(output, "completed") {
		t.Errorf("releasing a completed key: status %d:\n%s", status, output)
	}
	if _, status := runKeys(t, "release", "-y", "missing"); status != 1 {
		t.Errorf("releasing a key with no record: status %d", status)
	}
}

func TestAKeyWhoseHolderIsAliveIsRefused(t *testing.T) {
	store := keysStore(t)
	_, err := store.Do(t.Context(), idempotent.Op{Key: "k"}, func(ctx context.Context) ([]byte, error) {
		for _, verb := range []string{"release", "complete"} {
			if output, status := runKeys(t, verb, "--yes", "k"); status != 2 || !strings.Contains(output, "alive") {
				t.Errorf("%s: status %d:\n%s", verb, status, output)
			}
		}
		free := func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) { return sqlstore.Free(), nil }
		if err := store.Resolve(sqlstore.Outside(ctx), "k", free); !errors.Is(err, idempotent.ErrInFlight) {
			t.Errorf("Resolve returned %v", err)
		}
		return nil, nil
	})
	if err != nil {
		t.Error(err)
	}
}
