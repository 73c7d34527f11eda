package driver

import (
	"context"
	"database/sql"
	"errors"
)

// ErrResultTooLarge is what a driver returns from the function that it gives [Joined.Run], when a
// result has more than [Joined.MaxResultSize] bytes.
var ErrResultTooLarge = errors.New("the result is too large to read into memory")

// Joined is an effect's transaction, or a transaction inside it, for code that was written for a
// pool. Unlike the other types here, sqlstore implements it and a driver calls it, so it may gain
// methods. It is safe for concurrent use.
type Joined interface {
	// Run calls do with the effect's transaction, while no other statement runs. do runs query, and
	// reads all of its result. Run carries out a statement about a savepoint itself, and then
	// returns without calling do.
	Run(ctx context.Context, query string, do func(Tx) error) error
	// Exclusive calls do while no statement runs and the effect's connection is still its own. After
	// that it returns an error.
	Exclusive(do func() error) error
	// MaxResultSize is how many bytes of one result do may keep.
	MaxResultSize() int64

	// Begin starts a transaction inside this one.
	Begin(ctx context.Context, opts sql.TxOptions) (Joined, error)
	// Commit and Rollback end a transaction that Begin returned. After either, every method
	// returns [sql.ErrTxDone].
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error

	// Root returns the effect's own transaction, which is equal for all that are inside it.
	Root() Joined
	// Refuse fails the effect for that reason, and returns the error.
	Refuse(reason string) error
}
