package nats

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

// pause paces the requests to a server that does not answer.
var pause = idempotent.Backoff{Base: 20 * time.Millisecond, Max: 2 * time.Second, Jitter: 0.5}

// failuresWorthAlert is how many requests in a row must fail before that is reported.
const failuresWorthAlert = 3

// The server's error codes. Its statuses are too coarse: a full stream is a 503 too.
const (
	codeNoPeers            jetstream.ErrorCode = 10005
	codeClusterUnavailable jetstream.ErrorCode = 10008
	codeNotLeader          jetstream.ErrorCode = 10009
	codeMessageTooLarge    jetstream.ErrorCode = 10054
	codeHeadersTooLarge    jetstream.ErrorCode = 10097
	codeStreamOffline      jetstream.ErrorCode = 10118
	codeConsumerOffline    jetstream.ErrorCode = 10119
	codeDuplicateInProcess jetstream.ErrorCode = 10158
	codeTooManyRequests    jetstream.ErrorCode = 10167
)

// isUnavailable reports whether err means that the server did not answer, or has no leader.
func isUnavailable(err error) bool {
	return hasCode(err, codeNoPeers, codeClusterUnavailable, codeNotLeader, codeStreamOffline, codeConsumerOffline, codeDuplicateInProcess, codeTooManyRequests) ||
		isAny(err, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrDisconnected, nats.ErrReconnectBufExceeded)
}

// isUnacceptable reports whether err means that the server can never take a message as it is.
func isUnacceptable(err error) bool {
	return hasCode(err, codeMessageTooLarge, codeHeadersTooLarge) ||
		isAny(err, nats.ErrMaxPayload, nats.ErrBadSubject, nats.ErrBadHeaderMsg)
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// notFoundGrace is how long a cluster must deny that a stream or consumer exists before that
// is believed. A server that has just restarted says so until it has caught up.
const notFoundGrace = 5 * time.Second

// retry asks until the server gives an answer that asking again would not change.
func (s *source) retry(ctx context.Context, ask func() error) error {
	var notFoundSince time.Time
	for failures := 1; ; failures++ {
		err := ask()
		switch {
		case isUnavailable(err):
			notFoundSince = time.Time{}
		case s.clustered && isAny(err, jetstream.ErrConsumerNotFound, jetstream.ErrStreamNotFound):
			if notFoundSince.IsZero() {
				notFoundSince = time.Now()
			}
			if time.Since(notFoundSince) > notFoundGrace {
				return err
			}
		default:
			return err
		}
		if !s.waitAfter(ctx, failures, err) {
			return err
		}
	}
}

// waitAfter pauses after that many failures in a row. It returns false if ctx ends first.
func (s *source) waitAfter(ctx context.Context, failures int, cause error) bool {
	if failures >= failuresWorthAlert && ctx.Err() == nil {
		s.consumer.Alert(ctx, idempotent.AlertBrokerAway, cause)
	}
	return sleep(ctx, pause.Delay(failures))
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
