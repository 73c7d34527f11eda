// Package relay decides which of an outbox's rows to publish next. It knows no SQL:
// sqlstore gives it a [Table], and holds the lease that makes one instance the relay.
//
// # Lanes and turns
//
// A lane is the rows that share an ordering key. A row with no key has a lane of its own.
// The [Scheduler] keeps a queue of the lanes that have rows to publish, and gives each
// a turn: it reads the lane's first few rows, and hands them to the publishers. When the
// turn's rows are published and deleted, a lane that has more goes to the back of the
// queue. The publishers also take the turns in rotation, one row at a time. So a busy lane
// gets no more than its share, and nothing ever waits for another lane's publish.
//
// A turn always begins at the first row that its lane has in the table. That alone keeps
// a key's order, whichever way the lane was found and whatever another relay is doing.
//
// When a row is refused, the table records that its lane is held, and when to retry the row.
// The scheduler then forgets the lane, so a held lane costs no memory, and the rows behind
// the refused one are not read. Retries have publishers of their own. Once a retry
// succeeds, the lane joins the queue again.
//
// # Finding lanes
//
// Rows are numbered as they are inserted, but they appear as their transactions commit,
// which can be in another order. Three searches therefore feed the queue:
//
//   - The tail reads the rows past the highest number seen so far, and so reads each once.
//   - The gaps are the numbers that the tail passed without finding a row. They are looked
//     up again for some seconds, which finds a transaction that commits late.
//   - The sweep steps from lane to lane in the index, and finds whatever the others missed.
//     It usually moves slowly. When the tail meets a long run of rows whose lanes are held
//     or already known, it skips to the end of the table, and the sweep makes one quick
//     pass in its place.
//
// # One goroutine for the table
//
// The caller of [Scheduler.Step] does all the reading and writing, so a relay uses one
// connection, and its statements grow into batches as the load grows. Only the publishers
// run beside it.
package relay
