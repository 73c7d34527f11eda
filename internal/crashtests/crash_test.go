//go:build unix

package crashtests

import (
	"bytes"
	"context"
	"database/sql"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/belay/belay/internal/testenv"
)

var (
	full     = flag.Bool("full", false, "send 10,000 keys and 100,000 messages, and not a few hundred")
	released = flag.Bool("released", false, "also run beside an instance of the released commit")
)

func TestExactlyOnceThroughCrashes(t *testing.T) {
	self, err := os.Executable()
	check(t, err)
	crashEach(t, self)
}

// One of the two servers is the same service, built against the released commit, as in a deploy.
func TestExactlyOnceBesideAReleasedInstance(t *testing.T) {
	if !*full && !*released {
		t.Skip("it builds the released commit: give -released or -full")
	}
	source := t.TempDir()
	check(t, os.CopyFS(source, os.DirFS("testdata/released")))
	service, err := os.ReadFile("server_test.go")
	check(t, err)
	service = bytes.Replace(service, []byte("package crashtests"), []byte("package main"), 1)
	check(t, os.WriteFile(filepath.Join(source, "server.go"), service, 0o600)) //nolint:gosec // The folder is the test's own.
	crashEach(t, testenv.BuildReleased(t, source))
}

// crashEach runs the test on each database, with peer as the second server.
func crashEach(t *testing.T, peer string) {
	for name, fresh := range map[string]func(testenv.T) testenv.Database{"postgres": testenv.Postgres, "mysql": testenv.MySQL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if *full {
				crash(t, fresh(t), peer, 10_000, 10, 9*time.Minute)
			} else {
				crash(t, fresh(t), peer, 350, 1, 4*time.Minute)
			}
		})
	}
}

// fault is a failure and the recovery from it.
type fault struct {
	name  string
	cause func()
}

func faults(servers [2]*process, redis *testenv.RedisSentinel) []fault {
	return []fault{
		{"pause", servers[0].pause},
		{"SIGKILL", servers[1].restart},
		{"Redis flush", func() { redis.Master().Flush() }},
		{"SIGKILL", servers[0].restart},
		{"Redis kill", func() { redis.Master().Restart() }},
		{"pause", servers[1].pause},
		{"Redis failover", redis.Failover},
	}
}

func crash(t *testing.T, database testenv.Database, peer string, keys, cycles int, limit time.Duration) {
	db := database.Migrated(t)
	_, err := db.ExecContext(t.Context(), ledgerTable)
	check(t, err)
	redis := testenv.StartRedisSentinel(t)
	config := serverConfig{Database: database, MasterName: redis.MasterName, Sentinels: redis.Addrs}
	servers := [2]*process{startProcess(t, config), startProgram(t, peer, config)}

	l := newLoad(t, servers)
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer l.senders.Wait()
	defer cancel()

	// The keys come in waves, and a fault strikes in the middle of each. So each
	// meets requests in flight, however fast or slow the machine is.
	list, caused := faults(servers, redis), make(map[string]int)
	for wave, waves := 0, cycles*len(list); wave < waves; wave++ {
		midway, calm := make(chan struct{}), make(chan struct{})
		l.senders.Go(func() { l.send(ctx, wave*keys/waves, (wave+1)*keys/waves, midway, calm) })
		select {
		case <-midway:
		case <-ctx.Done():
			t.Fatalf("wave %d ran out of time", wave)
		}
		f := list[wave%len(list)]
		f.cause()
		close(calm)
		caused[f.name]++
		l.senders.Wait()
	}

	// With the caches empty, every key must still give its first receipt.
	outcomes := make(map[string]int)
	redis.Master().Flush()
	for _, p := range servers {
		p.kill()
		p.addOutcomes(outcomes)
		p.start()
	}
	for worker := range workers {
		l.senders.Go(func() {
			for n := worker; n < keys && ctx.Err() == nil; n += workers {
				l.pay(ctx, keyOf(n), n)
			}
		})
	}
	l.senders.Wait()

	retaken := audit(t, db, keys, l.receipts)
	t.Logf("%d keys in %d requests; faults: %v; outcomes: %v; keys that took a second attempt: %d", keys, l.requests.Load(), caused, outcomes, retaken)
	if *full && (retaken < cycles || outcomes["lease_lost"] == 0) {
		t.Error("the faults caught too few handlers at work for the run to show anything")
	}
}

// audit requires one row for each key, with the receipt that its clients were given.
// It returns how many rows were not written by a key's first attempt.
func audit(t *testing.T, db *sql.DB, keys int, receipts map[string]string) (retaken int) {
	rows, err := db.QueryContext(t.Context(), "SELECT payment, receipt, attempt FROM ledger")
	check(t, err)
	defer rows.Close()
	seen := make(map[string]int)
	for rows.Next() {
		var key, receipt string
		var attempt int
		check(t, rows.Scan(&key, &receipt, &attempt))
		seen[key]++
		if receipt != receipts[key] {
			t.Errorf("%s: the ledger has the receipt %q, and the clients %q", key, receipt, receipts[key])
		}
		if attempt > 1 {
			retaken++
		}
	}
	check(t, rows.Err())
	for n := range keys {
		if key := keyOf(n); seen[key] != 1 {
			t.Errorf("%s has %d rows in the ledger", key, seen[key])
		}
	}
	return retaken
}
