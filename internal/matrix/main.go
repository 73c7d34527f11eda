// Command matrix runs Belay's tests on the servers and the processor that production
// has, and a developer's machine usually has not. Run it from the repository's root, or
// as "make matrix".
//
//	matrix [-run PATTERN] [-v] [ENTRY...]
//
// For each entry, it installs the programs into .bin/matrix, starts them on spare
// loopback ports, runs the suites that concern them, and stops them. With no entry named,
// it runs them all. It ends with a table of the versions that ran.
//
// It needs Debian or a derivative on amd64, with PostgreSQL's server programs and
// micromamba. It needs no root, and changes nothing outside .bin and the package caches.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

func main() {
	var tests testFlags
	flag.StringVar(&tests.run, "run", "", "run only the tests that match this `pattern`, as go test does")
	flag.BoolVar(&tests.verbose, "v", false, "list each test as it runs")
	flag.Usage = usage
	flag.Parse()
	chosen, err := choose(flag.Args())
	if err != nil {
		fmt.Fprintln(os.Stderr, "matrix:", err)
		usage()
		os.Exit(2)
	}
	if !runAll(chosen, tests) {
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: matrix [-run PATTERN] [-v] [ENTRY...]")
	flag.PrintDefaults()
	fmt.Fprintln(os.Stderr, "The entries are:")
	for _, e := range entries {
		fmt.Fprintf(os.Stderr, "  %-10s %s\n", e.name, e.about)
	}
}

// choose returns the entries with those names, or all if there is no name.
func choose(names []string) ([]entry, error) {
	if len(names) == 0 {
		return entries, nil
	}
	var chosen []entry
	for _, name := range names {
		i := slices.IndexFunc(entries, func(e entry) bool { return e.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no entry %q", name)
		}
		chosen = append(chosen, entries[i])
	}
	return chosen, nil
}

// runAll runs the entries one after another, and reports whether they all passed.
func runAll(chosen []entry, tests testFlags) bool {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\nENTRY\tRESULT\tTIME\tVERSIONS")

	passed := true
	for _, e := range chosen {
		if ctx.Err() != nil {
			return false
		}
		fmt.Printf("== %s: %s\n", e.name, e.about)
		began := time.Now()
		r := &run{ctx: ctx, tests: tests}
		r.do(e.run)
		result := "ok"
		if r.failed {
			result = "FAIL"
			passed = false
		}
		fmt.Fprintf(table, "%s\t%s\t%v\t%s\n", e.name, result, time.Since(began).Round(time.Second), r.versionList())
	}
	return passed
}
