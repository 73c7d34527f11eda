package runner_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/runner"
	"github.com/belay/belay/core/sqlstore"
)

// These stand for the service's own parts.
var (
	db       *sql.DB
	consumer *idempotent.Consumer
	resolve  func(context.Context, sqlstore.Record) (sqlstore.Resolution, error)
	publish  func(context.Context, idempotent.Message) error
	consume  func(context.Context) error
)

func Example() {
	store := sqlstore.New(db, sqlstore.Postgres)
	mux := http.NewServeMux()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	run := runner.New(store,
		runner.WithServer(&http.Server{Addr: ":8080", Handler: mux, ReadTimeout: 10 * time.Second}, nil),
		runner.WithReconcile(resolve),
		runner.WithRelay(sqlstore.NewOutbox(store), publish),
		runner.WithConsumer("ledger", consume),
		runner.WithRedelivery(sqlstore.NewDeadLetters(store, nil), consumer),
	)
	mux.Handle("GET /ready", run)
	if err := run.Run(ctx); err != nil {
		log.Print(err)
	}
}

// Run returns once its consumers have finished.
func ExampleWithConsumer() {
	ctx, stop := context.WithCancel(context.Background())
	run := runner.New(nil, runner.WithConsumer("mail", func(ctx context.Context) error {
		fmt.Println("consuming")
		stop()
		<-ctx.Done()
		fmt.Println("finishing")
		return ctx.Err()
	}))
	fmt.Println(run.Run(ctx))
	// Output:
	// consuming
	// finishing
	// <nil>
}
