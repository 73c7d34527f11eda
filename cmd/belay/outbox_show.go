package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/sqlstore"
)

func outboxListCommand(db *outboxTable) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Print a line for each refused message, oldest first",
		Long: `Lists the messages that could not be published, with the last error of each and the number
of messages that wait behind it.

With --all it lists every message. One that is "waiting" is behind a refused message with
its key. One that is "ready" has not been tried yet.`,
		Example: `  BELAY_DSN=postgres://app@db/payments belay outbox list
  belay outbox list --json | jq -r .cause`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return db.use(func(outbox *sqlstore.Outbox) error { return listOutbox(cmd, outbox, all) })
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list the messages that have not been refused")
	return cmd
}

func listOutbox(cmd *cobra.Command, outbox *sqlstore.Outbox, all bool) error {
	const columns = "%-8v %-7v %-20v %-8v %-8v %-20v %-20v %v\n"
	heading := fmt.Sprintf(columns, "ID", "STATE", "ENQUEUED", "ATTEMPTS", "BEHIND", "TOPIC", "KEY", "CAUSE")
	rows := outbox.Failing(cmd.Context())
	if all {
		rows = outbox.All(cmd.Context())
	}
	listed, err := printList(cmd, rows, heading, func(row *sqlstore.OutboxRow) (outboxRowJSON, string) {
		r := newOutboxRowJSON(row, false)
		return r, fmt.Sprintf(columns, r.ID, r.State, timestamp(r.Enqueued), r.Attempts, r.Behind, cell(r.Topic, 40), cell(r.Key, 40), cell(firstLine(r.Cause), 100))
	})
	if err != nil || listed > 0 {
		return err
	}
	// An empty list must not hide that no relay is running.
	backlog, err := outbox.Backlog(cmd.Context())
	if backlog.Messages > 0 {
		cmd.PrintErrf("belay: no message has been refused, but the outbox has %d, the oldest from %v ago; if that is long, check that a relay runs\n",
			backlog.Messages, backlog.Lag.Round(time.Second))
	}
	return err
}

func outboxShowCommand(db *outboxTable) *cobra.Command {
	var withValue bool
	cmd := &cobra.Command{
		Use:   "show id",
		Short: "Print one message",
		Long: `Prints a message, with its secrets masked, and what it waits for.

The exit status is 1 if the message does not exist, and 2 after an error.`,
		Example: `  belay outbox show --value 17`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return db.each(cmd, args, func(outbox *sqlstore.Outbox, ctx context.Context, id int64) error {
				row, err := outbox.Lookup(ctx, id)
				if err != nil {
					return err
				}
				r := newOutboxRowJSON(&row, withValue)
				return printMessage(cmd, r, r.describe())
			})
		},
	}
	cmd.Flags().BoolVar(&withValue, "value", false, "also print the message's value")
	return cmd
}

// outboxRowJSON is a row of the outbox as it is printed, with its secrets masked.
type outboxRowJSON struct {
	ID    int64  `json:"id"`
	State string `json:"state"`
	messageJSON
	Enqueued time.Time `json:"enqueued"`
	Attempts int       `json:"attempts"`
	Behind   int64     `json:"behind"`
	WaitsFor int64     `json:"waits_for,omitempty"`
	Cause    string    `json:"cause,omitempty"`
}

func newOutboxRowJSON(row *sqlstore.OutboxRow, withValue bool) outboxRowJSON {
	state := "ready"
	switch {
	case row.Attempts > 0:
		state = "refused"
	case row.WaitsFor != 0:
		state = "waiting"
	}
	return outboxRowJSON{
		ID:          row.ID,
		State:       state,
		messageJSON: newMessageJSON(row.Message, withValue),
		Enqueued:    row.Enqueued.UTC(),
		Attempts:    row.Attempts,
		Behind:      row.Behind,
		WaitsFor:    row.WaitsFor,
		Cause:       masked(row.Cause),
	}
}

func (r outboxRowJSON) describe() string {
	var fields fieldList
	fields.add("id", fmt.Sprint(r.ID))
	fields.add("state", r.State)
	if r.WaitsFor != 0 {
		fields.add("waits for", fmt.Sprint(r.WaitsFor))
	}
	fields.add("message", r.MessageID)
	fields.add("topic", r.Topic)
	fields.addContents(r.messageJSON)
	fields.add("enqueued", timestamp(r.Enqueued))
	if r.Attempts > 0 {
		fields.add("attempts", fmt.Sprint(r.Attempts))
		fields.add("behind it", fmt.Sprint(r.Behind))
		fields.add("cause", r.Cause)
	}
	fields.addValue(r.messageJSON)
	return fields.String()
}
