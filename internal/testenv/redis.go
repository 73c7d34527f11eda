package testenv

import (
	"context"
	"net"

	"github.com/redis/go-redis/v9"
)

// Redis returns a client of the shared server, and a prefix whose keys are deleted
// after the test. A test that flushes or stops a server calls [StartRedis].
func Redis(t T) (client *redis.Client, prefix string) {
	t.Helper()
	needServer(t, "redis")
	addr := setting("BELAY_TEST_REDIS", "127.0.0.1:6379")
	if err := listening(addr); err != nil {
		Absent(t, "Redis", err)
	}
	client, prefix = closing(t, redis.NewClient(&redis.Options{Addr: addr})), freshName()+":"
	t.Cleanup(func() {
		if err := deleteAll(client, prefix); err != nil {
			t.Errorf("deleting %s*: %v", prefix, err)
		}
	})
	return client, prefix
}

func deleteAll(client *redis.Client, prefix string) error {
	ctx := context.Background()
	for cursor := uint64(0); ; {
		keys, next, err := client.Scan(ctx, cursor, prefix+"*", 1000).Result()
		if len(keys) > 0 {
			err = client.Unlink(ctx, keys...).Err()
		}
		cursor = next
		if err != nil || cursor == 0 {
			return err
		}
	}
}

func closing[C redis.UniversalClient](t T, client C) C {
	t.Cleanup(func() { client.Close() })
	return client
}

func listening(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return err
	}
	return conn.Close()
}
