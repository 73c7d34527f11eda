package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
)

const settleHelp = `

The command prints the record and asks before it changes anything. It refuses a record that
is not stuck, such as one whose holder is alive.

The exit status is 1 if the key has no record, and 2 after a refusal or an error.`

func keysReleaseCommand(db *keysDatabase) *cobra.Command {
	var yes, undone bool
	cmd := &cobra.Command{
		Use:   "release key",
		Short: "Free a stuck key, so that a retry runs its effect",
		Long: `Frees a stuck key. Do this once you know that its effect did not take place, or have
undone it: the next retry runs the effect again.

That retry skips the steps that finished, and runs those whose outcome was unknown. If you
have undone the finished steps too, give --undone.` + settleHelp,
		Example: `  belay keys release http:5f0c7b1e9a3d4c68b2e1f7a09d3c6e54`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s := settlement{resolution: sqlstore.Free(), question: "Release this key? A retry will run its effect again.", done: "released"}
			if undone {
				s.resolution, s.question = sqlstore.Undone(), "Release this key? A retry will run its effect again, with all of its steps."
			}
			return s.apply(cmd, db, args[0], yes)
		},
	}
	cmd.Flags().BoolVar(&undone, "undone", false, "the finished steps have been undone, so run them again too")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func keysCompleteCommand(db *keysDatabase) *cobra.Command {
	var (
		yes    bool
		answer answerFlags
	)
	cmd := &cobra.Command{
		Use:   "complete key",
		Short: "Mark a stuck key as done, so that its effect never runs again",
		Long: `Marks a stuck key as done. Do this once you know that its effect took place. What the
effect wrote in its transaction was rolled back, so write that yourself first.

A retry of a request then gets the response that the flags describe, which is by default 200
with no body. It is stored unencrypted. A message, whose key starts with "msg.", is skipped.
For a key that your own code gave to Store.Do, give --value.` + settleHelp,
		Example: `  belay keys complete http:5f0c7b1e9a3d4c68b2e1f7a09d3c6e54 --status 201 --body '{"id":"ch_1"}'`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			value, described, err := answer.value(cmd, args[0])
			if err != nil {
				return err
			}
			s := settlement{resolution: sqlstore.Complete(value), question: "Complete this key? " + described, done: "completed"}
			return s.apply(cmd, db, args[0], yes)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&answer.status, "status", http.StatusOK, "the response's status")
	flags.StringVar(&answer.body, "body", "", "the response's body, or @ and the name of a file")
	flags.StringVar(&answer.contentType, "content-type", "application/json", "the type of the body")
	flags.StringVar(&answer.raw, "value", "", "the value to store as it is, or @ and the name of a file")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.MarkFlagsMutuallyExclusive("value", "status")
	cmd.MarkFlagsMutuallyExclusive("value", "body")
	return cmd
}

// answerFlags say what a completed key replays.
type answerFlags struct {
	status                 int
	body, contentType, raw string
}

// value returns what to store for key, and a sentence about it for the question.
func (a answerFlags) value(cmd *cobra.Command, key string) (value []byte, described string, err error) {
	given := cmd.Flags().Changed
	if given("value") {
		value, err = textOrFile(a.raw)
		if len(value) > idempotent.MaxValueSize {
			err = fmt.Errorf("the value has more than %d bytes", idempotent.MaxValueSize)
		}
		return value, fmt.Sprintf("A retry will get a value of %d bytes.", len(value)), err
	}
	if strings.HasPrefix(key, "msg.") && !given("status") && !given("body") {
		return nil, "Its message will be skipped.", nil
	}
	body, err := textOrFile(a.body)
	if err != nil {
		return nil, "", err
	}
	header := http.Header{}
	if len(body) > 0 {
		header.Set("Content-Type", a.contentType)
	}
	value, err = web.StoredResponse(key, a.status, header, body)
	return value, fmt.Sprintf("A retry will get the status %d, and a body of %d bytes.", a.status, len(body)), err
}

func textOrFile(flag string) ([]byte, error) {
	if name, isFile := strings.CutPrefix(flag, "@"); isFile {
		return os.ReadFile(name)
	}
	return []byte(flag), nil
}

// settlement is what a command does to a stuck record.
type settlement struct {
	resolution     sqlstore.Resolution
	question, done string
}

func (s settlement) apply(cmd *cobra.Command, db *keysDatabase, key string, yes bool) error {
	return db.use(func(store *sqlstore.Store) error {
		shown, err := lookUp(cmd, store, key)
		if err != nil {
			return err
		}
		if err := whyNotStuck(&shown); err != nil {
			return err
		}
		if !yes && !confirm(cmd, describeRecord(&shown, false)+"\n"+s.question) {
			return errors.New("nothing was changed; answer y, or give --yes")
		}
		err = store.Resolve(cmd.Context(), key, func(_ context.Context, now sqlstore.Record) (sqlstore.Resolution, error) {
			if now.ID != shown.ID || now.Attempts != shown.Attempts {
				return sqlstore.Resolution{}, errors.New("it has been tried again meanwhile; look at it once more")
			}
			return s.resolution, nil
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", s.done, printable(key))
		return err
	})
}

func whyNotStuck(r *sqlstore.Record) error {
	switch {
	case r.Stuck:
		return nil
	case r.State == sqlstore.Success:
		return errors.New("the key is not stuck: it has been completed")
	case r.State == sqlstore.Failed:
		return errors.New("the key is not stuck: it is free, and a retry will run its effect")
	}
	return fmt.Errorf("the key is in flight: its holder is alive, with a lease until %s", r.LeaseUntil.UTC().Format("15:04:05 MST"))
}

// confirm asks on the standard error, so that a script's output stays clean. No answer means no.
func confirm(cmd *cobra.Command, question string) bool {
	cmd.PrintErr(question, " [y/N] ")
	line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes"
}
