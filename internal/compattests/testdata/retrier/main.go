// Command retrier is an instance that knows no steps. It frees every stuck key that it can, and then
// retries the key "order" in SQL and in Redis. It prints what became of each.
//
// Its arguments are the driver, the DSN, the dialect, Redis's address and its prefix.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

func main() {
	ctx := context.Background()
	db, err := sql.Open(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	inSQL := sqlstore.New(db, sqlstore.Dialect(os.Args[3]))
	inRedis := redisstore.New(redis.NewClient(&redis.Options{Addr: os.Args[4]}), redisstore.WithPrefix(os.Args[5]))
	_, _ = inSQL.Reconcile(ctx, func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) { return sqlstore.Free(), nil })

	for _, store := range []idempotent.Store{inSQL, inRedis} {
		result, err := store.Do(ctx, idempotent.Op{Key: "order"}, func(context.Context) ([]byte, error) { return []byte("charged again"), nil })
		if errors.Is(err, idempotent.ErrUnavailable) {
			fmt.Println("refused")
		} else {
			fmt.Println(string(result.Value), err)
		}
	}
}
