// Package nats connects an [idempotent.Consumer] and an outbox to NATS JetStream.
//
// [Consume] feeds a consumer from a durable pull consumer, and acknowledges each message when
// it is done. [DeadLetter] publishes the messages that the consumer gives up, and [Publisher]
// publishes for an outbox's relay.
//
// JetStream promises less order than a consumer needs: instances share a durable consumer's
// messages, and a redelivered message arrives after later ones. So one instance works while
// the others stand by. When that instance sees a gap in the deliveries, it reads the missing
// messages from the stream before it goes on. [WithoutOrder] turns both off.
package nats
