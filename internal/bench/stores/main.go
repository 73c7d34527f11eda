// Command stores measures the idempotent stores, the consumer and the relay, on the servers that testenv names.
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/bench"
)

func main() {
	if dsn := os.Getenv(producerVariable); dsn != "" {
		produce(dsn)
		return
	}
	env := &environment{lasting: new(environment)}
	defer env.lasting.close()
	defer env.close()
	bench.Main(func() []bench.Table {
		return slices.Concat([]bench.Table{roundTrips(env), replayStorm(env)}, newKeys(env), overloads(env), consumers(env), relays(env), joins(env))
	})
}

// environment is a testenv.T whose cleanups wait for the next table, or the end.
type environment struct {
	cleanups []func()
	// lasting is for what several tables share. The next table does not close it.
	lasting *environment
}

func (e *environment) Helper()                           {}
func (e *environment) Cleanup(f func())                  { e.cleanups = append(e.cleanups, f) }
func (e *environment) Errorf(format string, args ...any) { log.Printf(format, args...) }
func (e *environment) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func (e *environment) Skipf(format string, args ...any) {
	fmt.Printf("  skipped: "+format+"\n", args...)
	runtime.Goexit()
}

func (e *environment) TempDir() string {
	dir := bench.Must(os.MkdirTemp("", "belay-bench"))
	e.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func (e *environment) close() {
	for _, f := range slices.Backward(e.cleanups) {
		f()
	}
	e.cleanups = nil
}

// table makes a table that has no entries if its server is absent.
func (e *environment) table(title string, rounds int, entries func() []bench.Entry) bench.Table {
	return bench.Table{Title: title, Rounds: rounds, Entries: func() (made []bench.Entry) {
		e.close()
		var wg sync.WaitGroup
		wg.Go(func() { made = entries() })
		wg.Wait()
		return made
	}}
}

var (
	serial atomic.Int64
	// response is the size of a small JSON response with its headers.
	response = slices.Repeat([]byte("0123456789abcdef"), 16)
)

// newOp returns an operation like the middleware's, with a key not used before.
func newOp() idempotent.Op {
	key := idempotent.Key("bench", strconv.FormatInt(serial.Add(1), 10))
	return idempotent.Op{Key: key, Fingerprint: []byte(key[len(key)-32:])}
}

// share has workers make calls between them, numbered from 0.
func share(workers, calls int, call func(worker, i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < calls; i = int(next.Add(1)) - 1 {
				call(w, i)
			}
		})
	}
	wg.Wait()
}
