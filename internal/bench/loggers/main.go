// Command loggers measures the logger adapters against the bare loggers and their peers.
package main

import (
	"flag"
	"os"
	"slices"

	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/record"
)

func main() {
	chart := flag.String("chart", "", "draw the means of the mix in this SVG file")
	var mix summary
	bench.Main(func() []bench.Table {
		return slices.Concat(recordTables("clean", record.Clean), recordTables("dirty", record.Dirty), mixTables(&mix))
	})
	mix.print(os.Stdout)
	if *chart != "" {
		bench.Check(mix.writeChart(*chart))
	}
}
