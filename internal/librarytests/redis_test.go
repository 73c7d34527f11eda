package librarytests

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/internal/testenv"
)

func TestGoRedis(t *testing.T) {
	server := testenv.StartRedis(t) // The commands change its users and settings.
	conn := server.Client(t).Conn()
	defer conn.Close()
	ctx := t.Context()
	for _, secret := range secrets {
		commands := []redis.Cmder{
			conn.Auth(ctx, secret),
			conn.AuthACL(ctx, "nobody", secret),
			conn.ACLSetUser(ctx, "app", "on", ">"+secret, "+@all"),
			conn.AuthACL(ctx, "app", secret),
			conn.Hello(ctx, 3, "app", secret, "worker"),
			conn.ConfigSet(ctx, "masterauth", secret),
		}
		for _, cmd := range commands {
			masks(t, fmt.Sprintf("%q", cmd.Args()))
			masks(t, string(must(json.Marshal(cmd.Args()))))
			// With no quotes, nothing shows where a password with blanks ends.
			if !strings.Contains(secret, " ") {
				masks(t, cmd.String())
				masks(t, fmt.Sprint("redis: ", cmd.Args()))
			}
		}
		masks(t, fmt.Sprintf("%+v", &redis.Options{Addr: harmless + ":6379", Password: secret}))
		if _, err := redis.ParseURL("redis://:" + secret + "@cache:6379/x"); shows(err.Error()) {
			masks(t, err.Error())
		}
	}
}
