// Command instance stands for one instance of a service. With -role writer it stores a
// record of each of Belay's formats. With -role reader it opens them. Either way it
// prints what it saw, one fact to a line.
//
// It is also compiled against the released commit, so it uses nothing newer.
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/sqlstore"
)

var (
	role        = flag.String("role", "", "writer or reader")
	migrate     = flag.Bool("migrate", true, "bring the tables up to date first")
	driver      = flag.String("driver", "", "the SQL driver's name")
	dsn         = flag.String("dsn", "", "the database")
	dialectName = flag.String("dialect", "", "the database's dialect")
	redisAddr   = flag.String("redis", "", "the Redis server")
	redisPrefix = flag.String("prefix", "", "the prefix of every key in Redis")
	folder      = flag.String("folder", "", "the folder for the rule file")
)

func main() {
	flag.Parse()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()

	db := must(sql.Open(*driver, *dsn))
	dialect := sqlstore.Dialect(*dialectName)
	if *migrate {
		check(sqlstore.Migrate(ctx, db, dialect))
	}
	store := sqlstore.New(db, dialect)
	client := redis.NewClient(&redis.Options{Addr: *redisAddr})
	prefix := redisstore.WithPrefix(*redisPrefix)

	sendRequests("sql", store)
	sendRequests("redis", redisstore.New(client, prefix))
	consumeMessages(ctx, store)
	useOutbox(ctx, store)
	useRules(ctx, sqlstore.NewRuleStore(db, dialect), redisstore.NewRuleCache(client, prefix))
	spendLimits(ctx, redisstore.NewCounters(client, prefix))
}

func isWriter() bool { return *role == "writer" }

func report(subject, format string, args ...any) {
	fmt.Printf("%s: %s\n", subject, fmt.Sprintf(format, args...))
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
