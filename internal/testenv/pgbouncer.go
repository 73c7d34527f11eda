package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// poolerSetting keeps pgx from naming its prepared statements, which PgBouncer cannot
// follow from one server connection to another before version 1.21.
const poolerSetting = "default_query_exec_mode=exec"

// cancelTime is how long a test's last cancel requests get before its database is dropped. The drop
// ends the pooler's idle sessions, and PgBouncer 1.18 crashes if one of them is being cancelled.
const cancelTime = 250 * time.Millisecond

// StartPgBouncer starts PgBouncer in transaction mode, in front of every database of server.
// It returns the database "postgres", as it is reached through the pooler.
func StartPgBouncer(t T, server *PostgresServer) Database {
	t.Helper()
	needProgram(t, "pgbouncer")
	p := &process{dir: serverDir(t)}
	t.Cleanup(p.Kill)
	port := onFreePort(t, func(port string) error {
		// With server_round_robin, a client seldom gets the same session twice in a row.
		config := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%s user=postgres

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
server_round_robin = 1
default_pool_size = 100
max_client_conn = 900
ignore_startup_parameters = extra_float_digits
`, server.port, port)
		must(t, os.WriteFile(filepath.Join(p.dir, "pgbouncer.ini"), []byte(config), 0o644)) //nolint:gosec // Another user may run the server.
		// It drops root by itself, as the user nobody may be unable to reach its folder.
		cmd := exec.Command("pgbouncer", "pgbouncer.ini")
		if os.Geteuid() == 0 {
			cmd.Args = append(cmd.Args, "--user=nobody")
		}
		return p.launch(cmd, "process up")
	})
	t.Cleanup(func() {
		if !p.running() {
			t.Errorf("PgBouncer has died. Its log ends with:\n%s", p.endOfLog())
		}
	})
	d := postgresOn(port)
	d.DSN += "&" + poolerSetting
	return d
}

// Pooled reports whether d is reached through a pooler in transaction mode. A session's
// settings, locks and LISTEN then do not last from one transaction to the next.
func (d Database) Pooled() bool { return strings.Contains(d.DSN, poolerSetting) }

// WithLibPQ returns d as the driver lib/pq opens it. The caller imports that driver.
func (d Database) WithLibPQ() Database {
	d.Driver = "postgres"
	// Without this setting, lib/pq prepares and runs a statement in two round trips.
	d.DSN = strings.Replace(d.DSN, poolerSetting, "binary_parameters=yes", 1)
	return d
}
