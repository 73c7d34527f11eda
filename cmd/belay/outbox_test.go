package main

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// stuckOutbox has a refused message 1, message 2 behind it, and message 3 that was never tried.
func stuckOutbox(t *testing.T) {
	t.Helper()
	store := keysStore(t)
	outbox := sqlstore.NewOutbox(store, sqlstore.WithRelayLogger(slog.New(slog.DiscardHandler)))
	enqueue := func(messages ...idempotent.Message) {
		_, err := store.Do(t.Context(), idempotent.Op{Key: messages[0].ID}, func(ctx context.Context) ([]byte, error) {
			return nil, outbox.Enqueue(ctx, messages...)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	enqueue(idempotent.Message{
		ID: "evt-1", Topic: "paymnets", Key: "acct-7", Value: []byte(`{"card":"4111111111111111"}`),
		Headers: idempotent.Headers{{Name: "Authorization", Value: "Bearer quince7204Lw"}},
	}, idempotent.Message{ID: "evt-2", Topic: "payments", Key: "acct-7"})

	// The relay is stopped at its second attempt, so that it records exactly one.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	attempts := 0
	err := outbox.Relay(ctx, func(context.Context, idempotent.Message) error {
		attempts++
		if attempts == 2 {
			cancel()
		}
		return errors.New("unknown topic\nstate        ready")
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	enqueue(idempotent.Message{ID: "evt-3", Topic: "payments", Key: "\x1b[2J"})
}

func runOutbox(t *testing.T, args string) (output string, status int) {
	t.Helper()
	var out strings.Builder
	cmd := rootCommand()
	cmd.SetArgs(strings.Fields("outbox " + args))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	status = run(t.Context(), cmd)
	return regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`).ReplaceAllString(out.String(), "2030-01-02T03:04:05Z"), status
}

func TestOutboxPrints(t *testing.T) {
	stuckOutbox(t)
	const refused = `ID       STATE   ENQUEUED             ATTEMPTS BEHIND   TOPIC                KEY                  CAUSE
1        refused 2030-01-02T03:04:05Z 1        1        paymnets             acct-7               unknown topic
`
	for args, want := range map[string]string{
		"list": refused,
		"list --all": refused + `2        waiting 2030-01-02T03:04:05Z 0        0        payments             acct-7               -
3        ready   2030-01-02T03:04:05Z 0        0        payments             "\x1b[2J"            -
`,
		"show --value 1": `id           1
state        refused
message      evt-1
topic        paymnets
key          acct-7
header       Authorization: Bearer [REDACTED]
size         27 bytes
enqueued     2030-01-02T03:04:05Z
attempts     1
behind it    1
cause        unknown topic
             state        ready
value        {"card":"************1111"}
`,
		"list --json": `{"id":1,"state":"refused","message_id":"evt-1","topic":"paymnets","key":"acct-7","headers":["Authorization: Bearer [REDACTED]"],` +
			`"size":27,"enqueued":"2030-01-02T03:04:05Z","attempts":1,"behind":1,"cause":"unknown topic\nstate        ready"}` + "\n",
		"show 2 --json": `{"id":2,"state":"waiting","message_id":"evt-2","topic":"payments","key":"acct-7",` +
			`"size":0,"enqueued":"2030-01-02T03:04:05Z","attempts":0,"behind":0,"waits_for":1}` + "\n",
	} {
		if got, status := runOutbox(t, args); got != want || status != 0 {
			t.Errorf("%s: status %d, and\n%s\nwant\n%s", args, status, got, want)
		}
	}
}

func TestOutboxRetriesAndDrops(t *testing.T) {
	stuckOutbox(t)
	for _, step := range []struct {
		args, want string
		status     int
	}{
		{"retry", "either IDs or --all", 2},
		{"retry 1 --all", "either IDs or --all", 2},
		{"drop 1 evt-2", `"evt-2" is not an ID from belay outbox list`, 2},
		{"retry 2", "retry or drop message 1", 2},
		{"retry 9 1", "there is no message 9\nmarked for retry: 1\n", 1},
		{"retry --all --json", `{"id":1,"action":"retry"}` + "\n", 0},
		{"drop 1", "dropped: 1\n", 0},
		{"show 1", "there is no message 1", 1},
		{"show 2", "state        ready", 0},
		{"list", "no message has been refused, but the outbox has 2", 0},
	} {
		if got, status := runOutbox(t, step.args); !strings.Contains(got, step.want) || status != step.status {
			t.Errorf("%s: status %d and %q, want %d and %q", step.args, status, got, step.status, step.want)
		}
	}
}
