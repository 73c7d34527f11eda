// Package sqlstore keeps Belay's data in SQLite, PostgreSQL, MySQL or MariaDB, through
// [database/sql] and the driver of your choice. Because that data is in the same database as
// yours, it can commit in the same transaction, which is what makes an effect happen once.
//
// # Keys
//
// A [Store] runs an effect under an idempotency key. It first claims the key, by writing a
// pending record with a lease. The effect writes through [Tx]. When the effect returns, the store
// changes the record to a success inside that same transaction, and commits. After a crash there
// is therefore either a result together with all of the effect's rows, or neither.
//
// That last change is called the fence. It matches only while the record still belongs to this
// attempt, so an instance that has lost its lease cannot commit.
//
// # The transaction
//
// The store begins and ends the effect's transaction, and checks that nothing else has. If the
// database has rolled it back, as after a deadlock that the effect ignored, the effect fails
// and its key is freed. If the effect has committed it, the key is held with [ErrTxEnded].
//
// A transaction that is stuck does not keep its locks. It is rolled back at the time limit of
// its handler, and another instance ends it if its own instance stops responding. The number of
// open transactions is limited by the pool's size, and an effect that could not finish in time is
// refused at once.
//
// [Join] gives existing code a *sql.DB whose statements run in that transaction, and
// [Store.InTx] gives one to code that has no key.
//
// # The other jobs
//
// An [Outbox] publishes messages if and only if their transaction commits. [DeadLetters] keeps
// the messages that a consumer gave up. [Store.Reconcile] settles keys whose outcome is unknown,
// and [Store.Purge] deletes those that have expired. A [RuleStore] holds each tenant's rules.
//
// # Setting up
//
// Call [Migrate] at start-up, or give [Migrations] to your own migration tool. [WithSchema] and
// [WithTablePrefix] put the tables elsewhere; with those, use [Store.Migrate]. Make one Store for
// each pool, and connect to the primary, as a replica's lag hides keys.
//
// The package driver, and each function with Driver in its name, are only for the authors of
// adapters such as pgxstore.
package sqlstore
