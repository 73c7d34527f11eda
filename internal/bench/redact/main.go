// Command redact measures the redactor on text, beside its peers.
package main

import (
	"flag"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/bench"
)

func main() {
	logs := flag.String("logs", "", "a folder of *.log files; without it, made-up lines are used")
	bench.Main(func() []bench.Table {
		fmt.Printf("%s path\n", path())
		return slices.Concat(writerTables(bench.Must(readLines(*logs))), scalingTables())
	})
}
