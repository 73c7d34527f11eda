package dialect

import "testing"

func TestBindNumbersParametersAndNamesTables(t *testing.T) {
	both := Names{Schema: "Ops", Prefix: "shop_"}
	for _, c := range []struct {
		dialect     Dialect
		names       Names
		query, want string
	}{
		{Postgres, Names{}, "UPDATE belay_rules SET a = ? WHERE b = ?", "UPDATE belay_rules SET a = $1 WHERE b = $2"},
		{SQLite, Names{}, "SELECT {now}, ?", "SELECT " + SQLite.Now() + ", ?"},
		{SQLite, Names{Prefix: "shop_"}, "INSERT INTO belay_outbox", "INSERT INTO shop_belay_outbox"},
		{Postgres, both, "SELECT belay_a.n FROM belay_a JOIN\n\tbelay_b", "SELECT shop_belay_a.n FROM \"Ops\".shop_belay_a JOIN\n\t\"Ops\".shop_belay_b"},
		{Postgres, both, "CREATE INDEX IF NOT EXISTS belay_i ON belay_a (n)", `CREATE INDEX IF NOT EXISTS shop_belay_i ON "Ops".shop_belay_a (n)`},
		{Postgres, both, "CREATE TABLE IF NOT EXISTS belay_a ()", `CREATE TABLE IF NOT EXISTS "Ops".shop_belay_a ()`},
		{Postgres, both, "DROP INDEX CONCURRENTLY IF EXISTS belay_i", `DROP INDEX CONCURRENTLY IF EXISTS "Ops".shop_belay_i`},
		{Postgres, both, "SELECT to_regclass('belay_i'), 'belay_i'", `SELECT to_regclass('"Ops".shop_belay_i'), 'shop_belay_i'`},
		{MySQL, both, MySQL.DeleteByKey("belay_a"), "DELETE `Ops`.shop_belay_a FROM `Ops`.shop_belay_a FORCE INDEX (PRIMARY)"},
		{MySQL, both, "SELECT 1 FROM not_belay_a", "SELECT 1 FROM not_belay_a"},
	} {
		b := &Binder{Dialect: c.dialect, Names: c.names}
		for range 2 { // The second result is the kept one.
			if got := b.Bind(c.query); got != c.want {
				t.Errorf("Bind(%q)\n got %q\nwant %q", c.query, got, c.want)
			}
		}
	}
}
