//go:build unix

package crashtests

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/belay/belay/contrib/kafka"
	belaynats "github.com/belay/belay/contrib/nats"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/nethttpmw"
)

// entriesTable has no unique column but its order, so only Belay keeps an entry from repeating.
const entriesTable = `CREATE TABLE entries (seq bigserial PRIMARY KEY, account int NOT NULL, number int NOT NULL,
	booked_in bigint NOT NULL DEFAULT txid_current())`

// entryFormat is a message: an account, and a place in its order. A request's idempotency key
// is its first entry.
const entryFormat = "%d.%d"

// brokerConfig has one of its brokers set.
type brokerConfig struct {
	Kafka testenv.Topic
	NATS  testenv.Stream
	// Batch is the size of the consumer's batches.
	Batch int
	// PerRequest is how many entries each request enqueues.
	PerRequest int
}

type broker struct {
	topic   string
	publish func(context.Context, idempotent.Message) error
	consume func(context.Context, *idempotent.Consumer) error
}

func (c brokerConfig) connect(ctx context.Context) (broker, error) {
	if topic := c.Kafka; topic.Name != "" {
		brokers := kgo.SeedBrokers(topic.Brokers...)
		client, err := kgo.NewClient(brokers, kgo.ProducerLinger(0))
		return broker{topic.Name, kafka.Publisher(client), func(ctx context.Context, consumer *idempotent.Consumer) error {
			return kafka.Consume(ctx, consumer, brokers, kgo.ConsumeTopics(topic.Name), kgo.ConsumerGroup(topic.Name),
				kgo.SessionTimeout(topic.Session), kgo.HeartbeatInterval(topic.Session/5), kgo.AutoCommitInterval(time.Second))
		}}, err
	}
	conn, err := nats.Connect(c.NATS.URL, nats.Timeout(time.Minute))
	if err != nil {
		return broker{}, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return broker{}, err
	}
	durable, err := js.Consumer(ctx, c.NATS.Name, "ledger")
	return broker{c.NATS.Name + ".entries", belaynats.Publisher(js), func(ctx context.Context, consumer *idempotent.Consumer) error {
		return belaynats.Consume(ctx, consumer, js, durable)
	}}, err
}

// pipeline is a handler that enqueues entries, a relay, and a consumer that books them.
func pipeline(config serverConfig, _ *sql.DB) (http.Handler, error) {
	line := new(databaseLine)
	db, err := line.open(config.Database.DSN)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(6)
	db.SetMaxIdleConns(6)
	ctx := context.Background()
	b, err := config.Broker.connect(ctx)
	if err != nil {
		return nil, err
	}
	store := sqlstore.New(db, sqlstore.Postgres, sqlstore.WithLease(lease), sqlstore.WithSingleTx())
	outbox := sqlstore.NewOutbox(store, sqlstore.WithRelayInterval(25*time.Millisecond))
	consumer := idempotent.NewConsumer(store, idempotent.MessageID, book,
		idempotent.WithName("ledger"),
		idempotent.WithBatch(config.Broker.Batch),
		idempotent.WithRetry(3, idempotent.Backoff{}), // An outage that used attempts would have these at once.
		idempotent.WithDeadLetter(sqlstore.NewDeadLetters(store, nil).Add),
		idempotent.WithMessageHook(func(_ context.Context, e idempotent.MessageEvent) {
			fmt.Printf(`{"idempotency":%q}`+"\n", e.Step)
		}))
	go func() { log.Fatal(outbox.Relay(ctx, b.publish)) }()
	go func() { log.Fatal(b.consume(ctx, consumer)) }()

	mux := http.NewServeMux()
	mux.Handle(outagePath, line)
	mux.Handle("/payments", nethttpmw.Idempotent(store)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		account, first, err := parseEntry(web.IdempotencyKey(r.Context()))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		entries := make([]idempotent.Message, config.Broker.PerRequest)
		for i := range entries {
			entries[i] = idempotent.Message{Topic: b.topic, Key: fmt.Sprint(account), Value: fmt.Appendf(nil, entryFormat, account, first+i)}
		}
		if err := outbox.Enqueue(r.Context(), entries...); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusCreated)
	})))
	return mux, nil
}

func parseEntry(entry string) (account, number int, err error) {
	_, err = fmt.Sscanf(entry, entryFormat, &account, &number)
	return account, number, err
}

func book(ctx context.Context, m idempotent.Message) error {
	account, number, err := parseEntry(string(m.Value))
	if err != nil {
		return err
	}
	tx, err := sqlstore.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, "INSERT INTO entries (account, number) VALUES ($1, $2)", account, number)
	}
	return err
}
