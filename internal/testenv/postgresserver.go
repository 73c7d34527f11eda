package testenv

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/belay/belay/core/sqlstore"
)

// PostgresServer is a PostgreSQL server on a loopback port, which ends with its test.
// Its Database is the one named "postgres". It does not wait for the disk.
type PostgresServer struct {
	Database

	process  process
	t        T
	port     string
	settings []string
}

// StartPostgres starts a server of the test's own. Each setting has the form name=value.
func StartPostgres(t T, settings ...string) *PostgresServer {
	t.Helper()
	needServer(t, "postgres")
	return startPostgres(t, settings, "initdb", "--username=postgres", "--auth=trust", "--locale=C", "--encoding=UTF8")
}

// startPostgres runs a program that fills the data folder, and starts a server on that.
func startPostgres(t T, settings []string, program string, args ...string) *PostgresServer {
	t.Helper()
	s := &PostgresServer{process: process{dir: serverDir(t)}, t: t, settings: settings}
	args = append(args, "--pgdata=data", "--no-sync")
	runToEnd(t, serverCommand(s.process.dir, postgresProgram(t, program), args...))
	t.Cleanup(s.Stop)
	s.port = onFreePort(t, s.start)
	s.Database = postgresOn(s.port)
	return s
}

func postgresOn(port string) Database {
	return Database{sqlstore.Postgres, "pgx", "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"}
}

// postgresProgram looks where Debian keeps the server's programs, and then on the PATH.
func postgresProgram(t T, name string) string {
	t.Helper()
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // The pattern is valid.
	if len(installed) > 0 {
		return filepath.Join(filepath.Dir(installed[len(installed)-1]), name)
	}
	needProgram(t, name)
	return name
}

func (s *PostgresServer) start(port string) error {
	args := []string{"-D", "data", "-p", port}
	settings := []string{"listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "max_connections=400"}
	for _, setting := range append(settings, s.settings...) {
		args = append(args, "-c", setting)
	}
	cmd := serverCommand(s.process.dir, postgresProgram(s.t, "postgres"), args...)
	return s.process.launch(cmd, "database system is ready to accept")
}

// Stop ends the server and all its sessions at once, as a crash does.
func (s *PostgresServer) Stop() { s.process.stop(syscall.SIGQUIT) }

// Restart stops the server if it is running, and starts it with the same port and files.
func (s *PostgresServer) Restart() {
	s.t.Helper()
	s.Stop()
	Eventually(s.t, "PostgreSQL to have its port again", func() error { return s.start(s.port) })
}

// await waits until a query returns true.
func (s *PostgresServer) await(query string) {
	s.t.Helper()
	db, err := sql.Open(s.Driver, s.DSN)
	must(s.t, err)
	defer db.Close()
	Eventually(s.t, query, func() error {
		var holds bool
		err := db.QueryRow(query).Scan(&holds)
		if err == nil && !holds {
			return fmt.Errorf("it is false on port %s", s.port)
		}
		return err
	})
}

// PostgresPair is a primary whose every commit waits for one synchronous standby.
type PostgresPair struct{ Primary, Standby *PostgresServer }

// StartPostgresPair starts a pair of the test's own, and waits until the standby is
// synchronous. That takes about two seconds.
func StartPostgresPair(t T) *PostgresPair {
	t.Helper()
	primary := StartPostgres(t, "synchronous_standby_names=*", "wal_keep_size=1GB")
	standby := startPostgres(t, nil, "pg_basebackup", "--dbname="+primary.DSN, "--write-recovery-conf", "--checkpoint=fast")
	p := &PostgresPair{primary, standby}
	p.awaitStandby()
	return p
}

func (p *PostgresPair) awaitStandby() {
	p.Primary.await("SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming')")
}

// StopStandby stops the standby. From then on, a commit on the primary waits.
func (p *PostgresPair) StopStandby() {
	p.Standby.Stop()
	p.Primary.await("SELECT NOT EXISTS (SELECT FROM pg_stat_replication)")
}

// StartStandby starts the standby again, and waits until it is synchronous. It then
// confirms the commits that it missed.
func (p *PostgresPair) StartStandby() {
	p.Standby.Restart()
	p.awaitStandby()
}

// Promote is a fail-over. It stops the primary, starts the standby if that is stopped, and
// waits until the standby accepts writes. What the standby had not received is lost.
func (p *PostgresPair) Promote() {
	p.Primary.Stop()
	if !p.Standby.process.running() {
		p.Standby.Restart()
	}
	p.Standby.await("SELECT CASE WHEN pg_is_in_recovery() THEN pg_promote() ELSE true END")
}
