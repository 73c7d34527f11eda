// Package kafka connects an [idempotent.Consumer] and an outbox to Kafka, through
// franz-go.
//
// [Consume] joins a consumer group and runs the consumer on each partition that it is
// assigned. Records with different keys finish out of order, so the offset that it commits is
// the lowest that is not done. After a crash, the records above that offset come again, and the
// consumer's store skips those that took effect.
//
// [DeadLetter] produces the messages that the consumer gives up, and [Publisher] produces for
// an outbox's relay.
package kafka
