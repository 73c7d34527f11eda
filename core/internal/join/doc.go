// Package join lets code that was written for a connection pool run in an effect's
// transaction. It is the working of sqlstore.Join and pgxstore.Join.
//
// Such code assumes things that one transaction does not offer: it queries while other rows
// are open, it runs statements from several goroutines, and it begins transactions of its own.
// A [Session] stands between that code and the transaction. It runs one statement at a time,
// and its callers read each result into memory before the next statement starts. A transaction
// of the code's own becomes a [Scope], which a savepoint backs.
//
// Where the transaction cannot do what the pool would have done, the session fails the effect,
// so that nothing commits. It never reports a write as done and then drops it.
//
// [Connector] is the database/sql driver that sends each statement to a session or to the pool.
package join
