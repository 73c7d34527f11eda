package sqlstore

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
)

func TestBadOutboxAndReconcileOptionsPanic(t *testing.T) {
	outbox := func(opt OutboxOption) func() { return func() { NewOutbox(New(new(sql.DB), SQLite), opt) } }
	for name, use := range map[string]func(){
		"NewOutbox":          func() { NewOutbox(nil) },
		"NewDeadLetters":     func() { NewDeadLetters(nil, nil) },
		"WithMaxMessageSize": outbox(WithMaxMessageSize(16<<20 + 1)),
		"WithRelayInterval":  outbox(WithRelayInterval(0)),
		"WithPublishers":     outbox(WithPublishers(0)),
		"WithPublishTimeout": outbox(WithPublishTimeout(0)),
		"WithEnqueueHook":    outbox(WithEnqueueHook(nil)),
		"WithRelayHook":      outbox(WithRelayHook(nil)),
		"WithWorkers":        func() { WithWorkers(257)(&reconciler{}) },
	} {
		if err := recovered(func() error { use(); return nil }); !strings.Contains(fmt.Sprint(err), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
