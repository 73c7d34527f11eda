package dialect

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// MySQL is MySQL and MariaDB, with InnoDB.
var MySQL Dialect = mysql{}

type mysql struct{}

func (mysql) Name() string { return "mysql" }

func (mysql) Traits() Traits { return Traits{Prepare: true, Schemas: true, IndexBuild: BuildOnline} }

func (mysql) Snippets(names Names) Snippets {
	schema := "DATABASE()"
	if names.Schema != "" {
		schema = "_utf8mb4 X'" + hex.EncodeToString([]byte(names.Schema)) + "'"
	}
	return Snippets{
		Isolation: "SHOW SESSION VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation')",
		WriteCounters: `SHOW SESSION STATUS WHERE Variable_name IN ('Com_insert', 'Com_insert_select', 'Com_update', 'Com_update_multi',
			'Com_delete', 'Com_delete_multi', 'Com_replace', 'Com_replace_select', 'Com_load', 'Com_call_procedure')`,
		HasStandby: "FALSE",

		Tables:         "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema = DATABASE()",
		KeysTable:      "information_schema.tables WHERE table_name = 'belay_idempotency' AND table_schema = " + schema,
		LaneIndex:      "information_schema.statistics WHERE index_name = 'belay_outbox_lane' AND table_name = 'belay_outbox' AND table_schema = " + schema,
		OutboxIdentity: "SELECT 0, 'main', CONCAT(COALESCE(" + schema + ", ''), ' on ', @@hostname, ':', @@port)",

		// A statement that scans a table waits for each row that is not yet committed.
		IndexHint:      " FORCE INDEX (%s)",
		SeqHint:        " FORCE INDEX (PRIMARY)",
		KeyHint:        " FORCE INDEX (PRIMARY)",
		LettersInState: lettersInState,
		// MariaDB ignores FORCE INDEX in a DELETE with a list, but not in one with a join.
		DeleteOutboxRows: func(n int) string {
			return "DELETE o FROM (SELECT ? AS seq" + strings.Repeat(" UNION ALL SELECT ?", n-1) +
				") d STRAIGHT_JOIN belay_outbox o FORCE INDEX (PRIMARY) ON o.seq = d.seq"
		},
	}
}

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

func (mysql) InsertClaim(values string, _ bool) string { return "VALUES (" + values + ")" }

func (mysql) RowOrigin() string { return "0, 0" }

// Locate finds the variable that makes a session read-only. MySQL 8 has only the newer name,
// and MariaDB before 11.1 only the older.
func (mysql) Locate(ctx context.Context, x driver.Executor, _ *Binder) (Place, error) {
	p := Place{readOnly: "tx_read_only"}
	var value string
	err := scanOne(ctx, x, "SHOW VARIABLES LIKE 'transaction_read_only'", nil, &p.readOnly, &value)
	return p, err
}

func (mysql) NewMark(m Marking) Mark {
	if !m.OwnConn {
		return new(savepointMark)
	}
	return mysqlMark{Marking: m}
}

// mysqlMark has four parts.
//
// A savepoint is the mark itself, since it goes when its transaction does. In a transaction that
// claims a key, the checkpoint serves as that savepoint.
//
// The session is made read-only, which applies from its next transaction on. Once a statement
// has ended the marked transaction, later writes fail. That does not hold after a deadlock, after
// AND CHAIN, or after BEGIN on Oracle's MySQL, so autocommit is turned off as well.
// What the effect writes after those then stays uncommitted, and the store rolls it back.
//
// A row that the transaction writes tells a commit from a rollback. That is the key's row if
// the transaction claims it. Otherwise it is a witness in belay_leases, under the complement
// of the token, which is deleted just before the store's own COMMIT.
//
// A named lock lets other sessions find this one's ID.
type mysqlMark struct {
	savepointUndo
	Marking
}

// witnessLife keeps a witness that has been committed from being purged before it is seen.
const witnessLife = 24 * time.Hour

func mysqlLock(token int64) string { return fmt.Sprintf("'belay:tx:%d'", token) }

const (
	insertWitness = "INSERT INTO belay_leases (holder, lease_until) VALUES (?, {now} + ?)"
	deleteWitness = "DELETE FROM belay_leases WHERE holder = ?"
)

func (mysql) MarkQueries() []string { return []string{insertWitness, deleteWitness} }

