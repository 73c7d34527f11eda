package nats

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/belay/belay/core/idempotent"
)

var (
	errLeaseLost = errors.New("the lease was lost")
	notInBucket  = regexp.MustCompile(`[^\w-]`)
)

// lease chooses the instance that works. Its holder keeps rewriting a key, and whoever
// sees the key unchanged for a whole term takes over, so no clocks are compared.
//
// It only saves work: if two instances hold it, each still goes through the stream in
// order, and the store lets one of them run each message.
type lease struct {
	source *source
	config jetstream.KeyValueConfig
	bucket jetstream.KeyValue // nil after a failure, as it may have gone with the server
	key    string
	holder string // the key's value while this instance has it; "" means nobody
	term   time.Duration

	seen  uint64    // the key's revision,
	since time.Time // and when it was first seen
}

func newLease(s *source, info *jetstream.ConsumerInfo) *lease {
	return &lease{
		source: s,
		config: jetstream.KeyValueConfig{
			Bucket:   "belay-" + notInBucket.ReplaceAllString(info.Stream, "_"),
			Replicas: s.streamConfig.Replicas,
			MaxBytes: 1 << 20,
		},
		key:    "v1." + base64.RawURLEncoding.EncodeToString([]byte(info.Stream+"."+info.Name)),
		holder: rand.Text(),
		term:   info.Config.AckWait,
	}
}

func (l *lease) open(ctx context.Context) (err error) {
	l.bucket, err = l.source.js.KeyValue(ctx, l.config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		l.bucket, err = l.source.js.CreateKeyValue(ctx, l.config)
	}
	return err
}

// hold waits for the lease and calls work, whose context ends with [errLeaseLost] if a
// renewal fails.
func (l *lease) hold(ctx context.Context, work func(context.Context) error) error {
	revision, err := l.acquire(ctx)
	if err != nil {
		return err
	}
	working, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	finished := make(chan error, 1)
	go func() { finished <- work(working) }()
	for renew := time.Tick(l.term / 3); ; {
		select {
		case err := <-finished:
			_, _ = l.write(ctx, "", revision) // If this fails, the term runs out.
			return err
		case <-renew:
			revision, err = l.write(ctx, l.holder, revision)
			if err != nil {
				lose(errLeaseLost)
				return <-finished
			}
		}
	}
}

func (l *lease) acquire(ctx context.Context) (uint64, error) {
	for failures := 0; ; {
		switch revision, err := l.try(ctx); {
		case revision != 0:
			return revision, nil
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case isUnavailable(err), isAny(err, jetstream.ErrNoStreamResponse, jetstream.ErrStreamNotFound):
			l.bucket = nil
			failures++
			if failures >= failuresWorthAlert {
				l.source.consumer.Alert(ctx, idempotent.AlertBrokerAway, err)
			}
		case err == nil:
			failures = 0
			standby := fmt.Errorf("nats: another instance holds the lease in the bucket %q", l.config.Bucket)
			l.source.consumer.Alert(ctx, idempotent.AlertStandby, standby)
		case !isAny(err, jetstream.ErrKeyExists, jetstream.ErrKeyRevisionMismatch): // It did not just lose a race.
			return 0, err
		}
		if !sleep(ctx, min(l.term/5, time.Second)) {
			return 0, ctx.Err()
		}
	}
}

// try returns the key's revision if it takes the lease, and otherwise zero.
func (l *lease) try(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, l.requestTimeout())
	defer cancel()
	if l.bucket == nil {
		if err := l.open(ctx); err != nil {
			return 0, err
		}
	}
	entry, err := l.bucket.Get(ctx, l.key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return l.bucket.Create(ctx, l.key, []byte(l.holder))
	}
	if err != nil {
		return 0, err
	}
	if entry.Revision() != l.seen {
		l.seen, l.since = entry.Revision(), time.Now()
	}
	holder := string(entry.Value())
	heldElsewhere := holder != "" && holder != l.holder
	if heldElsewhere && time.Since(l.since) < l.term {
		return 0, nil
	}
	return l.write(ctx, l.holder, l.seen)
}

func (l *lease) requestTimeout() time.Duration { return min(max(l.term, time.Second), 5*time.Second) }

// write succeeds if the key is still at revision. It outlasts ctx, as a drain does.
func (l *lease) write(ctx context.Context, value string, revision uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.requestTimeout())
	defer cancel()
	return l.bucket.Update(ctx, l.key, []byte(value), revision)
}
