// Package sqlerr classifies the errors of SQL drivers by their codes, never by their text,
// and without importing any driver.
package sqlerr

import (
	"reflect"
	"strings"
)

// Class is a set of facts about an error.
type Class uint16

const (
	// UniqueViolation is the violation of a primary key or a unique index.
	UniqueViolation Class = 1 << iota
	// Retryable is a conflict with another transaction, which may pass.
	Retryable
	// Rejected means that the database is well, and refuses what it was asked to do.
	Rejected
	// Aborted means that an earlier statement failed, and PostgreSQL ignores the rest.
	Aborted
	// ReadOnly is a write in a transaction that may only read.
	ReadOnly
	// BadCast is text that is not a value of its type. A statement fails so on purpose.
	BadCast
	// Passing is a state of the server that ends without a change to the program or its
	// tables: it is read-only, full, overloaded or shutting down.
	Passing
	// IndexExists is MySQL's answer to building an index twice.
	IndexExists
	// Deadlock is a Retryable conflict for which the database gives up the whole transaction.
	Deadlock
	// NoSavepoint is MySQL's answer to a statement about a savepoint that has gone.
	NoSavepoint
)

// Is reports whether err, or an error that it wraps, has any of the facts in c.
func Is(err error, c Class) bool { return err != nil && classify(err)&c != 0 }

// WithState returns err with a SQLSTATE, for a driver whose errors have no known shape.
func WithState(err error, state string) error { return stateError{err, state} }

type stateError struct {
	error
	state string
}

func (e stateError) SQLState() string { return e.state }
func (e stateError) Unwrap() error    { return e.error }

// classify walks err's tree itself, as errors.As would need the drivers' types.
func classify(err error) Class {
	c := classOf(err)
	switch err := err.(type) { //nolint:errorlint // This is the unwrapping.
	case interface{ Unwrap() error }:
		c |= classify(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			c |= classify(inner)
		}
	}
	return c
}

// classOf classifies err alone, and not what it wraps.
func classOf(err error) Class {
	v := reflect.Indirect(reflect.ValueOf(err))
	if !v.IsValid() {
		return 0
	}
	switch err := err.(type) { //nolint:errorlint // classify does the unwrapping.
	case interface{ SQLState() string }: // pgx and lib/pq
		return stateClass(err.SQLState())
	case interface{ Field(byte) string }: // bun's pgdriver, with the fields of the wire protocol
		return stateClass(err.Field('C'))
	}
	if v.Kind() != reflect.Struct {
		return 0
	}
	switch pkg := v.Type().PkgPath(); {
	case strings.Contains(pkg, "mysql"):
		if number := v.FieldByName("Number"); number.CanUint() {
			return mysqlClass(number.Uint())
		}
	case strings.Contains(pkg, "sqlite"):
		if e, ok := err.(interface{ Code() int }); ok {
			return sqliteClass(int64(e.Code()))
		}
		if code := v.FieldByName("ExtendedCode"); code.CanInt() {
			return sqliteClass(code.Int())
		}
	}
	return 0
}

// stateClass follows the appendix "PostgreSQL Error Codes". A trigger can raise any code,
// so the codes that tell of the server's own trouble are listed, and the rest are Rejected.
func stateClass(state string) Class {
	if len(state) != 5 {
		return 0
	}
	switch state {
	case "23505": // unique_violation
		return UniqueViolation | Rejected
	case "40001", "40P01": // serialization_failure, deadlock_detected
		return Retryable | Deadlock
	case "55P03": // lock_not_available
		return Retryable
	case "25P02": // in_failed_sql_transaction
		return Aborted | Rejected
	case "25006": // read_only_sql_transaction, as after a fail-over
		return ReadOnly | Passing
	case "22P02": // invalid_text_representation
		return BadCast | Rejected
	case "40002": // transaction_integrity_constraint_violation
		return Rejected
	}
	switch state[:2] {
	case "08", // connection exception
		"25",       // invalid transaction state, which includes the time-outs of a transaction
		"40",       // transaction rollback
		"53",       // insufficient resources
		"57",       // operator intervention
		"58", "72": // system error, snapshot failure
		return Passing
	case "26", // a prepared statement is missing, as behind a pooler
		"28",       // invalid authorization
		"F0", "XX": // configuration file error, internal error
		return 0
	}
	return Rejected
}

func mysqlClass(number uint64) Class {
	switch number {
	case 1062, 1586: // ER_DUP_ENTRY, ER_DUP_ENTRY_WITH_KEY_NAME
		return UniqueViolation | Rejected
	case 1020, 1213: // ER_CHECKREAD, ER_LOCK_DEADLOCK
		return Retryable | Deadlock
	case 1205, 3572: // ER_LOCK_WAIT_TIMEOUT, ER_LOCK_NOWAIT
		return Retryable
	case 1792: // ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION
		return ReadOnly | Passing
	case 1036, 1290, 1836, 1874, // the table or the server is read-only
		1021, 1114, // the disk or the table is full
		1037, 1038, 1040, 1041, 1203, 1226, 1461, // out of memory, connections or prepared statements
		1053, 1317, 1927, 1969, 3024, 4031, // shutting down, or the statement or session was ended
		1047, 1180, 3100, 3101: // a node of Galera or Group Replication is not ready
		return Passing
	case 1061: // ER_DUP_KEYNAME
		return IndexExists
	case 1305: // ER_SP_DOES_NOT_EXIST
		return NoSavepoint
	case 1197: // ER_TRANS_CACHE_FULL: the transaction is too large for the binary log
		return Rejected
	}
	return 0
}

func sqliteClass(extended int64) Class {
	switch extended {
	case 1555, 2067, 2579: // SQLITE_CONSTRAINT_PRIMARYKEY, _UNIQUE, _ROWID
		return UniqueViolation | Rejected
	}
	switch extended & 0xff {
	case 5, 6: // SQLITE_BUSY, SQLITE_LOCKED
		return Retryable
	case 7, 8, 9, 10, 13: // SQLITE_NOMEM, _READONLY, _INTERRUPT, _IOERR, _FULL
		return Passing
	case 19: // SQLITE_CONSTRAINT
		return Rejected
	}
	return 0
}
