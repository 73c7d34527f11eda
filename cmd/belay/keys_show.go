package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

func keysShowCommand(db *keysDatabase) *cobra.Command {
	var service, tenant, account, scope, route string
	var withValue, asJSON bool
	cmd := &cobra.Command{
		Use:   "show key",
		Short: "Print the record of one key",
		Long: `Prints the record of a key as it is stored, which the access log has as
idempotency_record. With any of --service, --tenant, --account, --scope and --route,
it takes the key that the client sent, and scopes it as the middleware does.

The exit status is 1 if the key has no record, and 2 after an error.`,
		Example: `  belay keys show http:5f0c7b1e9a3d4c68b2e1f7a09d3c6e54
  belay keys show --tenant acme --account 42 --value order-17`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key := args[0]
			if slices.ContainsFunc([]string{"service", "tenant", "account", "scope", "route"}, cmd.Flags().Changed) {
				key = idempotent.Key(service, tenant, account, scope, route, key)
			}
			return db.use(func(store *sqlstore.Store) error {
				record, err := lookUp(cmd, store, key)
				if err != nil {
					return err
				}
				if asJSON {
					return json.NewEncoder(cmd.OutOrStdout()).Encode(newRecordJSON(&record))
				}
				_, err = io.WriteString(cmd.OutOrStdout(), describeRecord(&record, withValue))
				return err
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&service, "service", "http", "the name given to WithService")
	flags.StringVar(&tenant, "tenant", "", "the caller's tenant")
	flags.StringVar(&account, "account", "", "the caller's account")
	flags.StringVar(&scope, "scope", "", "what the function given to WithKeyScope returned")
	flags.StringVar(&route, "route", "", `for a key from a field, the method and path, as in "POST /orders"`)
	flags.BoolVar(&withValue, "value", false, "also print the stored value, with its secrets masked")
	flags.BoolVar(&asJSON, "json", false, "print the record as JSON, without its value")
	cmd.MarkFlagsMutuallyExclusive("json", "value")
	cmd.MarkFlagsMutuallyExclusive("scope", "tenant")
	cmd.MarkFlagsMutuallyExclusive("scope", "account")
	return cmd
}

// lookUp returns a key's record. If there is none, it says so and returns errFound.
func lookUp(cmd *cobra.Command, store *sqlstore.Store, key string) (sqlstore.Record, error) {
	record, err := store.Lookup(cmd.Context(), key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		cmd.PrintErrf("belay: %s has no record\n", printable(key))
		return record, errFound
	}
	return record, err
}

func describeRecord(r *sqlstore.Record, withValue bool) string {
	var out strings.Builder
	line := func(name, format string, args ...any) {
		fmt.Fprintf(&out, "%-12s %s\n", name, printable(fmt.Sprintf(format, args...)))
	}
	line("key", "%s", r.Key)
	line("id", "%s", r.ID)
	switch {
	case r.OutcomeUnknown:
		line("state", "%s, held with its outcome unknown", r.State)
	case r.Stuck:
		line("state", "%s, abandoned by its holder", r.State)
	default:
		line("state", "%s", r.State)
	}
	line("attempts", "%d", r.Attempts)
	line("fingerprint", "%x", r.Fingerprint)
	line("trace", "%s", r.TraceID)
	line("created", "%s", timestamp(r.Created))
	line("expires", "%s", timestamp(r.Expires))
	if r.State != sqlstore.Success {
		for _, note := range [][2]string{{"source", r.Source}, {"request", r.RequestID}, {"cause", r.Cause}} {
			if note[1] != "" {
				line(note[0], "%s", note[1])
			}
		}
		for _, step := range r.Steps {
			outcome := "has an unknown outcome"
			if step.Finished {
				outcome = "has finished"
			}
			line("step", "%s %s; its key is %s", step.Name, outcome, step.Key)
		}
		return out.String()
	}

	first, _, _ := bytes.Cut(r.Value, []byte("\n"))
	if keyID, ok := bytes.CutPrefix(first, []byte("belay-sealed/1 ")); ok {
		line("value", "%d bytes, encrypted with the key %s", len(r.Value), keyID)
		return out.String()
	}
	if status, ok := bytes.CutPrefix(first, []byte("belay/1 ")); ok {
		line("status", "%s", status)
	}
	line("value", "%d bytes", len(r.Value))
	if withValue {
		out.WriteString("\n")
		for text := range strings.Lines(masked(string(r.Value))) {
			out.WriteString(printable(strings.TrimSuffix(text, "\n")) + "\n")
		}
	}
	return out.String()
}
