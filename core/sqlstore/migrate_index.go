package sqlstore

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// isIndex reports whether the migration is one statement that builds an index. No other
// migration depends on such a one, so it can run after them all.
func (m Migration) isIndex() bool { return strings.HasSuffix(m.Name, "_index.sql") }

// holds reports whether a query has any row.
func (m migrator) holds(ctx context.Context, query string, args ...any) (bool, error) {
	return sqldb.HasRow(ctx, m.conn, driver.Statement{Query: m.db.Bind(query), Args: args})
}

// buildIndexes runs those migrations, and also the statement that unlocks the schema.
func (m migrator) buildIndexes(ctx context.Context, indexes []Migration, unlock string) error {
	buildAll := func(build func(context.Context, Migration) error) error {
		for _, migration := range indexes {
			if err := build(ctx, migration); err != nil {
				return fmt.Errorf("%s: %w", migration.Name, err)
			}
		}
		return nil
	}

	var err error
	switch m.db.Traits.IndexBuild {
	case dialect.BuildConcurrently: // The lock is a transaction, so that must end first.
		if _, err := m.conn.Exec(ctx, unlock); err != nil {
			return err
		}
		return buildAll(m.buildConcurrently)
	case dialect.BuildOnline:
		err = buildAll(m.buildOnline)
	case dialect.BuildBlocking:
		err = buildAll(m.apply)
	}
	if err == nil {
		_, err = m.conn.Exec(ctx, unlock)
	}
	return err
}

// buildOnline builds an index on MySQL. The build needs the table to itself for a moment, at
// its start and at its end. While it waits for that behind an open transaction, all other
// statements wait behind the build. So it waits for only a second, and then steps aside.
func (m migrator) buildOnline(ctx context.Context, migration Migration) error {
	const stepAside = 3 * time.Second
	if _, err := m.conn.Exec(ctx, "SET @lock_wait_before = @@lock_wait_timeout, SESSION lock_wait_timeout = 1"); err != nil {
		return err
	}
	for {
		_, err := m.conn.Exec(ctx, strings.TrimSuffix(migration.SQL, ";\n"))
		if err == nil || sqlerr.Is(err, sqlerr.IndexExists) {
			break
		}
		if !IsRetryable(err) || !backoff.Sleep(ctx, stepAside) {
			return err
		}
	}
	if _, err := m.conn.Exec(ctx, "SET SESSION lock_wait_timeout = @lock_wait_before"); err != nil {
		return err
	}
	return m.record(ctx, migration)
}

var indexName = regexp.MustCompile(`CONCURRENTLY IF NOT EXISTS (\w+) ON`)

// buildConcurrently builds an index on PostgreSQL, or waits while another instance does.
//
// CREATE INDEX CONCURRENTLY cannot run in a transaction, and it waits for every statement
// that began before it. So instances cannot queue for it on a lock: the build would wait for
// them, and they for the build. They poll instead, as [migrator.mayBuild] describes.
func (m migrator) buildConcurrently(ctx context.Context, migration Migration) error {
	index := strings.TrimPrefix(indexName.FindStringSubmatch(migration.SQL)[1], m.db.Names.Prefix) // Bind adds it again.
	for {
		valid, err := m.holds(ctx, "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass('"+index+"') AND indisvalid")
		if err != nil {
			return err
		}
		if valid {
			return m.record(ctx, migration)
		}
		mine, err := m.mayBuild(ctx, index)
		if err != nil {
			return err
		}
		if mine {
			err = m.rebuild(ctx, migration, index)
		} else if !backoff.Sleep(ctx, 100*time.Millisecond) {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// mayBuild reports whether this instance is the one to build an index. No other session may be
// running a statement that builds it, and this one must win a short lease, which covers the
// time until its own statement shows. Neither outlasts an instance that dies, and both work
// through a pooler, as a session's advisory lock would not.
func (m migrator) mayBuild(ctx context.Context, index string) (bool, error) {
	const lease = 2 * time.Second
	// The pattern is in two parts, so that this query does not match it.
	busy, err := m.holds(ctx, `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND state = 'active'
		AND query LIKE '%INDEX ' || 'CONCURRENTLY %`+index+`%'`)
	if err != nil || busy {
		return false, err
	}
	return m.holds(ctx, `INSERT INTO belay_leaders AS l (job, holder, lease_until) VALUES (?, 0, {now} + ?)
		ON CONFLICT (job) DO UPDATE SET lease_until = excluded.lease_until WHERE l.lease_until < {now} RETURNING 1`,
		[]byte("build "+index), sqldb.Millis(lease))
}

// rebuild first drops the invalid index that an interrupted build leaves behind.
func (m migrator) rebuild(ctx context.Context, migration Migration, index string) error {
	invalid, err := m.holds(ctx, "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass('"+index+"') AND NOT indisvalid")
	if invalid {
		_, err = m.conn.Exec(ctx, m.db.Bind("DROP INDEX CONCURRENTLY IF EXISTS "+index))
	}
	if err != nil {
		return err
	}
	if _, err := m.conn.Exec(ctx, migration.SQL); err != nil {
		return err
	}
	_, err = m.conn.Exec(ctx, m.db.Bind("DELETE FROM belay_leaders WHERE job = ?"), []byte("build "+index))
	return err
}
