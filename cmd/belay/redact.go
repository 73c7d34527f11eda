package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/redact"
)

func redactCommand() *cobra.Command {
	var flags redactorFlags
	var check, asJSON bool
	var format string
	cmd := &cobra.Command{
		Use:   "redact [file...]",
		Short: "Mask the secrets in logs, or find them",
		Long: `Writes the files to standard output with their secrets masked. With no file, or
for "-", it reads standard input. Gzip is unpacked, and UTF-16 becomes UTF-8.
All other bytes pass through as they are.

In a CSV or TSV file, the columns with a sensitive name are masked. A table is
known by its header, which can stand under a title, with any usual delimiter.

The exit status is 1 if --check or --json found a secret, and 2 after an error.`,
		Example: `  tail -f app.log | belay redact
  belay redact app.log.gz > for-support.log
  belay redact users.csv > users-masked.csv
  belay redact --check --key iban build/*.log`,
		RunE: func(cmd *cobra.Command, files []string) error {
			job := redaction{cmd: cmd, format: strings.ToLower(format), check: check || asJSON, asJSON: asJSON}
			if !slices.Contains(formats, job.format) {
				return fmt.Errorf("--format %q is not known; the choices are %v", format, formats)
			}
			var hook redact.Option
			if job.check {
				hook = redact.WithHook(func(d redact.Detector) { job.fired = append(job.fired, d) })
			}
			var err error
			job.redactor, err = flags.redactor(hook)
			if err != nil {
				return err
			}
			if len(files) == 0 {
				files = []string{stdinName}
			}
			return job.run(files)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, `print "file:line: detector" for each secret, and not the logs`)
	cmd.Flags().BoolVar(&asJSON, "json", false, "as --check, with one JSON object on each line")
	cmd.Flags().StringVar(&format, "format", formatAuto, "read the files as this `format`: auto, text, csv or tsv")
	flags.addTo(cmd)
	return cmd
}

// redaction is one run of the command.
type redaction struct {
	redactor      *redact.Redactor
	cmd           *cobra.Command
	check, asJSON bool
	format        string
	found         bool
	bar           progress // of the file being read
	// fired has the detectors that have masked a cell since the last row was reported.
	fired []redact.Detector
}

// run goes on past a file that cannot be read, as cat and grep do.
func (j *redaction) run(files []string) error {
	var errs []error
	for _, name := range files {
		err := j.file(name)
		if _, ok := errors.AsType[outputError](err); ok {
			return err
		} else if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", printable(name), err))
		}
	}
	if len(errs) == 0 && j.found {
		return errFound
	}
	return errors.Join(errs...)
}

func (j *redaction) file(name string) error {
	source, err := openSource(name, j.cmd.InOrStdin(), j.cmd.OutOrStdout())
	if err != nil {
		return err
	}
	defer source.Close()

	// Logs that scroll past on the terminal are their own progress.
	j.bar = progress{}
	if isTerminal(j.cmd.ErrOrStderr()) && (j.check || !isTerminal(j.cmd.OutOrStdout())) {
		j.bar = newProgress(j.cmd.ErrOrStderr(), printable(name), source.size)
	}
	defer j.bar.finish()
	text, err := unpack(j.bar.count(source))
	if err != nil {
		return err
	}
	if j.format == formatText {
		return j.redactText(name, text, 0)
	}
	return j.redactTable(name, text, j.format != formatAuto || hasTableExtension(name))
}

// redactText reads plain text, which follows the given number of lines of its file.
func (j *redaction) redactText(name string, text io.Reader, linesBefore int) error {
	out := output{j.cmd.OutOrStdout()}
	if !j.check {
		return j.redactor.Copy(out, text)
	}
	return j.redactor.Find(text, func(f redact.Finding) error {
		j.fired = j.fired[:0]
		f.Line += linesBefore
		return j.report(out, name, f)
	})
}

func (j *redaction) report(out io.Writer, name string, f redact.Finding) error {
	j.found = true
	j.bar.clear()
	if j.asJSON {
		return json.NewEncoder(out).Encode(struct {
			File     string          `json:"file"`
			Line     int             `json:"line"`
			Detector redact.Detector `json:"detector"`
		}{name, f.Line, f.Detector})
	}
	_, err := fmt.Fprintf(out, "%s:%d: %s\n", printable(name), f.Line, f.Detector)
	return err
}

// output marks its errors, which are no fault of the file being read.
type output struct{ w io.Writer }

type outputError struct{ error }

func (o output) Write(p []byte) (int, error) {
	n, err := o.w.Write(p)
	if err != nil {
		return n, outputError{err}
	}
	return n, nil
}
