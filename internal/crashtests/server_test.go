//go:build unix

package crashtests

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/testenv"
	"github.com/belay/belay/nethttpmw"
)

const lease = 500 * time.Millisecond

// configVariable makes the test binary a server. It holds a serverConfig.
const configVariable = "BELAY_CRASHTEST_SERVER"

type serverConfig struct {
	Database   testenv.Database
	MasterName string
	Sentinels  []string
	// Broker, if it is set, makes the server a part of the pipeline.
	Broker *brokerConfig
}

func TestMain(m *testing.M) {
	if config := os.Getenv(configVariable); config != "" {
		log.Fatal(serve(config))
	}
	_ = flag.Set("test.parallel", "4") // The tests spend much of their time in pauses and leases. The flag exists.
	m.Run()
}

// serve runs the service under test. It inherits its listener, and ends with its
// standard input.
func serve(text string) error {
	var config serverConfig
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	db, err := sql.Open(config.Database.Driver, config.Database.DSN)
	if err != nil {
		return err
	}
	service := payments
	if config.Broker != nil {
		service = pipeline
	}
	handler, err := service(config, db)
	if err != nil {
		return err
	}

	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	server := http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	return server.Serve(listener)
}

// payments is three tiers, and a handler that writes a ledger.
func payments(config serverConfig, db *sql.DB) (http.Handler, error) {
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	cache := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: config.MasterName, SentinelAddrs: config.Sentinels})
	store := idempotent.NewTiered(sqlstore.New(db, config.Database.Dialect, sqlstore.WithLease(lease)),
		idempotent.WithFront(redisstore.New(cache, redisstore.WithLease(lease))), idempotent.WithLocalCache(1<<20))
	logged := nethttpmw.Logger(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	return logged(nethttpmw.Idempotent(store)(ledger{config.Database.Dialect})), nil
}

// ledgerTable has no unique column, so nothing but Belay keeps a payment from repeating.
const ledgerTable = "CREATE TABLE ledger (payment VARCHAR(64) NOT NULL, receipt VARCHAR(64) NOT NULL, attempt INT NOT NULL)"

type ledger struct{ dialect sqlstore.Dialect }

// ServeHTTP answers with a receipt that is different each time that it runs.
func (l ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// It takes no notice of its context's end, as a handler that has been paused
	// cannot. Only the store's fence stands between it and a second row.
	ctx, receipt := context.WithoutCancel(r.Context()), rand.Text()
	sleepBriefly()
	if err := l.insert(ctx, receipt); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	sleepBriefly()
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, receipt)
}

// sleepBriefly gives a fault time to strike, both before the transaction and in it.
func sleepBriefly() { time.Sleep(mathrand.N(20 * time.Millisecond)) } //nolint:gosec // It is no secret.

func (l ledger) insert(ctx context.Context, receipt string) error {
	query := "INSERT INTO ledger VALUES (?, ?, ?)"
	if l.dialect == sqlstore.Postgres {
		query = "INSERT INTO ledger VALUES ($1, $2, $3)"
	}
	tx, err := sqlstore.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, query, web.IdempotencyKey(ctx), receipt, idempotent.Attempt(ctx))
	}
	return err
}
