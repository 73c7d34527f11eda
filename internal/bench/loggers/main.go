// Command loggers measures the logger adapters against the bare loggers and their peers.
package main

import (
	"os"
	"slices"

	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/record"
)

func main() {
	var mix summary
	bench.Main(func() []bench.Table {
		return slices.Concat(recordTables("clean", record.Clean), recordTables("dirty", record.Dirty), mixTables(&mix))
	})
	mix.print(os.Stdout)
}
