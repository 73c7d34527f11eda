package websuite

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var encryptionCases = cases{
	testEncryptionHidesResponsesAndFingerprints,
	testRotationLosesNoRecord,
	testAnUnreadableRecordDoesNotRunAgain,
	testAKeyFromAFingerprintSurvivesARotation,
	testARequestInFlightIsFoundUnderAnyKey,
	testInstancesInARotationAgree,
}

var (
	key1 = web.EncryptionKey{ID: "2026-01", Secret: redact.NewSecret(strings.Repeat("1", 32))}
	key2 = web.EncryptionKey{ID: "2026-02", Secret: redact.NewSecret(strings.Repeat("2", 32))}
)

func testEncryptionHidesResponsesAndFingerprints(t *testing.T, f *Framework) {
	plain, sealed := newSpy(), newSpy()
	setup{store: plain}.start(t, f).send(payment())
	s := setup{store: sealed, options: options{web.WithEncryption(key1)}}.start(t, f)
	first := s.send(payment()).isFresh(201)
	if bytes.Contains(sealed.value, []byte(first.body)) || bytes.Contains(sealed.op.Fingerprint, plain.op.Fingerprint[1:9]) {
		t.Errorf("the store holds %q under the fingerprint %x", sealed.value, sealed.op.Fingerprint)
	}
	s.send(payment()).isReplayOf(first)
	s.send(newRequest("POST /other", "", keyHeader, "k")).isProblem(422, request.CodeKeyMismatch)
}

func testRotationLosesNoRecord(t *testing.T, f *Framework) {
	steps := []options{nil, {web.WithEncryption(key1)}, {web.WithEncryption(key1, key2)}, {web.WithEncryption(key2, key1)}, {web.WithEncryption(key2)}}
	// A retry reaches an instance that is a step ahead or, once all have the new key, behind.
	for _, pair := range [][2]int{{0, 1}, {1, 2}, {2, 1}, {2, 3}, {3, 2}, {3, 4}} {
		store := idempotent.NewMemoryStore()
		first := setup{store: store, options: steps[pair[0]]}.start(t, f).send(payment()).isFresh(201)
		setup{store: store, options: steps[pair[1]]}.start(t, f).send(payment()).isReplayOf(first)
	}

	store := idempotent.NewMemoryStore()
	setup{store: store, options: steps[1]}.start(t, f).send(payment()).isFresh(201)
	setup{store: store, options: steps[4]}.start(t, f).send(payment()).isProblem(422, request.CodeKeyMismatch) // The key was dropped too soon.
}

func testAnUnreadableRecordDoesNotRunAgain(t *testing.T, f *Framework) {
	other := newSpy()
	setup{store: other, options: options{web.WithEncryption(key1)}}.start(t, f).send(payment("Account", "another"))
	for _, value := range []string{string(other.value), "belay-sealed/1 unknown\nxx", "belay/2 200\n\n", ""} {
		s := setup{options: options{web.WithEncryption(key1)}, store: holding(value)}.start(t, f)
		s.send(payment()).isProblem(500, request.CodeInternal)
		s.ran(0)
	}
}

// byFingerprint starts an instance that takes its keys from fingerprints, and has these
// encryption keys.
func byFingerprint(t *testing.T, f *Framework, c setup, ring ...web.EncryptionKey) *service {
	c.options = append(c.options, web.WithKeyFromFingerprint(time.Hour), web.WithEncryption(ring[0], ring[1:]...))
	return c.start(t, f)
}

func testAKeyFromAFingerprintSurvivesARotation(t *testing.T, f *Framework) {
	rings := [][]web.EncryptionKey{{key1}, {key1, key2}, {key2, key1}, {key2}}
	for _, pair := range [][2]int{{0, 1}, {1, 0}, {0, 2}, {1, 2}, {2, 1}, {2, 3}, {3, 2}} {
		shared := setup{store: idempotent.NewMemoryStore()}
		first := byFingerprint(t, f, shared, rings[pair[0]]...).send(payment()).isFresh(201)
		other := byFingerprint(t, f, shared, rings[pair[1]]...)
		other.send(payment()).isReplayOf(first)
		other.send(paymentOf(`{"amount":50}`)).isFresh(201)
	}
}

func testARequestInFlightIsFoundUnderAnyKey(t *testing.T, f *Framework) {
	handler := newPaused()
	shared := setup{store: idempotent.NewMemoryStore(), handler: handler.handle}
	first := byFingerprint(t, f, shared, key1).sendInBackground(payment())
	<-handler.entered
	byFingerprint(t, f, shared, key2, key1).send(payment()).isProblem(409, request.CodeKeyInFlight)
	close(handler.resume)
	first().isFresh(201)
}

// testInstancesInARotationAgree has the second instance serve the whole request just before
// each of the first one's calls to the store, which covers every way for them to miss
// each other.
func testInstancesInARotationAgree(t *testing.T, f *Framework) {
	for pauseAt := 1; pauseAt <= 3; pauseAt++ {
		memory, calls := idempotent.NewMemoryStore(), 0
		second := byFingerprint(t, f, setup{store: memory}, key2, key1)
		interrupted := storeFunc(func(ctx context.Context, op idempotent.Op, run effect) (idempotent.Result, error) {
			calls++
			if calls == pauseAt {
				second.send(payment())
			}
			return memory.Do(ctx, op, run)
		})
		first := byFingerprint(t, f, setup{store: interrupted}, key1, key2)
		first.send(payment()).isReplayOf(reply{status: 201, body: "run 1"})
		first.ran(0)
		second.ran(1)
	}

	shared := setup{store: idempotent.NewMemoryStore(), options: options{web.WithInFlightWait(time.Minute)}}
	sendAtOnce(t, 20, byFingerprint(t, f, shared, key1, key2), byFingerprint(t, f, shared, key2, key1))
}
