// Command released is built against the oldest release, to show how an instance of it
// behaves beside a new one.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/contrib/rulefile"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
)

func main() {
	switch os.Args[1] {
	case "read":
		read(os.Args[2])
	case "spend":
		spend(os.Args[2], os.Args[3])
	}
}

// read says whether a rule set is accepted as a file, and as a row or a cached value.
func read(path string) {
	data, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	_, fileErr := rulefile.Read(path)
	_, storedErr := rules.Unmarshal(data)
	fmt.Print(fileErr == nil, storedErr == nil)
}

// spend spends three units of each kind of limit, and prints what remains.
func spend(addr, prefix string) {
	const month = 30 * 24 * time.Hour
	counters := redisstore.NewCounters(redis.NewClient(&redis.Options{Addr: addr}), redisstore.WithPrefix(prefix))
	var remaining []int64
	for _, limit := range []ratelimit.Limit{ratelimit.Window(20, month), ratelimit.Lockout(20, month), ratelimit.Smooth(20, month, 20)} {
		l, err := ratelimit.New("api", limit, ratelimit.WithStore(counters, ratelimit.FailClosed))
		if err != nil {
			log.Fatal(err)
		}
		remaining = append(remaining, l.AllowN(context.Background(), ratelimit.Key{Tenant: "acme", Name: "ann"}, 3).Remaining)
	}
	fmt.Print(remaining)
}
