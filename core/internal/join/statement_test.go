package join

import (
	"strings"
	"testing"
)

func TestClassify(t *testing.T) {
	for want, queries := range map[kind][]string{
		reads: {
			`SELECT * FROM "orders" WHERE id IN ($1, $2) AND (note = 'insert into' OR "update" = ?)`,
			"-- name: CountOrders :one\nselect count(*), COALESCE(SUM(amount), 0) from `orders`;",
			`/* trace */ (SELECT 1) UNION (SELECT 2)`,
			`WITH recent AS (SELECT 1) SELECT * FROM recent`,
			`SELECT 'it''s'`,
		},
		mayWrite: {
			``, `CALL transfer(1)`, `SET LOCAL role = a`, `BEGIN NOT ATOMIC SELECT 1; END`, `PREPARE q AS SELECT 1`,
			`SELECT transfer(1, 2)`, `SELECT billing."Transfer" (1)`, `SELECT * FROM t FOR UPDATE`, `SELECT * FROM t FOR KEY SHARE`,
			`SELECT 1 INTO copy`, `SELECT 1; VACUUM`, `WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone`,
			`SELECT 'a\', transfer(1), '\'`, `SELECT $a$'$a$, transfer(1), $a$'$a$`, `SELECT 1 /*! , transfer(1) */`,
			`SELECT 1 --transfer(1)`, "SELECT 1 # '\n, transfer(1) # '", `SELECT 'open`,
		},
		writes:     {`insert into t values (1) returning id`, "\n\tUPDATE t SET a = 1", `/* x */ DELETE FROM t`},
		controlsTx: {`COMMIT`, `end;`, `ROLLBACK`, `rollback work`, `BEGIN IMMEDIATE`, `START TRANSACTION`, `SAVEPOINT a; DELETE FROM t`, `RELEASE`},
	} {
		for _, query := range queries {
			if got, _ := classify(query); got != want {
				t.Errorf("%q is of kind %d, want %d", query, got, want)
			}
		}
	}
}

func TestClassifyFindsTheNameOfASavepoint(t *testing.T) {
	for query, want := range map[string]kind{
		`SAVEPOINT sp1`: setsSavepoint, `savepoint "SP1";`: setsSavepoint,
		`RELEASE SAVEPOINT sp1`: releasesSavepoint, "RELEASE `sp1`": releasesSavepoint,
		`ROLLBACK TO SAVEPOINT sp1`: rollsBackToSavepoint, `rollback transaction to SP1`: rollsBackToSavepoint,
	} {
		if got, name := classify(query); got != want || name != "sp1" {
			t.Errorf("%q is of kind %d, about %q", query, got, name)
		}
	}
}

// Whatever a query is, a second statement that writes keeps it from passing for a read.
func FuzzClassify(f *testing.F) {
	f.Add(`SELECT count(*) FROM t WHERE a = 'b' /* c */`)
	f.Add(`ROLLBACK TO "a`)
	f.Fuzz(func(t *testing.T, query string) {
		if k, _ := classify(query); k != reads || strings.Contains(query, "/*") {
			return
		}
		if k, _ := classify(query + "\n; DELETE FROM t"); k == reads {
			t.Errorf("%q hides a DELETE", query)
		}
	})
}
