package join

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/belay/belay/core/sqlstore/driver"
)

// stmt is the text of a statement. Where it runs is decided at each run, so it cannot be prepared
// ahead. Inside a transaction it is prepared at its first run, which lib/pq's COPY depends on.
type stmt struct {
	conn    *conn
	query   string
	prepare bool

	prepared   *sql.Stmt
	preparedIn *sql.Tx
	scope      *Scope // of preparedIn, if that is an effect's
}

var (
	_ sqldriver.StmtExecContext  = (*stmt)(nil)
	_ sqldriver.StmtQueryContext = (*stmt)(nil)
)

func (s *stmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	var result sql.Result = sqldriver.RowsAffected(0)
	err := s.conn.run(ctx, s.query, func(on target, _ int64) (err error) {
		on, err = s.bind(ctx, on)
		if err == nil {
			result, err = on.ExecContext(ctx, s.query, arguments(args)...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func (s *stmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	var result sqldriver.Rows
	err := s.conn.run(ctx, s.query, func(on target, limit int64) error {
		on, err := s.bind(ctx, on)
		if err != nil {
			return err
		}
		rows, err := on.QueryContext(ctx, s.query, arguments(args)...)
		switch {
		case err != nil:
		case limit > 0:
			result, err = readAll(rows, limit)
		default:
			result, err = stream(rows)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if result == nil {
		result = &bufferedRows{} // The statement was about a savepoint.
	}
	return result, nil
}

// bind returns what to run the statement on: the prepared statement, if there is to be one.
func (s *stmt) bind(ctx context.Context, on target) (target, error) {
	tx, inTx := on.(*sql.Tx)
	ownTx := s.conn.scope != nil || s.conn.realTx != nil
	if !s.prepare || !inTx || !ownTx {
		return on, nil
	}
	if s.preparedIn != tx {
		prepared, err := tx.PrepareContext(ctx, s.query)
		if err != nil {
			return nil, err
		}
		s.prepared, s.preparedIn = prepared, tx // A transaction closes its statements as it ends.
	}
	s.scope = s.conn.scope
	return preparedTarget{s.prepared}, nil
}

func (s *stmt) Close() error {
	switch {
	case s.prepared == nil:
		return nil
	case s.scope == nil:
		return s.prepared.Close()
	case s.scope != s.conn.scope:
		return nil // The effect's transaction will close it.
	}
	// Closing uses the connection, and can complete a COPY.
	return s.scope.Run(context.Background(), s.query, func(driver.Tx) error { return s.prepared.Close() })
}

func (s *stmt) NumInput() int { return -1 }

var errNoContext = errors.New("sqlstore: a joined statement needs a context")

// Exec and Query are never called, since stmt has the methods that replace them.
func (s *stmt) Exec([]sqldriver.Value) (sqldriver.Result, error) { return nil, errNoContext }
func (s *stmt) Query([]sqldriver.Value) (sqldriver.Rows, error)  { return nil, errNoContext }

type preparedTarget struct{ stmt *sql.Stmt }

func (p preparedTarget) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return p.stmt.ExecContext(ctx, args...)
}

func (p preparedTarget) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.stmt.QueryContext(ctx, args...)
}

// arguments returns what the caller gave database/sql.
func arguments(values []sqldriver.NamedValue) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v.Value
		if v.Name != "" {
			args[i] = sql.Named(v.Name, v.Value)
		}
	}
	return args
}
