package idempotenttest

import (
	"bytes"
	"context"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

var (
	key1 = web.EncryptionKey{ID: "2026-01", Secret: redact.NewSecret(strings.Repeat("1", 32))}
	key2 = web.EncryptionKey{ID: "2026-02", Secret: redact.NewSecret(strings.Repeat("2", 32))}
)

func TestEncryptionHidesResponsesAndFingerprints(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		plain, sealed := newSpy(), newSpy()
		setup{store: plain}.start(t, f).send(payment())
		s := setup{store: sealed, options: options{web.WithEncryption(key1)}}.start(t, f)
		first := s.send(payment()).isFresh(201)
		if bytes.Contains(sealed.value, []byte(first.body)) || bytes.Contains(sealed.op.Fingerprint, plain.op.Fingerprint[1:9]) {
			t.Errorf("the store holds %q under the fingerprint %x", sealed.value, sealed.op.Fingerprint)
		}
		s.send(payment()).isReplayOf(first)
		s.send(request("POST /other", "", keyHeader, "k")).isProblem(422)
	})
}

func TestRotationLosesNoRecord(t *testing.T) {
	steps := []options{nil, {web.WithEncryption(key1)}, {web.WithEncryption(key1, key2)}, {web.WithEncryption(key2, key1)}, {web.WithEncryption(key2)}}
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		// A retry reaches an instance that is a step ahead or, once all have the new key, behind.
		for _, pair := range [][2]int{{0, 1}, {1, 2}, {2, 1}, {2, 3}, {3, 2}, {3, 4}} {
			store := idempotent.NewMemoryStore()
			first := setup{store: store, options: steps[pair[0]]}.start(t, f).send(payment()).isFresh(201)
			setup{store: store, options: steps[pair[1]]}.start(t, f).send(payment()).isReplayOf(first)
		}

		store := idempotent.NewMemoryStore()
		setup{store: store, options: steps[1]}.start(t, f).send(payment()).isFresh(201)
		setup{store: store, options: steps[4]}.start(t, f).send(payment()).isProblem(422) // The key was dropped too soon.
	})
}

func TestAnUnreadableRecordDoesNotRunAgain(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		other := newSpy()
		setup{store: other, options: options{web.WithEncryption(key1)}}.start(t, f).send(payment("Account", "another"))
		for _, value := range []string{string(other.value), "belay-sealed/1 unknown\nxx", "belay/2 200\n\n", ""} {
			s := setup{options: options{web.WithEncryption(key1)}, store: storeFunc(func(context.Context, idempotent.Op, effect) (idempotent.Result, error) {
				return idempotent.Result{Value: []byte(value), Replayed: true}, nil
			})}.start(t, f)
			s.send(payment()).isProblem(500)
			s.ran(0)
		}
	})
}
