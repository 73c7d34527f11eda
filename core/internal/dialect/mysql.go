package dialect

import (
	"context"
	"strings"

	"github.com/belay/belay/core/sqlstore/driver"
)

// MySQL is MySQL and MariaDB, with InnoDB.
var MySQL Dialect = mysql{}

type mysql struct{}

func (mysql) Name() string { return "mysql" }

func (mysql) Traits() Traits { return Traits{Prepare: true, Schemas: true} }

func (mysql) Now() string {
	return "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)"
}

func (mysql) Placeholder(int) string { return "?" }

func (mysql) Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (mysql) NameValue(name string) any { return []byte(name) }

// IfNew is empty, because INSERT IGNORE would also ignore other errors.
func (mysql) IfNew() string { return "" }

func (mysql) OrUpdate(_, column string) string {
	return " ON DUPLICATE KEY UPDATE " + column + " = VALUES(" + column + ")"
}

// DeleteByKey forces the index, because a scan would wait for every row that is locked.
func (mysql) DeleteByKey(table string) string {
	return "DELETE " + table + " FROM " + table + " FORCE INDEX (PRIMARY)"
}

func (mysql) LockSchema(ctx context.Context, conn driver.Executor) (string, error) {
	// The server has one set of names, each of at most 64 characters.
	const name = "CONCAT('belay:', LEFT(COALESCE(DATABASE(), ''), 58))"
	for granted := false; !granted; {
		if err := scanOne(ctx, conn, "SELECT GET_LOCK("+name+", 5)", nil, &granted); err != nil {
			return "", err
		}
	}
	return "DO RELEASE_LOCK(" + name + ")", nil
}
