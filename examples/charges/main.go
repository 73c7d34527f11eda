// Command charges is the README's service: rules and idempotency on gin and SQLite.
package main

import (
	"context"
	"database/sql"
	"log"
	"net/http"

	"github.com/gin-gonic/gin"
	_ "modernc.org/sqlite"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/ginmw"
)

func main() {
	pool, err := sql.Open("sqlite", "file:shop.db?_pragma=busy_timeout(5000)")
	check(err)
	_, err = pool.Exec("CREATE TABLE IF NOT EXISTS charges (id INTEGER PRIMARY KEY)")
	check(err)
	check(sqlstore.Migrate(context.Background(), pool, sqlstore.SQLite))
	store := sqlstore.New(pool, sqlstore.SQLite)
	db := sqlstore.Join(store) // What a handler writes through db commits with its Idempotency-Key.

	engine := rules.NewEngine(rules.Static{"shop": {Deny: []rules.Rule{{Accounts: []string{"eve"}}}}})
	authenticate := func(c *gin.Context) { // A real service checks a token here.
		ginmw.SetCaller(c, web.Caller{Tenant: "shop", Account: c.GetHeader("X-Account")})
	}

	router := gin.New()
	router.Use(ginmw.Logger(nil), authenticate, ginmw.Rules(engine))
	router.POST("/charges", ginmw.Idempotent(store), func(c *gin.Context) {
		var id int
		err := db.QueryRowContext(c, "INSERT INTO charges DEFAULT VALUES RETURNING id").Scan(&id)
		if err != nil {
			_ = c.AbortWithError(sqlstore.HTTPStatus(err), err)
			return
		}
		c.JSON(http.StatusCreated, gin.H{"charge": id})
	})
	check(router.Run("127.0.0.1:8080"))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
