//go:build unix

package crashtests

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/internal/testenv"
)

const accounts = 20

// A request enqueues a message, a relay publishes it, and a consumer books it.
func TestAMessageTakesEffectOnceAndInOrderThroughCrashes(t *testing.T) {
	for name, fresh := range map[string]func(*testing.T) (_ brokerConfig, unfinished func() (int, error)){"nats": freshStream, "kafka": freshTopic} {
		for _, batch := range []int{1, 32} {
			t.Run(fmt.Sprintf("%s/batch=%d", name, batch), func(t *testing.T) {
				t.Parallel()
				broker, unfinished := fresh(t)
				broker.Batch = batch
				broker.PerRequest = 2
				if *full {
					broker.PerRequest = 10 // Requests cost more than messages, and have a test of their own.
				}
				p := startPipeline(t, broker)
				if *full {
					p.run(100_000, 10, 10*time.Second, unfinished)
				} else {
					p.run(1000, 1, time.Second, unfinished)
				}
				entries, transactions := p.count("SELECT COUNT(*) FROM entries"), p.count("SELECT COUNT(DISTINCT booked_in) FROM entries")
				t.Logf("%d entries were booked in %d transactions", entries, transactions)
				if batched := transactions < entries; batched != (batch > 1) {
					t.Error("the batch size had no effect")
				}
			})
		}
	}
}

func freshStream(t *testing.T) (brokerConfig, func() (int, error)) {
	stream := testenv.NATS(t)
	durable, err := stream.Connect(t).CreateConsumer(t.Context(), stream.Name, jetstream.ConsumerConfig{Durable: "ledger", AckWait: 2 * lease})
	check(t, err)
	return brokerConfig{NATS: stream}, func() (int, error) {
		info, err := durable.Info(t.Context())
		if err != nil {
			return 0, err
		}
		return info.NumAckPending + int(info.NumPending), nil
	}
}

func freshTopic(t *testing.T) (brokerConfig, func() (int, error)) {
	topic := testenv.Kafka(t, 6)
	client := topic.Client(t)
	return brokerConfig{Kafka: topic}, func() (int, error) { return topic.Lag(t.Context(), client) }
}

type pipelineRun struct {
	*load
	db         *sql.DB
	perRequest int
}

func startPipeline(t *testing.T, broker brokerConfig) pipelineRun {
	database := testenv.Postgres(t)
	db := database.Migrated(t)
	_, err := db.ExecContext(t.Context(), entriesTable)
	check(t, err)
	// The server itself never crashes here, so no commit needs to wait for its disk.
	_, err = db.ExecContext(t.Context(), "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database()); END $$")
	check(t, err)
	config := serverConfig{Database: database, Broker: &broker}
	return pipelineRun{newLoad(t, [2]*process{startProcess(t, config), startProcess(t, config)}), db, broker.PerRequest}
}

// faults has each process die and pause in turn, and so each role. Kafka's group
// rebalances every time.
func (p pipelineRun) faults(cycles int, outage time.Duration) []fault {
	a, b := p.servers[0], p.servers[1]
	list := slices.Repeat([]fault{{"SIGKILL", a.restart}, {"pause", b.pause}, {"SIGKILL", b.restart}, {"pause", a.pause}}, cycles)
	return slices.Insert(list, len(list)/2, fault{"database outage", func() {
		p.switchLines(http.MethodPut)
		time.Sleep(outage)
		p.switchLines(http.MethodDelete)
	}})
}

// switchLines sends a request to each server's [databaseLine].
func (p pipelineRun) switchLines(method string) {
	for _, server := range p.servers {
		// The client can still have a connection to a process that was killed.
		testenv.Eventually(p.t, "a server to switch its line", func() error {
			request, err := http.NewRequestWithContext(p.t.Context(), method, server.url+outagePath, nil)
			check(p.t, err)
			response, err := p.client.Do(request)
			if err != nil {
				return err
			}
			return response.Body.Close()
		})
	}
}

