package sqlstore

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestBadStoreOptionsPanicAtOnce(t *testing.T) {
	db := new(sql.DB)
	for name, construct := range map[string]func(){
		"New":           func() { New(nil, SQLite) },
		"the dialect":   func() { New(db, "oracle") },
		"WithLease":     func() { New(db, SQLite, WithLease(time.Millisecond)) },
		"WithIsolation": func() { New(db, SQLite, WithIsolation(sql.LevelReadUncommitted)) },
		"WithTimeout":   func() { New(db, SQLite, WithTimeout(0)) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.HasPrefix(got, "sqlstore: "+name) {
					t.Errorf("want a panic that names %s, got %s", name, got)
				}
			}()
			construct()
		}()
	}
}

func TestSettingsFromFlagsGiveErrors(t *testing.T) {
	for name, want := range map[string]Dialect{"postgresql": Postgres, "PGX": Postgres, "MariaDB": MySQL, "sqlite3": SQLite, "oracle": "", "": ""} {
		if got, err := ParseDialect(" " + name + "\n"); got != want || (err != nil) != (want == "") {
			t.Errorf("ParseDialect(%q) = %q, %v", name, got, err)
		}
	}
	db := new(sql.DB)
	for _, c := range []struct {
		db      *sql.DB
		dialect Dialect
		option  Option
		want    string
	}{
		{nil, Postgres, WithSingleTx(), "nil"},
		{db, "postgresql", WithSingleTx(), "the dialect"},
		{db, Postgres, WithSchema(`a"; DROP`), "WithSchema"},
		{db, Postgres, WithSchema(strings.Repeat("a", 64)), "WithSchema"},
		{db, SQLite, WithSchema("ops"), "WithTablePrefix"},
		{db, MySQL, WithTablePrefix("1st_"), "WithTablePrefix"},
		{db, MySQL, WithTablePrefix(strings.Repeat("a", 25)), "WithTablePrefix"},
		{db, MySQL, WithSQLState(nil), "WithSQLState"},
	} {
		if s, err := Open(c.db, c.dialect, c.option); s != nil || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got error %v, want one that names %s", err, c.want)
		}
	}
}
