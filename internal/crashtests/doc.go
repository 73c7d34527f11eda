// Package crashtests shows that a request, and a message that it causes, take effect
// exactly once while processes, Redis and the database fail around them. It runs on Unix.
//
// Its short forms are ordinary tests. The full ones take 10,000 keys and 100,000 messages:
//
//	go test ./internal/crashtests -v -full -timeout 40m
package crashtests
