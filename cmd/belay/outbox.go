package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/sqlstore"
)

type outboxTable = messageTable[*sqlstore.Outbox]

func outboxCommand() *cobra.Command {
	db := &outboxTable{
		open:       func(s *sqlstore.Store) *sqlstore.Outbox { return sqlstore.NewOutbox(s) },
		command:    "outbox",
		noun:       "message",
		errMissing: sqlstore.ErrNoOutboxRow,
	}
	cmd := &cobra.Command{
		Use:   "outbox",
		Short: "List, show, retry and drop the messages that are stuck in an outbox",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	db.addFlags(cmd)
	addJSONFlag(cmd)
	cmd.AddCommand(outboxListCommand(db), outboxShowCommand(db), outboxRetryCommand(db), outboxDropCommand(db))
	return cmd
}

func outboxRetryCommand(db *outboxTable) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "retry {id... | --all}",
		Short: "Have the relay try refused messages now",
		Long: `Ends the pause of refused messages, so that the service's relay tries them next. A message
that waits behind another is refused: it goes by itself once that one has gone.

The exit status is 1 if a message does not exist, and 2 after an error.`,
		Example: `  belay outbox retry 17 18
  belay outbox retry --all`,
		RunE: func(cmd *cobra.Command, args []string) error {
			retry := announced(cmd, (*sqlstore.Outbox).Retry, "marked for retry")
			switch {
			case all == (len(args) > 0):
				return errors.New("give either IDs or --all")
			case !all:
				return db.each(cmd, args, retry)
			}
			return db.use(func(outbox *sqlstore.Outbox) error {
				for row, err := range outbox.Failing(cmd.Context()) {
					if err == nil {
						err = retry(outbox, cmd.Context(), row.ID)
					}
					if err != nil && !errors.Is(err, sqlstore.ErrNoOutboxRow) {
						return err
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "retry every refused message")
	return cmd
}

func outboxDropCommand(db *outboxTable) *cobra.Command {
	return &cobra.Command{
		Use:   "drop id...",
		Short: "Delete messages for good",
		Long: `Deletes messages, which are then never published, unless the relay has already read them.
The messages behind them go on.

The exit status is 1 if a message does not exist, and 2 after an error.`,
		Example: `  belay outbox drop 17`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return db.each(cmd, args, announced(cmd, (*sqlstore.Outbox).Drop, "dropped"))
		},
	}
}
