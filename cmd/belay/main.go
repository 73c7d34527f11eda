// Command belay is Belay's tool for operators and for CI.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// errFound ends a command with status 1 and no further message: it did its job,
// and has printed what it found. Any other error ends it with status 2.
var errFound = errors.New("found something to report")

// printFindings writes a command's report, and returns errFound if it has found something.
func printFindings(cmd *cobra.Command, report string, found bool) error {
	if _, err := io.WriteString(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	if found {
		return errFound
	}
	return nil
}

func main() { os.Exit(run(context.Background(), rootCommand())) }

func run(ctx context.Context, cmd *cobra.Command) (status int) {
	err := cmd.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errFound):
		return 1
	default:
		_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "belay:", err)
		return 2
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "belay",
		Short:         "Redact logs, and manage rules, limits, idempotency keys and messages",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(redactCommand(), rulesCommand(), limitsCommand(), keysCommand(), dlqCommand(), outboxCommand())
	return root
}

// release is set by the linker in prebuilt binaries.
var release string

func version() string {
	info, ok := debug.ReadBuildInfo()
	if ok && release == "" {
		return cmp.Or(info.Main.Version, "(devel)")
	}
	return release
}
