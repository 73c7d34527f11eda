package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
)

func rulesCommand() *cobra.Command {
	var db keysDatabase
	cmd := &cobra.Command{
		Use:   "rules",
		Short: "Check and change rules, and try requests against them",
		Args:  cobra.NoArgs, // With RunE, this makes a mistyped command fail.
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	db.addFlags(cmd)
	cmd.AddCommand(
		rulesLintCommand(&db), rulesExplainCommand(&db), rulesReplayCommand(&db),
		rulesGetCommand(&db), rulesPutCommand(&db), rulesHashCommand(),
	)
	return cmd
}

// ruleSource is a rule file or the SQL store.
type ruleSource struct {
	rules.Store
	tenants []string // that have rules of their own, in order
}

// useRules gives do the rules in the file at path or, if path is "", those in the database.
func useRules(ctx context.Context, db *keysDatabase, path string, do func(ruleSource) error) error {
	if path == "" {
		return db.use(func(store *sqlstore.Store) error {
			tenants, err := store.Rules().Tenants(ctx)
			if err != nil {
				return err
			}
			return do(ruleSource{store.Rules(), tenants})
		})
	}
	file, err := rulefile.Read(path)
	if err != nil {
		return err
	}
	return do(ruleSource{file, file.Tenants()})
}

// fileOrDatabase refuses arguments that name both a rule file and a database, or neither.
func fileOrDatabase(cmd *cobra.Command, paths []string) error {
	switch {
	case len(paths) > 0 && cmd.Flags().Changed("dsn"):
		return errors.New("name a rule file or --dsn, and not both")
	case len(paths) == 0 && !cmd.Flags().Changed("dsn") && os.Getenv("BELAY_DSN") == "":
		return errors.New("name a rule file, or a database with --dsn or BELAY_DSN")
	}
	return nil
}

// signalFlags are the flags that stand for an engine's options on missing signals.
type signalFlags struct{ strict, missingMatches bool }

func (f *signalFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.strict, "strict", false, "deny if any rule lists a signal that the request lacks, as WithStrictSignals does")
	cmd.Flags().BoolVar(&f.missingMatches, "missing-signals-match", false, "count a missing signal as matching, as WithMissingSignalsMatch does")
}

// engineOptions returns the options for an engine that logs nothing.
func (f signalFlags) engineOptions() []rules.Option {
	opts := []rules.Option{rules.WithLogger(slog.New(slog.DiscardHandler))}
	if f.strict {
		opts = append(opts, rules.WithStrictSignals())
	}
	if f.missingMatches {
		opts = append(opts, rules.WithMissingSignalsMatch())
	}
	return opts
}

func rulesLintCommand(db *keysDatabase) *cobra.Command {
	return &cobra.Command{
		Use:   "lint [file...]",
		Short: "Report errors, and rules that have expired, are shadowed or can never match",
		Long: `Reads each rule file and its lists as a service would, and prints every problem as
"file:line: message". Warnings come once a file has no errors. With no file, it checks
every tenant's rules in the database.

The exit status is 1 if there is an error or a warning.`,
		Example: "  belay rules lint rules.yaml\n  belay rules lint --dsn postgres://app@db/payments",
		Args:    fileOrDatabase,
		RunE: func(cmd *cobra.Command, paths []string) error {
			var report strings.Builder
			err := lintFiles(&report, paths)
			if len(paths) == 0 {
				err = useRules(cmd.Context(), db, "", func(source ruleSource) error { return lintStored(cmd.Context(), &report, source) })
			}
			if err != nil {
				return err
			}
			return printFindings(cmd, report.String(), report.Len() > 0)
		},
	}
}

func lintFiles(report *strings.Builder, paths []string) error {
	for _, path := range paths {
		file, err := rulefile.Read(path)
		if invalid, ok := errors.AsType[*rulefile.Error](err); ok {
			listProblems(report, "error", invalid.Problems)
		} else if err != nil {
			return err
		} else {
			listProblems(report, "warning", file.Lint())
		}
	}
	return nil
}

func listProblems(report *strings.Builder, severity string, problems []rulefile.Problem) {
	for _, p := range problems {
		p.Path, p.Message = printable(p.Path), severity+": "+p.Message
		fmt.Fprintln(report, p)
	}
}

func lintStored(ctx context.Context, report *strings.Builder, source ruleSource) error {
	firstSpelling := make(map[string]string)
	for _, tenant := range source.tenants {
		list := func(severity, message string) { fmt.Fprintf(report, "tenant %q: %s: %s\n", tenant, severity, message) }
		folded := strings.ToLower(strings.ToUpper(tenant))
		if other, seen := firstSpelling[folded]; seen {
			list("warning", fmt.Sprintf("differs only in letter case from %q, and shares no rules with it", other))
		} else {
			firstSpelling[folded] = tenant
		}

		set, err := source.Load(ctx, tenant)
		if err != nil {
			list("error", err.Error())
			continue
		}
		warnings, err := rules.Lint(set)
		if invalid, ok := errors.AsType[*rules.CompileError](err); ok {
			for _, p := range invalid.Problems {
				list("error", p.Message)
			}
		} else if err != nil {
			list("error", err.Error())
		}
		for _, p := range warnings {
			list("warning", p.Message)
		}
	}
	return ctx.Err()
}
