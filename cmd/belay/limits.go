package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
)

// counterChoice is the flags that name one caller's counter.
type counterChoice struct {
	server                         redisServer
	tenant, account, ip, key, name string
	perTenant                      bool
}

const counterHelp = `

Name the counter as the service counts: by --account, which is the middleware's default,
or by --ip, --key or --per-tenant. For a limiter that the service calls itself, give the
Name of its ratelimit.Key as --name.

The exit status is 1 if there is no such counter. A counter exists only while something
is spent, so that can also mean that the caller has its whole allowance.`

func limitsCommand() *cobra.Command {
	var c counterChoice
	cmd := &cobra.Command{
		Use:   "limits",
		Short: "Look at and reset a rate limiter's counters in Redis",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	c.server.addFlags(cmd)
	flags := cmd.PersistentFlags()
	flags.StringVar(&c.tenant, "tenant", "", "the caller's tenant, if it has one")
	flags.StringVar(&c.account, "account", "", "the caller's account")
	flags.StringVar(&c.ip, "ip", "", "the client's address")
	flags.StringVar(&c.key, "key", "", "what the function given to WithLimitPerKey returns")
	flags.BoolVar(&c.perTenant, "per-tenant", false, "the tenant's one counter, under WithLimitPerTenant")
	flags.StringVar(&c.name, "name", "", "the Name of a ratelimit.Key")
	cmd.AddCommand(&cobra.Command{
		Use:     "show limiter",
		Short:   "Print what a caller has spent",
		Long:    "Prints what a caller has spent, and when all of it is back." + counterHelp,
		Example: "  belay limits show payouts --redis redis://cache --tenant acme --account ann",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0], false) },
	}, &cobra.Command{
		Use:     "reset limiter",
		Short:   "Forget what a caller has spent",
		Long:    "Forgets what a caller has spent, as to end a lock-out, and prints what that was." + counterHelp,
		Example: "  belay limits reset logins --redis redis://cache --key ann@example.com",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0], true) },
	})
	return cmd
}

// counterKey returns the key that the RateLimit middleware makes for the caller.
func (c *counterChoice) counterKey(cmd *cobra.Command) (ratelimit.Key, error) {
	var names []string
	if c.account != "" {
		names = append(names, "account:"+c.account)
	}
	if c.key != "" {
		names = append(names, "key:"+c.key)
	}
	if c.perTenant {
		names = append(names, "tenant")
	}
	if cmd.Flags().Changed("name") {
		names = append(names, c.name)
	}
	if c.ip != "" {
		addr, err := parseClientIP(c.ip)
		if err != nil {
			return ratelimit.Key{}, err
		}
		names = append(names, ratelimit.IPName(addr))
	}
	if len(names) != 1 {
		return ratelimit.Key{}, errors.New("give one of --account, --ip, --key, --per-tenant and --name")
	}
	return ratelimit.Key{Tenant: c.tenant, Name: names[0]}, nil
}

func parseClientIP(flag string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(strings.TrimSpace(flag))
	if err != nil {
		return addr, errors.New("--ip needs one address, such as 203.0.113.9, with no port or prefix length")
	}
	return addr, nil
}

// A counter's name depends on the algorithm, but not on the limit's numbers. The command
// tries each algorithm, so that the operator need not know which one the service uses.
var algorithms = []struct {
	name  string
	limit ratelimit.Limit
}{
	{"window", ratelimit.Window(1, time.Hour)},
	{"smooth", ratelimit.Smooth(1, time.Hour, 1)},
	{"lockout", ratelimit.Lockout(1, time.Hour)},
}

// counterReader is a store that reads the counter which a limiter names, and takes nothing.
type counterReader struct {
	*redisstore.Counters
	spent   float64
	emptyIn time.Duration
}

func (r *counterReader) Take(ctx context.Context, counter string, _ ratelimit.Limit, _ int64) (_ ratelimit.Usage, err error) {
	r.spent, r.emptyIn, err = r.Spent(ctx, counter)
	return ratelimit.Usage{}, err
}

// readCounter returns a limiter on the caller's counter under one algorithm, and what that
// counter holds. Only a limiter knows how a key becomes a counter's name.
func readCounter(ctx context.Context, counters *redisstore.Counters, name string, limit ratelimit.Limit, key ratelimit.Key) (*ratelimit.Limiter, *counterReader, error) {
	reader := &counterReader{Counters: counters}
	var readErr error
	limiter, err := ratelimit.New(name, limit,
		ratelimit.WithStore(reader, ratelimit.FailClosed),
		ratelimit.WithTimeout(10*time.Second),
		ratelimit.WithLogger(slog.New(slog.DiscardHandler)),
		ratelimit.WithHook(func(_ context.Context, e ratelimit.Event) { readErr = e.Err }))
	if err != nil {
		return nil, nil, err
	}
	limiter.AllowN(ctx, key, 0)
	return limiter, reader, readErr
}

const noSuchCounter = "no such counter: nothing is spent, or the limiter, tenant, caller or --redis-prefix is not the service's\n"

func (c *counterChoice) run(cmd *cobra.Command, limiterName string, reset bool) error {
	key, err := c.counterKey(cmd)
	if err != nil {
		return err
	}
	return c.server.use(func(client redis.UniversalClient, prefix redisstore.Option) error {
		counters := redisstore.NewCounters(client, prefix)
		found := false
		for _, algorithm := range algorithms {
			limiter, counter, err := readCounter(cmd.Context(), counters, limiterName, algorithm.limit, key)
			if err != nil {
				return err
			}
			if counter.emptyIn == 0 {
				continue
			}
			found = true
			state := fmt.Sprintf("all back in %v", counter.emptyIn.Round(time.Second))
			if reset {
				if err := limiter.Reset(cmd.Context(), key); err != nil {
					return err
				}
				state = "now reset"
			}
			spent := strings.TrimSuffix(strconv.FormatFloat(counter.spent, 'f', 1, 64), ".0")
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s (%s): %s spent, %s\n", limiterName, algorithm.name, spent, state)
			if err != nil {
				return err
			}
		}
		if found {
			return nil
		}
		return printFindings(cmd, noSuchCounter, true)
	})
}