func (p pipelineRun) run(messages, cycles int, outage time.Duration, unfinished func() (int, error)) {
	t := p.t
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute+time.Duration(messages)*20*time.Millisecond)
	defer p.senders.Wait()
	defer cancel()

	// The entries come in waves. The second half of each waits until a consumer is at work
	// on the first, and the fault strikes just after, so it meets every role.
	list := p.faults(cycles, outage)
	caused := make(map[string]int)
	each := messages / accounts / p.perRequest // requests for each account
	for wave, f := range list {
		from, to := wave*each/len(list), (wave+1)*each/len(list)
		midway, rest := (from+to)/2, make(chan struct{})
		for account := range accounts {
			p.senders.Go(func() {
				for number := from; number < to && ctx.Err() == nil; number++ {
					if number == midway {
						select {
						case <-rest:
						case <-ctx.Done():
						}
					}
					p.pay(ctx, fmt.Sprintf(entryFormat, account, number*p.perRequest), account+number)
				}
			})
		}
		p.awaitBooked(ctx, accounts*p.perRequest*(3*from+to)/4)
		close(rest)
		time.Sleep(30 * time.Millisecond)
		f.cause()
		caused[f.name]++
		p.senders.Wait()
	}

	// A duplicate could come last, so the audit waits until nothing is on its way.
	p.awaitBooked(ctx, messages)
	testenv.Eventually(t, "the outbox and the broker to empty", func() error {
		waiting := p.count("SELECT COUNT(*) FROM belay_outbox")
		n, err := unfinished()
		if err == nil && waiting+n > 0 {
			err = fmt.Errorf("they have %d and %d messages", waiting, n)
		}
		return err
	})
	p.audit(messages / accounts)

	steps := make(map[string]int)
	for _, server := range p.servers {
		server.kill()
		server.addOutcomes(steps)
	}
	t.Logf("%d messages in %d requests; faults: %v; steps: %v", messages, p.requests.Load(), caused, steps)
	retried := p.requests.Load() > int64(accounts*each)
	if *full && (!retried || steps["duplicate"] == 0 || steps["delayed"] == 0) {
		t.Error("the faults caught too few messages for the run to show anything")
	}
}

func (p pipelineRun) count(query string) (n int) {
	check(p.t, p.db.QueryRowContext(p.t.Context(), query).Scan(&n))
	return n
}

func (p pipelineRun) awaitBooked(ctx context.Context, want int) {
	for ; ; time.Sleep(20 * time.Millisecond) {
		if dead := p.count("SELECT COUNT(*) FROM belay_dead_letters"); dead > 0 {
			p.t.Fatalf("%d messages were dead-lettered", dead)
		}
		// Rollbacks leave gaps in seq, so it only says when a count is worth its cost.
		if p.count("SELECT COALESCE(MAX(seq), 0) FROM entries") >= want && p.count("SELECT COUNT(*) FROM entries") >= want {
			return
		}
		if ctx.Err() != nil {
			p.t.Fatalf("%d entries are booked, want %d", p.count("SELECT COUNT(*) FROM entries"), want)
		}
	}
}

// audit requires that each account's entries were booked as 0, 1, 2 and so on, up to each.
func (p pipelineRun) audit(each int) {
	rows, err := p.db.QueryContext(p.t.Context(), "SELECT account, number FROM entries ORDER BY seq")
	check(p.t, err)
	defer rows.Close()
	var next [accounts]int
	for rows.Next() {
		var account, number int
		check(p.t, rows.Scan(&account, &number))
		if number != next[account] {
			p.t.Fatalf("account %d has entry %d where %d belongs", account, number, next[account])
		}
		next[account]++
	}
	check(p.t, rows.Err())
	if slices.Min(next[:]) != each || slices.Max(next[:]) != each {
		p.t.Errorf("the accounts have %v entries, want %d each", next, each)
	}
}
