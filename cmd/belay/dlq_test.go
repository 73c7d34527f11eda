package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// dlqLetters makes letters 1 and 2, with 3 parked behind 1, and 4 of another consumer.
func dlqLetters(t *testing.T, first idempotent.Message, cause string) {
	t.Helper()
	letters := sqlstore.NewDeadLetters(keysStore(t), nil)
	for i, failure := range []idempotent.MessageError{
		{Consumer: "ledger", Key: "msg.ledger:1", Attempts: 5, Err: errors.New(cause)},
		{Consumer: "ledger", Key: "msg.ledger:2", Attempts: 1, Err: errors.New(strings.Repeat("é", 200))},
		{Consumer: "ledger", Key: "msg.ledger:3", Err: idempotent.ErrParked},
		{Consumer: "mail", Key: "msg.mail:4", Attempts: 1, Err: errors.New("bounced")},
	} {
		if err := letters.Add(t.Context(), []idempotent.Message{first, {}}[i%2], &failure); err != nil {
			t.Fatal(err)
		}
	}
}

func runDLQ(t *testing.T, args string) (output string, status int) {
	t.Helper()
	var out strings.Builder
	cmd := rootCommand()
	cmd.SetArgs(strings.Fields("dlq " + args))
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	status = run(t.Context(), cmd)
	return regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}Z`).ReplaceAllString(out.String(), "2030-01-02T03:04:05Z"), status
}

func TestDLQPrints(t *testing.T) {
	dlqLetters(t, idempotent.Message{
		ID: "evt-1", Topic: "payments", Partition: 2, Offset: 40, Key: "acct-7", Value: []byte(`{"amount":5}`),
		Headers: idempotent.Headers{{Name: "Kind", Value: "paid"}},
	}, "no such account\nstate        retry")
	const heading = "ID       STATE  FAILED               CONSUMER         KEY                  CAUSE\n"
	const mail = "4        dead   2030-01-02T03:04:05Z mail             -                    bounced\n"
	const letter = `id           1
state        dead
consumer     ledger
record       msg.ledger:1
message      evt-1
topic        payments
partition    2
offset       40
key          acct-7
header       Kind: paid
size         12 bytes
failed       2030-01-02T03:04:05Z
attempts     5
cause        no such account
             state        retry
`
	for args, want := range map[string]string{
		"list": heading +
			"1        dead   2030-01-02T03:04:05Z ledger           acct-7               no such account\n" +
			"2        dead   2030-01-02T03:04:05Z ledger           -                    " + strings.Repeat("é", 97) + "...\n" +
			"3        parked 2030-01-02T03:04:05Z ledger           acct-7               " + idempotent.ErrParked.Error() + "\n" + mail,
		"list --consumer mail":  heading + mail,
		"list --consumer other": "",
		"show 1":                letter,
		"show 1 --value":        letter + `value        {"amount":5}` + "\n",
	} {
		if got, status := runDLQ(t, args); status != 0 || got != want {
			t.Errorf("%s: status %d and\n%s\nwant\n%s", args, status, got, want)
		}
	}
}

func TestDLQPrintsNoSecretAndNoControl(t *testing.T) {
	for _, control := range []string{"\x1b[2J", "\r", "\x9b", "\u009b", "\u202e"} {
		text := "4111111111111111 " + control
		dlqLetters(t, idempotent.Message{
			ID: text, Topic: text, Key: text, Value: []byte(`{"password":"k9Zq2x"}` + "\n" + text),
			Headers: idempotent.Headers{{Name: "Authorization", Value: "k9Zq2x"}, {Name: "X-Api-Key", Value: "k9Zq2x"}, {Name: text, Value: text}},
		}, text)
		for _, args := range []string{"list", "show --value 1"} {
			got, status := runDLQ(t, args)
			if status != 0 || !strings.Contains(got, "*1111") || strings.Contains(got, "41111") || strings.Contains(got, "k9Zq2x") || strings.Contains(got, control) {
				t.Errorf("%s: status %d, %q", args, status, got)
			}
		}
	}
}

func TestDLQRetryAndDrop(t *testing.T) {
	dlqLetters(t, idempotent.Message{Key: "acct-7"}, "declined")
	for _, step := range []struct {
		args, prints string
		status       int
		left         string
	}{
		{"retry", "either IDs, or --all", 2, "1 dead 2 dead 3 parked 4 dead"},
		{"retry 1 --all mail", "either IDs, or --all", 2, "1 dead 2 dead 3 parked 4 dead"},
		{"drop", "at least 1 arg", 2, "1 dead 2 dead 3 parked 4 dead"},
		{"drop 1 x", `"x" is not an ID`, 2, "1 dead 2 dead 3 parked 4 dead"},
		{"retry 3", "before letter 3", 2, "1 dead 2 dead 3 parked 4 dead"},
		{"retry 9 2", "no letter 9\nmarked for retry: 2\n", 1, "1 dead 2 retry 3 parked 4 dead"},
		{"retry --all ledger", "marked for retry: 1\n", 0, "1 retry 2 retry 3 parked 4 dead"},
		{"drop 1 4", "dropped: 1\ndropped: 4\n", 0, "2 retry 3 parked"},
		{"drop 1", "no letter 1", 1, "2 retry 3 parked"},
		{"show 1", "no letter 1", 1, "2 retry 3 parked"},
		{"list --dsn=" + t.TempDir() + "/absent.db", "unable to open", 2, "2 retry 3 parked"},
	} {
		got, status := runDLQ(t, step.args)
		list, _ := runDLQ(t, "list")
		left := strings.Join(strings.Fields(strings.Join(regexp.MustCompile(`(?m)^\d+ +\w+`).FindAllString(list, -1), " ")), " ")
		if status != step.status || !strings.Contains(got, step.prints) || left != step.left {
			t.Errorf("got status %d, %q, leaving %q; want %+v", status, got, left, step)
		}
	}
}

func TestDLQPrintsJSON(t *testing.T) {
	dlqLetters(t, idempotent.Message{}, "declined")
	got, status := runDLQ(t, "list --consumer mail --json")
	got = regexp.MustCompile(`"failed":"[^"]+"`).ReplaceAllString(got, `"failed":"then"`)
	const want = `{"id":4,"state":"dead","consumer":"mail","record":"msg.mail:4","message_id":"","topic":"","key":"","size":0,` +
		`"partition":0,"offset":0,"failed":"then","attempts":1,"cause":"bounced"}` + "\n"
	if got != want || status != 0 {
		t.Errorf("status %d, and\n%swant\n%s", status, got, want)
	}
}
