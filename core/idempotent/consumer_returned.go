package idempotent

import (
	"context"
	"fmt"
	"sync"
)

const maxReturned = 100_000

var errTooManyReturned = fmt.Errorf("idempotent: %d messages were returned and have not come again", maxReturned)

// returnedMessages remembers the messages that a run returned undone, so that later ones
// with the same message key do not overtake them. A message is known by its Op.Key.
// A nil *returnedMessages remembers nothing.
type returnedMessages struct {
	stop context.CancelCauseFunc

	mu    sync.Mutex
	byKey map[string][]string // in the order in which they must come again
	all   map[returnedMessage]struct{}
}

type returnedMessage struct{ orderingKey, opKey string }

func newReturnedMessages(stop context.CancelCauseFunc) *returnedMessages {
	return &returnedMessages{stop: stop, byKey: make(map[string][]string), all: make(map[returnedMessage]struct{})}
}

// holdsBack reports whether d's key is waiting for another message to come again.
func (r *returnedMessages) holdsBack(d *delivery) bool {
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	expected := r.byKey[d.message.Key]
	return len(expected) > 0 && expected[0] != d.key
}

func (r *returnedMessages) add(d *delivery) {
	key := d.message.Key
	if r == nil || key == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.all[returnedMessage{key, d.key}]; known {
		return
	}
	r.all[returnedMessage{key, d.key}] = struct{}{}
	r.byKey[key] = append(r.byKey[key], d.key)
	if len(r.all) >= maxReturned {
		r.stop(errTooManyReturned)
	}
}

// remove notes that d is done, if it was the message that its key was waiting for.
func (r *returnedMessages) remove(d *delivery) {
	if r == nil {
		return
	}
	key := d.message.Key
	r.mu.Lock()
	defer r.mu.Unlock()
	expected := r.byKey[key]
	if len(expected) == 0 || expected[0] != d.key {
		return
	}
	delete(r.all, returnedMessage{key, d.key})
	if len(expected) == 1 {
		delete(r.byKey, key)
	} else {
		r.byKey[key] = expected[1:]
	}
}