func (m mysqlMark) Set() []driver.Statement {
	set := []driver.Statement{plain("SET SESSION " + m.Place.readOnly + " = 1, autocommit = 0, @belay = GET_LOCK(" + mysqlLock(m.Token) + ", 0)")}
	if m.Claims {
		return set
	}
	life := (m.Lease + witnessLife).Milliseconds()
	return append(set, driver.Statement{Query: m.Binder.Bind(insertWitness), Args: []any{^m.Token, life}}, plain(setSavepoint))
}

func (mysqlMark) Check() Step { return Step{} }

func (m mysqlMark) BeforeCommit(_ Place, fence Fence, used bool) []Step {
	if m.Claims {
		// Nobody else can change a row that this transaction has locked.
		complete := Step{fence.Statement, changes(fence.Rows, ErrUnmarked)}
		if !used {
			return []Step{complete}
		}
		return []Step{requireSavepoint(releaseCheckpoint), complete}
	}
	// The fence comes before the witness is deleted, so that Overdue can always find the
	// transaction by one of the two rows.
	steps := []Step{requireSavepoint(releaseSavepoint)}
	if fence.Query != "" {
		steps = append(steps, Step{fence.Statement, changes(fence.Rows, ErrFenced)})
	}
	removeWitness := driver.Statement{Query: m.Binder.Bind(deleteWitness), Args: []any{^m.Token}}
	return append(steps, Step{removeWitness, changes(1, ErrUnmarked)})
}

func requireSavepoint(release string) Step {
	return Step{plain(release), func(_ int64, err error) error {
		if sqlerr.Is(err, sqlerr.NoSavepoint) {
			return ErrUnmarked
		}
		return err
	}}
}

// changes interprets a write that must change that many rows, in a transaction that can write.
func changes(rows int64, otherwise error) func(int64, error) error {
	return func(affected int64, err error) error {
		switch {
		case sqlerr.Is(err, sqlerr.ReadOnly):
			return ErrUnmarked
		case err == nil && affected != rows:
			return otherwise
		}
		return err
	}
}

// Inspect tries a write that matches no row. If the session has become read-only, one of the
// effect's statements ended a transaction. The witness alone would miss that after a deadlock,
// which takes the witness away and leaves the effect free to write and to commit.
func (m mysqlMark) Inspect(ctx context.Context, tx driver.Executor) TxState {
	_, err := tx.Exec(ctx, m.Binder.Bind("DELETE FROM belay_leases WHERE FALSE"))
	if sqlerr.Is(err, sqlerr.ReadOnly) {
		return Ended
	}
	return Unknown
}

func (m mysqlMark) Witness() driver.Statement {
	return driver.Statement{Query: m.Binder.Bind("SELECT 1 FROM belay_leases WHERE holder = ?"), Args: []any{^m.Token}}
}

func (m mysqlMark) Clear(ctx context.Context, conn driver.Executor) error {
	_, err := conn.Exec(ctx, "SET SESSION "+m.Place.readOnly+" = 0, autocommit = 1, @belay = RELEASE_LOCK("+mysqlLock(m.Token)+")")
	return err
}

// Overdue reads the rows that open transactions have written and not yet committed.
func (mysql) Overdue(ctx context.Context, conn driver.Conn, b *Binder, key []byte) (tokens []int64, err error) {
	const query = `SELECT -1 - holder FROM belay_leases WHERE holder < 0 AND lease_until < {now} + ?
		UNION SELECT holder FROM belay_idempotency WHERE op_key = ? AND lease_until < {now}`
	tx, err := conn.Begin(ctx, sql.LevelReadUncommitted)
	if err != nil {
		return nil, err
	}
	err = tx.Query(ctx, func(r driver.Row) error {
		var token int64
		err := r.Scan(&token)
		tokens = append(tokens, token)
		return err
	}, b.Bind(query), witnessLife.Milliseconds(), key)
	return tokens, errors.Join(err, tx.Rollback(ctx))
}

func (mysql) Terminate(ctx context.Context, x driver.Executor, token int64) (bool, error) {
	var session int64
	err := scanOne(ctx, x, "SELECT COALESCE(IS_USED_LOCK("+mysqlLock(token)+"), 0)", nil, &session)
	if err != nil || session == 0 {
		return false, err
	}
	_, err = x.Exec(ctx, fmt.Sprintf("KILL CONNECTION %d", session))
	return err == nil, err
}

// Horizon is 0, because a semi-synchronous commit that has been shown is final on the source.
func (mysql) Horizon(context.Context, driver.Executor) (int64, error) { return 0, nil }
