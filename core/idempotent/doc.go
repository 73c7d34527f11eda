// Package idempotent makes an operation take effect once, however often it is
// asked for.
//
// # Stores
//
// The work of an operation is its effect. [Store.Do] claims the operation's idempotency key,
// runs the effect, and keeps what it returned. A second call with that key gets the kept value,
// and the effect does not run. If the effect fails, the key is freed for another attempt. If the
// effect cannot tell whether it took place, it returns [ErrOutcomeUnknown], and the key is held
// until someone has found out.
//
// [MemoryStore] serves tests and single processes. The packages sqlstore and pgxstore commit the
// key together with the effect's own writes, so a crash can neither double nor lose them. The
// package redisstore keeps keys in Redis. [Tiered] puts caches before any of them.
//
// No transaction covers a call to another system. [Step] stores the result of such a call at once,
// so that a retry does not repeat it.
//
// # Messages
//
// A broker delivers a message at least once. A [Consumer] runs its handler as an effect, under an
// idempotency key that it derives from the [Message], so a repeat is skipped. The adapters for Kafka
// and NATS feed it through [Consumer.Run], and a webhook calls [Consumer.Process].
//
// Messages with the same Message.Key run one after another, and all others run side by side in
// the consumer's lanes. A message that fails is tried again after a pause, during which only its
// own key waits. When its attempts are used up, or its error is [Permanent], it becomes a dead
// letter: the consumer hands it to the function of [WithDeadLetter], and goes on. So does a message
// that keeps killing the process. An outage of the store uses no attempt.
//
// [WithHandlerTimeout] ends a handler that hangs, and [WithBatch] runs many messages in one
// transaction. The consumer logs its own trouble; see [WithLogger].
//
// # For the authors of adapters
//
// Only a new Store, or a wrapper around one, needs [Claim], [Holder], [StepHolder], [ClaimFlags],
// [BatchStore] and [DoBatch], and the suite in package storetest. Only a new broker adapter needs
// [Watermark], [Consumer.ForSource], [Consumer.Alert] and [Message.PublishDeadLetter].
package idempotent
