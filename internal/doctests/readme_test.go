package doctests

import (
	"context"
	"database/sql"
	"log"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/ginmw"
)

func Example_readme() {
	var (
		ctx    context.Context
		db     *sql.DB
		router *gin.Engine
	)
	authenticate := func(c *gin.Context) { ginmw.SetCaller(c, web.Caller{Tenant: "acme", Account: "ann"}) }
	charge := func(c *gin.Context) {
		tx, err := sqlstore.Tx(c)
		if err == nil {
			_, err = tx.ExecContext(c, "INSERT INTO charges (amount) VALUES ($1)", 1250)
		}
		if err != nil {
			_ = c.AbortWithError(sqlstore.HTTPStatus(err), err)
			return
		}
		c.Status(http.StatusCreated)
	}
	ruleFile, err := rulefile.Watch("rules.yaml")
	if err != nil {
		log.Fatal(err)
	}
	if err := sqlstore.Migrate(ctx, db, sqlstore.Postgres); err != nil {
		log.Fatal(err)
	}

	// The caller's tenant decides. If its rules cannot be loaded, the request is refused.
	router.Use(authenticate, ginmw.Rules(rules.NewEngine(ruleFile)))

	// What charge writes through sqlstore.Tx commits together with the Idempotency-Key.
	router.POST("/charges", ginmw.Idempotent(sqlstore.New(db, sqlstore.Postgres)), charge)
}
