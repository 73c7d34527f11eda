package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/sqlstore"
)

func keysListCommand(db *keysDatabase) *cobra.Command {
	var (
		stuck, asJSON bool
		prefix        string
		limit         int
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List records, or those that are stuck",
		Long: `Lists records. A record is stuck if it is unfinished and nothing is working on it: its
holder died, its outcome is unknown, or it failed after some of its steps had finished.
Such a record shows its route or consumer, its request's ID and its last cause.

Settle a stuck record with "belay keys release" or "belay keys complete".`,
		Example: `  belay keys list --stuck
  belay keys list --stuck --prefix msg.ledger: --json | jq -r .key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 0 {
				return errors.New("--limit cannot be negative")
			}
			return db.use(func(store *sqlstore.Store) error {
				source := store.Records
				if stuck {
					source = store.Stuck
				}
				out := newRecordPrinter(cmd.OutOrStdout(), asJSON)
				more, err := out.printAll(source(cmd.Context(), prefix), limit)
				if more {
					cmd.PrintErrf("belay: there are more than %d records; see --limit and --prefix\n", limit)
				}
				return errors.Join(err, out.flush())
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&stuck, "stuck", false, "list only the records that are stuck")
	flags.StringVar(&prefix, "prefix", "", `list only the keys that start with this, such as "http:" or "msg.ledger:"`)
	flags.IntVar(&limit, "limit", 1000, "the most records to list, or 0 for all")
	flags.BoolVar(&asJSON, "json", false, "print one JSON object on each line")
	return cmd
}

// recordPrinter writes a table, or lines of JSON if it has no table.
type recordPrinter struct {
	out   io.Writer
	table *tabwriter.Writer
	rows  int
}

func newRecordPrinter(out io.Writer, asJSON bool) *recordPrinter {
	if asJSON {
		return &recordPrinter{out: out}
	}
	return &recordPrinter{table: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
}

// printAll prints up to limit records, or all if limit is 0. It reports whether it left any out.
func (p *recordPrinter) printAll(records iter.Seq2[sqlstore.Record, error], limit int) (more bool, err error) {
	listed := 0
	for record, err := range records {
		if err != nil {
			return false, err
		}
		if limit > 0 && listed == limit {
			return true, nil
		}
		if err := p.print(&record); err != nil {
			return false, err
		}
		listed++
	}
	return false, nil
}

func (p *recordPrinter) print(r *sqlstore.Record) error {
	if p.table == nil {
		return json.NewEncoder(p.out).Encode(newRecordJSON(r))
	}
	if p.rows == 0 {
		_, _ = fmt.Fprintln(p.table, "KEY\tSTATUS\tCREATED\tATTEMPTS\tSTEPS\tSOURCE\tREQUEST\tCAUSE") // Flush has any error.
	}
	p.rows++
	whole := func(text string) string { return printable(cmp.Or(text, "-")) }
	_, err := fmt.Fprintf(p.table, "%s\t%s\t%s\t%d\t%d\t%s\t%s\t%s\n", whole(r.Key), statusOf(r), timestamp(r.Created),
		r.Attempts, len(r.Steps), whole(r.Source), whole(r.RequestID), whole(fmt.Sprintf("%.100s", r.Cause)))
	return err
}

func (p *recordPrinter) flush() error {
	if p.table == nil {
		return nil
	}
	return p.table.Flush()
}

// statusOf is a record's state in one word, which tells the three kinds of pending record apart.
func statusOf(r *sqlstore.Record) string {
	switch {
	case r.State != sqlstore.Pending:
		return string(r.State)
	case r.OutcomeUnknown:
		return "held"
	case r.Stuck:
		return "abandoned"
	}
	return "running"
}

// recordJSON is the output of --json. Scripts read it, so a field may be added but not changed.
type recordJSON struct {
	Key            string     `json:"key"`
	ID             string     `json:"id"`
	State          string     `json:"state"`
	Status         string     `json:"status"`
	Stuck          bool       `json:"stuck"`
	OutcomeUnknown bool       `json:"outcome_unknown"`
	Attempts       int        `json:"attempts"`
	Source         string     `json:"source,omitempty"`
	RequestID      string     `json:"request_id,omitempty"`
	TraceID        string     `json:"trace_id,omitempty"`
	Cause          string     `json:"cause,omitempty"`
	Steps          []stepJSON `json:"steps,omitempty"`
	Created        time.Time  `json:"created"`
	Expires        time.Time  `json:"expires"`
}

type stepJSON struct {
	Name     string `json:"name"`
	Key      string `json:"key"`
	Finished bool   `json:"finished"`
}

func newRecordJSON(r *sqlstore.Record) recordJSON {
	out := recordJSON{
		Key: r.Key, ID: r.ID, State: string(r.State), Status: statusOf(r), Stuck: r.Stuck, OutcomeUnknown: r.OutcomeUnknown,
		Attempts: r.Attempts, Source: r.Source, RequestID: r.RequestID, TraceID: r.TraceID, Cause: r.Cause,
		Created: r.Created.UTC(), Expires: r.Expires.UTC(),
	}
	for _, step := range r.Steps {
		out.Steps = append(out.Steps, stepJSON(step))
	}
	return out
}
