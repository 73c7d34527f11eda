package websuite

import (
	"crypto/sha512"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var warningCases = cases{
	testMountedTwiceWithNothingLost,
	testMountedTwiceNamesTheOptionsThatAreLost,
	testMountedTwiceUnderDifferentKeys,
	testOptionsThatOthersCancelAreNamed,
}

func testMountedTwiceWithNothingLost(t *testing.T, f *Framework) {
	outer := options{web.WithEncryption(key1), web.WithKeyTTL(time.Hour), web.WithKeptStatuses(func(s int) bool { return s < 500 })}
	for _, inner := range []options{nil, outer} {
		store := idempotent.NewMemoryStore()
		s := setup{store: store, options: outer, inner: []Middleware{f.Idempotent(store, inner...)}}.start(t, f)
		first := s.send(payment()).isFresh(201)
		s.send(payment()).isReplayOf(first)
		s.logs.hasNoWarning()
	}
}

func testMountedTwiceNamesTheOptionsThatAreLost(t *testing.T, f *Framework) {
	store := idempotent.NewMemoryStore()
	inner := f.Idempotent(store, web.WithEncryption(key1), web.WithKeyTTL(72*time.Hour))
	s := setup{store: store, inner: []Middleware{inner}}.start(t, f)
	first := s.send(payment()).isFresh(201)
	s.send(payment()).isReplayOf(first)
	s.send(payment("Account", "ann")).isFresh(201)
	s.logs.hasOneWarning(`"WithEncryption, WithKeyTTL"`)

	inner = f.Idempotent(idempotent.NewMemoryStore(), web.WithInFlightWait(time.Second), web.WithHandlerTimeout(time.Hour), keepAll[0],
		web.WithMaxRequestBytes(2<<20), web.WithMaxResponseBytes(9), web.WithIgnoredBody(), web.WithIgnoredFields("at"), web.WithFingerprintHash(sha512.New))
	s = setup{inner: []Middleware{inner}}.start(t, f)
	s.send(payment()).isFresh(201)
	s.logs.hasOneWarning("its store", "WithInFlightWait", "WithHandlerTimeout", "WithKeptStatuses",
		"WithMaxRequestBytes", "WithMaxResponseBytes", "WithIgnoredBody", "WithIgnoredFields", "WithFingerprintHash")
}

func testMountedTwiceUnderDifferentKeys(t *testing.T, f *Framework) {
	store := idempotent.NewMemoryStore()
	inner := f.Idempotent(store, web.WithKeyFromField("order"), web.WithEncryption(key1))
	s := setup{store: store, inner: []Middleware{inner}}.start(t, f)
	first := s.send(newRequest("POST /pay", `{"order":7}`, keyHeader, "a")).isFresh(201)
	s.send(newRequest("POST /pay", `{"order":7}`, keyHeader, "b")).isReplayOf(first)
	s.logs.hasOneWarning(`"WithEncryption"`) // The outer one has stored the response in clear.
}

func testOptionsThatOthersCancelAreNamed(t *testing.T, f *Framework) {
	s := setup{options: options{web.WithKeyFromHeader("X-Id"), web.WithKeyFromFingerprint(time.Hour), web.WithKeyTTL(time.Minute), web.WithOptionalKey()}}.start(t, f)
	first := s.send(payment()).isFresh(201)
	s.send(payment()).isReplayOf(first)
	s.logs.hasOneWarning("WithKeyFromFingerprint", `"WithKeyFromHeader, WithKeyTTL, WithOptionalKey"`)

	s = setup{options: options{web.WithKeyFromHeader("X-Old"), web.WithKeyFromHeader("X-New")}}.start(t, f)
	s.send(payment("X-Old", "7")).isProblem(400, request.CodeKeyMissing)
	s.logs.hasNoWarning() // To set one option again is a plain override.
}
