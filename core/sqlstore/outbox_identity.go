package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// ErrWrongDatabase means that an [Outbox] was asked to enqueue in a transaction of another
// database, where its relay would never find the message. It is [idempotent.Permanent].
var ErrWrongDatabase = idempotent.Permanent(errors.New("sqlstore: the transaction is not in the outbox's database"))

// identityWait is how long Enqueue waits to learn the outbox's own identity. The callers'
// transactions may hold every connection of the pool, so it must not wait for ever.
const identityWait = time.Second

// checkDatabase refuses a transaction in which the outbox's name means another table.
func (o *Outbox) checkDatabase(ctx context.Context, tx driver.Executor, bind binder) error {
	if beganOn(tx, o.db.Pool) {
		return nil
	}
	ours, err := o.identity.await(ctx, false)
	if err != nil {
		o.log.write(ctx, slog.LevelWarn, "sqlstore: Enqueue could not check that its transaction is in the outbox's database", "error", err)
		return nil
	}
	theirs, err := queryIdentity(ctx, tx, bind(o.db.SQL.OutboxIdentity))
	if err == nil && theirs != ours {
		ours, err = o.identity.await(ctx, true) // A fail-over may have changed it.
	}
	switch {
	case err != nil:
		return fmt.Errorf("sqlstore: checking that the transaction is in the outbox's database: %w", err)
	case theirs != ours:
		return fmt.Errorf("%w: it is in %s, and the outbox is in %s", ErrWrongDatabase, theirs, ours)
	}
	return nil
}

// beganOn reports whether tx is known to come from pool, which saves a round trip. A *sql.Tx
// does not say, so this reads its private field. Without that field, it would report false.
func beganOn(tx driver.Executor, pool driver.Pool) bool {
	sqlTx, isSQLTx := tx.(*sqldb.SQLTx)
	sqlPool, isSQLPool := pool.(*sqldb.Pool)
	if !isSQLTx || !isSQLPool || sqlTx.Tx == nil {
		return false
	}
	field := reflect.ValueOf(sqlTx.Tx).Elem().FieldByName("db")
	return field.Kind() == reflect.Pointer && field.Pointer() == reflect.ValueOf(sqlPool.DB).Pointer()
}

// queryIdentity runs the dialect's OutboxIdentity, and returns its result as one text.
func queryIdentity(ctx context.Context, x driver.Executor, query string) (string, error) {
	var identity string
	err := x.Query(ctx, func(r driver.Row) error {
		var position int
		var name, place string
		err := r.Scan(&position, &name, &place)
		if name == "main" {
			identity = "the database " + place
		}
		return err
	}, query)
	return identity, err
}

// identity is which table an outbox is, as [queryIdentity] gives it on the outbox's pool.
// It is looked up when it is first needed, in a goroutine that outlives a caller who gives up.
type identity struct {
	db *sqldb.DB

	mu      sync.Mutex
	value   string
	err     error
	learned time.Time
	lookup  chan struct{} // closes when the look-up in progress ends; nil if there is none
}

// identityRetry is how long a look-up's failure stands.
const identityRetry = 10 * time.Second

// get returns what is known. It starts a look-up if nothing is, or if refresh is true, and
// then also returns a channel that closes when that has ended.
func (id *identity) get(refresh bool) (value string, lookup <-chan struct{}, err error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	known := id.value != "" || id.err != nil && time.Since(id.learned) < identityRetry
	if known && !refresh {
		return id.value, nil, id.err
	}
	if id.lookup == nil {
		id.lookup = make(chan struct{})
		go id.lookUp()
	}
	return "", id.lookup, nil
}

func (id *identity) lookUp() {
	var value string
	err := id.db.Step(context.Background(), sqldb.FewTries, func(ctx context.Context) (err error) {
		value, err = queryIdentity(ctx, id.db.Pool, id.db.Bind(id.db.SQL.OutboxIdentity))
		return err
	})
	id.mu.Lock()
	defer id.mu.Unlock()
	id.value, id.err, id.learned = value, err, time.Now()
	close(id.lookup)
	id.lookup = nil
}

// await is [identity.get], with a short wait for the look-up.
func (id *identity) await(ctx context.Context, refresh bool) (string, error) {
	value, lookup, err := id.get(refresh)
	if lookup == nil {
		return value, err
	}
	select {
	case <-lookup:
		return id.await(ctx, false)
	case <-time.After(identityWait):
		return "", sqldb.Unavailable(errors.New("the outbox's pool did not answer in time"))
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// matches reports whether two outboxes are the same table, if that is known by now.
func (id *identity) matches(other *identity) (same, certain bool) {
	if id.db == other.db {
		return true, true
	}
	ours, _, _ := id.get(false)
	theirs, _, _ := other.get(false)
	certain = ours != "" && theirs != ""
	return certain && ours == theirs && id.db.Names.Prefix == other.db.Names.Prefix, certain
}
