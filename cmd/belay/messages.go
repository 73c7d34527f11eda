package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// This file has what "belay dlq" and "belay outbox" share.

// messageTable is a table of messages with numeric IDs, which the API type T reads.
type messageTable[T any] struct {
	keysDatabase
	open func(*sqlstore.Store) T
	// command and noun are for errors. errMissing is T's error for an ID that does not exist.
	command, noun string
	errMissing    error
}

func (t *messageTable[T]) use(do func(T) error) error {
	return t.keysDatabase.use(func(s *sqlstore.Store) error { return do(t.open(s)) })
}

// action is something to do to the message with an ID.
type action[T any] func(T, context.Context, int64) error

// each acts on the messages that args name, or on none if one is not an ID. It goes on past
// a message that does not exist.
func (t *messageTable[T]) each(cmd *cobra.Command, args []string, act action[T]) error {
	ids := make([]int64, len(args))
	for i, arg := range args {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not an ID from belay %s list", arg, t.command)
		}
		ids[i] = id
	}
	return t.use(func(table T) (missing error) {
		for _, id := range ids {
			err := act(table, cmd.Context(), id)
			if errors.Is(err, t.errMissing) {
				cmd.PrintErrln("belay: there is no", t.noun, id)
				missing = errFound
			} else if err != nil {
				return err
			}
		}
		return missing
	})
}

// announced returns an action that prints done and the ID once act has succeeded. With --json
// it prints an object instead.
func announced[T any](cmd *cobra.Command, act action[T], done string) action[T] {
	return func(table T, ctx context.Context, id int64) error {
		if err := act(table, ctx, id); err != nil {
			return err
		}
		return printMessage(cmd, actionJSON{id, cmd.Name()}, fmt.Sprintf("%s: %d\n", done, id))
	}
}

type actionJSON struct {
	ID     int64  `json:"id"`
	Action string `json:"action"`
}

func addJSONFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().Bool("json", false, "print one JSON object on each line")
}

// printMessage writes text, or object if the command has --json.
func printMessage[J any](cmd *cobra.Command, object J, text string) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(object)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

// printList prints each row as it comes, with the heading above the first, so that a long
// list is not held in memory. It returns how many rows there were.
func printList[R, J any](cmd *cobra.Command, rows iter.Seq2[R, error], heading string, format func(*R) (object J, line string)) (int, error) {
	count := 0
	for row, err := range rows {
		if err != nil {
			return count, err
		}
		object, line := format(&row)
		if err := printMessage(cmd, object, heading+line); err != nil {
			return count, err
		}
		heading = ""
		count++
	}
	return count, nil
}

// messageJSON is a message in the output of --json, with its secrets masked. Scripts read
// it, so a field may be added but not changed.
type messageJSON struct {
	MessageID string   `json:"message_id"`
	Topic     string   `json:"topic"`
	Key       string   `json:"key"`
	Headers   []string `json:"headers,omitempty"`
	Size      int      `json:"size"`
	Value     *string  `json:"value,omitempty"`
}

func newMessageJSON(m idempotent.Message, withValue bool) messageJSON {
	out := messageJSON{MessageID: masked(m.ID), Topic: masked(m.Topic), Key: masked(m.Key), Size: len(m.Value)}
	for _, h := range m.Headers {
		out.Headers = append(out.Headers, masked(h.Name+": "+h.Value)) // The name can show that the value is a secret.
	}
	if withValue {
		out.Value = new(masked(string(m.Value)))
	}
	return out
}

// fieldList is the output of a show command: a name and a value on each line.
type fieldList struct{ strings.Builder }

// add writes a value that is already masked. Its further lines are indented, so that none
// passes for a field. Tabs are harmless here, and a stack trace has many.
func (f *fieldList) add(name, value string) {
	for line := range strings.SplitSeq(strings.TrimSuffix(value, "\n"), "\n") {
		withoutTabs := strings.ReplaceAll(line, "\t", "")
		if printable(withoutTabs) != withoutTabs {
			line = printable(line)
		}
		fmt.Fprintf(f, "%-12s %s\n", name, line)
		name = ""
	}
}

// addContents writes a message's key, headers and size.
func (f *fieldList) addContents(m messageJSON) {
	f.add("key", m.Key)
	for _, header := range m.Headers {
		f.add("header", header)
	}
	f.add("size", fmt.Sprint(m.Size, " bytes"))
}

// addValue writes a message's value, if it was asked for.
func (f *fieldList) addValue(m messageJSON) {
	if m.Value != nil {
		f.add("value", *m.Value)
	}
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
