package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/sqlstore"
)

func dlqListCommand(db *dlqTable) *cobra.Command {
	var consumer string
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Print a line for each letter, oldest first",
		Example: `  BELAY_DSN=postgres://app@db/payments belay dlq list --consumer ledger`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			const columns = "%-8v %-6v %-20v %-16v %-20v %v\n"
			heading := fmt.Sprintf(columns, "ID", "STATE", "FAILED", "CONSUMER", "KEY", "CAUSE")
			return db.use(func(letters *sqlstore.DeadLetters) error {
				_, err := printList(cmd, letters.All(cmd.Context(), consumer), heading, func(letter *sqlstore.DeadLetter) (letterJSON, string) {
					l := newLetterJSON(letter, false)
					return l, fmt.Sprintf(columns, l.ID, printable(l.State), timestamp(l.Failed), cell(l.Consumer, 64), cell(l.Key, 40), cell(firstLine(l.Cause), 100))
				})
				return err
			})
		},
	}
	cmd.Flags().StringVar(&consumer, "consumer", "", "only the letters of the consumer with this name")
	return cmd
}

func dlqShowCommand(db *dlqTable) *cobra.Command {
	var withValue bool
	cmd := &cobra.Command{
		Use:   "show id",
		Short: "Print one letter",
		Long: `Prints a letter, with its secrets masked. Its record is for belay keys show.

The exit status is 1 if the letter does not exist, and 2 after an error.`,
		Example: `  belay dlq show --value 17`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return db.each(cmd, args, func(letters *sqlstore.DeadLetters, ctx context.Context, id int64) error {
				letter, err := letters.Lookup(ctx, id)
				if err != nil {
					return err
				}
				l := newLetterJSON(&letter, withValue)
				return printMessage(cmd, l, l.describe())
			})
		},
	}
	cmd.Flags().BoolVar(&withValue, "value", false, "also print the message's value")
	return cmd
}

// letterJSON is a letter as it is printed, with its secrets masked.
type letterJSON struct {
	ID       int64  `json:"id"`
	State    string `json:"state"`
	Consumer string `json:"consumer"`
	Record   string `json:"record"`
	messageJSON
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Failed    time.Time `json:"failed"`
	Attempts  int       `json:"attempts"`
	Cause     string    `json:"cause"`
}

func newLetterJSON(l *sqlstore.DeadLetter, withValue bool) letterJSON {
	return letterJSON{
		ID:          l.ID,
		State:       string(l.State),
		Consumer:    l.Consumer,
		Record:      masked(l.Key),
		messageJSON: newMessageJSON(l.Message, withValue),
		Partition:   l.Message.Partition,
		Offset:      l.Message.Offset,
		Failed:      l.Failed.UTC(),
		Attempts:    l.Attempts,
		Cause:       masked(l.Cause),
	}
}

func (l letterJSON) describe() string {
	var fields fieldList
	fields.add("id", fmt.Sprint(l.ID))
	fields.add("state", l.State)
	fields.add("consumer", l.Consumer)
	fields.add("record", l.Record)
	fields.add("message", l.MessageID)
	fields.add("topic", l.Topic)
	fields.add("partition", fmt.Sprint(l.Partition))
	fields.add("offset", fmt.Sprint(l.Offset))
	fields.addContents(l.messageJSON)
	fields.add("failed", timestamp(l.Failed))
	fields.add("attempts", fmt.Sprint(l.Attempts))
	fields.add("cause", l.Cause)
	fields.addValue(l.messageJSON)
	return fields.String()
}
