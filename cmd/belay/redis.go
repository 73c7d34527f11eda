package main

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/belay/belay/contrib/redisstore"
)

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
	return errors.New(masked(err.Error()))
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
