package sqlstore

import "github.com/belay/belay/core/internal/sqlerr"

// IsUniqueViolation reports whether err is, or wraps, the violation of a primary
// key or a unique index.
//
// Like [IsRetryable], it knows the errors of pgx, lib/pq, bun's pgdriver,
// go-sql-driver/mysql, mattn/go-sqlite3 and modernc.org/sqlite, and any error that has a
// method SQLState() string. It goes by their codes and not by their text.
func IsUniqueViolation(err error) bool { return sqlerr.Is(err, sqlerr.UniqueViolation) }

// IsRetryable reports whether err is, or wraps, a deadlock, a serialisation failure,
// a lock that was not granted in time, or a busy SQLite database. Roll the
// transaction back and run all of it again.
func IsRetryable(err error) bool { return sqlerr.Is(err, sqlerr.Retryable) }

// HTTPStatus returns the status with which a handler should answer when its own
// statement fails with err: 409 for a unique violation, 503 for a retryable error,
// and 500 for any other.
func HTTPStatus(err error) int {
	switch {
	case IsUniqueViolation(err):
		return 409
	case IsRetryable(err):
		return 503
	}
	return 500
}
