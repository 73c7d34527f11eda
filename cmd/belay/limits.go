package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/redact"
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

func (c *counterChoice) run(cmd *cobra.Command, limiterName string, reset bool) error {
	key, err := c.counterKey(cmd)
	if err != nil {
		return err
	}
	return c.server.use(func(client redis.UniversalClient, prefix redisstore.Option) error {
		found := false
		for _, algorithm := range algorithms {
			reader := &counterReader{Counters: redisstore.NewCounters(client, prefix)}
			var readErr error
			limiter, err := ratelimit.New(limiterName, algorithm.limit,
				ratelimit.WithStore(reader, ratelimit.FailClosed),
				ratelimit.WithTimeout(10*time.Second),
				ratelimit.WithLogger(slog.New(slog.DiscardHandler)),
				ratelimit.WithHook(func(_ context.Context, e ratelimit.Event) { readErr = e.Err }))
			if err != nil {
				return err
			}
			limiter.AllowN(cmd.Context(), key, 0)
			if readErr != nil {
				return readErr
			}
			if reader.emptyIn == 0 {
				continue
			}
			found = true
			state := fmt.Sprintf("all back in %v", reader.emptyIn.Round(time.Second))
			if reset {
				if err := limiter.Reset(cmd.Context(), key); err != nil {
					return err
				}
				state = "now reset"
			}
			spent := strings.TrimSuffix(strconv.FormatFloat(reader.spent, 'f', 1, 64), ".0")
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "%s (%s): %s spent, %s\n", limiterName, algorithm.name, spent, state); err != nil {
				return err
			}
		}
		if found {
			return nil
		}
		_, err := io.WriteString(cmd.OutOrStdout(), "no such counter: nothing is spent, or the limiter, tenant, caller or --redis-prefix is not the service's\n")
		return cmp.Or(err, errFound)
	})
}

// redisServer is the flags that say where Redis is.
type redisServer struct {
	url, prefix string
	cluster     bool
}

func (s *redisServer) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&s.url, "redis", "", "a redis:// or rediss:// URL, or host:port; for Sentinel, add ?master_name=NAME (default $BELAY_REDIS)")
	flags.BoolVar(&s.cluster, "redis-cluster", false, "the server is a node of a Redis Cluster")
	flags.StringVar(&s.prefix, "redis-prefix", "belay:", "what the service gave to redisstore.WithPrefix")
}

func (s *redisServer) address() string { return cmp.Or(s.url, os.Getenv("BELAY_REDIS")) }

// use connects for do. An error can quote the URL, so it is redacted.
func (s *redisServer) use(do func(redis.UniversalClient, redisstore.Option) error) error {
	client, err := s.open()
	if err == nil {
		defer client.Close()
		err = do(client, redisstore.WithPrefix(s.prefix))
	}
	if err == nil || errors.Is(err, errFound) {
		return err
	}
	return errors.New(redact.Default().String(err.Error()))
}

// The parser's own error is not shown, since it can quote a part of the password.
var errRedisURL = errors.New("--redis is not a URL such as redis://user:password@host:6379/0; percent-encode the password")

func (s *redisServer) open() (redis.UniversalClient, error) {
	url := s.address()
	if url == "" {
		return nil, errors.New("name the server with --redis or BELAY_REDIS")
	}
	if !strings.Contains(url, "://") {
		url = "redis://" + url
	}
	switch {
	case s.cluster:
		if opts, err := redis.ParseClusterURL(url); err == nil {
			return redis.NewClusterClient(opts), nil
		}
	case strings.Contains(url, "master_name="):
		if opts, err := redis.ParseFailoverURL(url); err == nil {
			return redis.NewFailoverClient(opts), nil
		}
	default:
		if opts, err := redis.ParseURL(url); err == nil {
			return redis.NewClient(opts), nil
		}
	}
	return nil, errRedisURL
}
