package brokertests

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

// Each election takes seconds, so this runs only where the other tests run on a cluster
// too, as under make matrix.
func TestNATSKeepsOrderAndLosesNothingWhileLeadersAreKilled(t *testing.T) {
	if !strings.Contains(os.Getenv("BELAY_TEST_NATS"), ",") {
		t.Skip("BELAY_TEST_NATS names no cluster")
	}
	t.Parallel()
	cluster := testenv.StartNATSCluster(t)
	b, l := natsBroker(t, cluster.Stream, ackWait(2*time.Second)), newLedger()
	// Every tenth message fails, so that dead letters meet the elections too.
	handle := func(_ context.Context, m message) error {
		if strings.HasSuffix(m.ID, "9") {
			return idempotent.Permanent(fmt.Errorf("%s is declined", m.ID))
		}
		return nil
	}
	for range 2 { // One stands by.
		start(t, b.consume, l.consumer(handle, idempotent.WithDeadLetter(b.deadLetter)))
	}

	sent := 0
	send := func(count int) {
		for range count {
			m := message{Topic: b.topic, ID: idOf(sent), Key: fmt.Sprint("key-", sent%8)}
			testenv.Eventually(t, "the cluster to take a message", func() error {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				return b.publish(ctx, m)
			})
			sent++
		}
	}
	send(50)
	l.await(t, 45)
	for _, group := range []struct{ stream, consumer string }{
		{cluster.Name, ""},
		{cluster.Name, "ledger"},
		{"KV_belay-" + cluster.Name, ""}, // the leases
	} {
		send(100)
		restart := cluster.KillLeader(group.stream, group.consumer)
		send(100)
		l.await(t, sent*9/10) // with two nodes
		restart()
	}
	b.awaitUnfinished(t, 0)

	letters := newLedger()
	start(t, b.consumeDead, letters.consumer(succeed))
	letters.await(t, sent/10)
	l.await(t, sent*9/10)
}
