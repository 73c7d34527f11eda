package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/sqlstore"
)

type dlqTable = messageTable[*sqlstore.DeadLetters]

func dlqCommand() *cobra.Command {
	db := &dlqTable{
		open:       func(s *sqlstore.Store) *sqlstore.DeadLetters { return sqlstore.NewDeadLetters(s, nil) },
		command:    "dlq",
		noun:       "letter",
		errMissing: sqlstore.ErrNoLetter,
	}
	cmd := &cobra.Command{
		Use:   "dlq",
		Short: "List, show, retry and drop the dead letters in a SQL store",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	db.addFlags(cmd)
	addJSONFlag(cmd)
	cmd.AddCommand(dlqListCommand(db), dlqShowCommand(db), dlqRetryCommand(db), dlqDropCommand(db))
	return cmd
}

func dlqRetryCommand(db *dlqTable) *cobra.Command {
	var consumer string
	cmd := &cobra.Command{
		Use:   "retry {id... | --all consumer}",
		Short: "Have the consumer run dead letters again",
		Long: `Marks letters for the service's Redeliver, which passes them through the consumer that
gave them up. A message that has taken effect meanwhile is skipped. A parked letter is
refused: it runs by itself once those before it have gone. A letter of belay.outbox, which a
relay gave up, goes back into the outbox.

The exit status is 1 if a letter does not exist, and 2 after an error.`,
		Example: `  belay dlq retry 17 18
  belay dlq retry --all ledger`,
		RunE: func(cmd *cobra.Command, args []string) error {
			retry := announced(cmd, (*sqlstore.DeadLetters).Retry, "marked for retry")
			switch {
			case (consumer == "") == (len(args) == 0):
				return errors.New("give either IDs, or --all and a consumer's name")
			case consumer == "":
				return db.each(cmd, args, retry)
			}
			return db.use(func(letters *sqlstore.DeadLetters) error {
				for l, err := range letters.All(cmd.Context(), consumer) {
					if err == nil && l.State == sqlstore.LetterDead {
						err = retry(letters, cmd.Context(), l.ID)
					}
					if err != nil && !errors.Is(err, sqlstore.ErrNoLetter) {
						return err
					}
				}
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&consumer, "all", "", "retry every dead letter of this `consumer`")
	return cmd
}

func dlqDropCommand(db *dlqTable) *cobra.Command {
	return &cobra.Command{
		Use:   "drop id...",
		Short: "Delete dead letters for good",
		Long: `Deletes letters, whose messages then never take effect. What was parked behind them runs.

The exit status is 1 if a letter does not exist, and 2 after an error.`,
		Example: `  belay dlq drop 17`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return db.each(cmd, args, announced(cmd, (*sqlstore.DeadLetters).Drop, "dropped"))
		},
	}
}
