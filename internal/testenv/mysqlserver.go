package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/belay/belay/core/sqlstore"
)

// StartOracleMySQL starts the mysqld on the PATH, which must be Oracle's, on a loopback
// port. The Database that it returns names no schema. The server does not wait for the disk.
func StartOracleMySQL(t T) Database {
	t.Helper()
	needProgram(t, "mysqld")
	p := &process{dir: t.TempDir()}
	args := []string{
		"--no-defaults", "--datadir=" + filepath.Join(p.dir, "data"), "--skip-log-bin",
		"--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=OFF", "--innodb-buffer-pool-size=1G",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	mysqld := func(more ...string) *exec.Cmd {
		return exec.Command("mysqld", slices.Concat(args, more)...) //nolint:gosec // The arguments are this package's.
	}
	runToEnd(t, mysqld("--initialize-insecure"))
	t.Cleanup(p.Kill)
	port := onFreePort(t, func(port string) error {
		cmd := mysqld("--bind-address=127.0.0.1", "--port="+port, "--socket=mysql.sock", "--mysqlx=OFF", "--max-connections=500")
		return p.launch(cmd, "ready for connections")
	})
	return Database{sqlstore.MySQL, "mysql", "root@tcp(127.0.0.1:" + port + ")/"}
}
