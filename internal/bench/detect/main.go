// Command detect compares what Belay, gitleaks and betterleaks find: how many
// generated tokens each catches, and how many harmless texts each reports.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"text/tabwriter"

	betterleaks "github.com/betterleaks/betterleaks/detect"
	gitleaks "github.com/zricethezav/gitleaks/v8/detect"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/internal/bench"
)

// scanner is one of the tools that are compared.
type scanner struct {
	name string
	// finds reports whether the tool takes anything in text for a secret.
	finds func(text string) bool
}

func main() {
	logs := flag.String("logs", "", "a folder of *.log files to count false alarms in")
	show := flag.Bool("show", false, "print each rule that Belay misses, and each text that it changes")
	alone := flag.Bool("alone", false, "leave out the other tools, which are slow")
	flag.Parse()

	rules := bench.Must(gitleaks.NewDetectorDefaultConfig())
	scanners := []scanner{{"Belay", func(text string) bool { return redact.Default().String(text) != text }}}
	if !*alone {
		// Its default configuration does not try tokens against their vendors.
		better := bench.Must(betterleaks.NewDetectorDefaultConfig())
		scanners = append(scanners,
			scanner{"gitleaks", func(text string) bool { return len(rules.DetectString(text)) > 0 }},
			scanner{"betterleaks", func(text string) bool { return len(better.DetectString(text)) > 0 }})
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	row := func(title string, cell func(scanner) string) {
		for _, s := range scanners {
			title += "\t" + cell(s)
		}
		bench.Must(fmt.Fprintln(table, title))
	}
	row("", func(s scanner) string { return s.name })
	tokens := generateTokens(rules.Config)
	row(fmt.Sprintf("Formats caught, of %d", len(tokens)), func(s scanner) string {
		return fmt.Sprint(recall(s, tokens, *show && s.name == "Belay"))
	})
	for _, set := range harmlessTexts(*logs) {
		row(fmt.Sprintf("Reported, of %d %s", len(set.texts), set.name), func(s scanner) string {
			n := reported(s, set.texts, *show && s.name == "Belay")
			return fmt.Sprintf("%d (%.3f%%)", n, 100*float64(n)/float64(len(set.texts)))
		})
	}
	bench.Check(table.Flush())
}

func reported(s scanner, texts []string, show bool) int {
	n := 0
	for _, text := range texts {
		if !s.finds(text) {
			continue
		}
		n++
		if show {
			fmt.Printf("- %q\n+ %q\n", text, redact.Default().String(text))
		}
	}
	return n
}

func goEnv(name string) string {
	return strings.TrimSpace(string(bench.Must(exec.Command("go", "env", name).Output()))) //nolint:noctx // The command ends at once.
}
