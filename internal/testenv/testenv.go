// Package testenv gives each test a database or a Redis prefix of its own on a real
// server, and removes it afterwards.
//
// These variables say where the servers are:
//
//	BELAY_TEST_POSTGRES  postgres://postgres@127.0.0.1:5432/postgres?sslmode=disable
//	BELAY_TEST_MYSQL     root@tcp(127.0.0.1:3306)/
//	BELAY_TEST_REDIS     127.0.0.1:6379
//	BELAY_TEST_NATS      nats://127.0.0.1:4222
//	BELAY_TEST_KAFKA     brokers, with commas between them; by default kfake, in the test's process
//
// BELAY_TEST_NATS can list the nodes of a cluster, with commas between them. Each stream
// then has a replica on every node.
//
// A test whose server is absent is skipped, or fails if CI is "true". If BELAY_TEST_ONLY
// lists some of postgres, mysql, sqlite, redis, nats and kafka, with commas between them,
// a test that needs any other is skipped.
package testenv

import (
	"cmp"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"time"
)

// T is the part of [testing.TB] that this package needs, so that a benchmark
// program can use it too.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// patience is how long a server may take over anything, on a busy machine.
const patience = time.Minute

// Absent ends a test that cannot run without what.
func Absent(t T, what string, cause error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is needed in CI: %v", what, cause)
	}
	t.Skipf("%s is absent: %v", what, cause)
}

// needServer skips a test if BELAY_TEST_ONLY leaves that kind of server out.
func needServer(t T, kind string) {
	t.Helper()
	only := os.Getenv("BELAY_TEST_ONLY")
	if only != "" && !slices.Contains(strings.Split(only, ","), kind) {
		t.Skipf("BELAY_TEST_ONLY leaves out %s", kind)
	}
}

// Eventually waits until check returns nil, and fails the test after a minute.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func setting(name, fallback string) string { return cmp.Or(os.Getenv(name), fallback) }

func freshName() string { return "belay_test_" + strings.ToLower(rand.Text()[:16]) }

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
