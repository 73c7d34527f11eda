package main

import (
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/testenv"
)

// The versions that are installed. Debian's packages are those of the machine's release.
const (
	mysqlPackage  = "mysql-server=8.4"
	valkeyPackage = "valkey-server=9"
	natsModule    = "github.com/nats-io/nats-server/v2@v2.15.3"
)

// entry is one row of the matrix.
type entry struct {
	name, about string
	run         func(*run)
}

var entries = []entry{
	{"mysql", "the SQL suites on Oracle MySQL", onMySQL},
	{"valkey", "the Redis suites on Valkey", onValkey},
	{"pgbouncer", "the SQL suites through PgBouncer in transaction mode", throughPgBouncer},
	{"standby", "the SQL suites on a PostgreSQL primary with a synchronous standby", withStandby},
	{"arm64", "the tests of core on arm64, under qemu-user", onARM64},
	{"nats", "the broker tests on three NATS nodes, with leaders killed", onNATSCluster},
}

// sqlSuites are the packages whose tests talk to a database.
var sqlSuites = []string{"./internal/storetests", "./internal/outboxtests", "./internal/consumertests", "./internal/jointests"}

func onMySQL(r *run) {
	r.addToPath(r.installConda(mysqlPackage))
	server := testenv.StartOracleMySQL(r)
	r.noteQuery("MySQL", server, "SELECT VERSION()")
	r.setenv("BELAY_TEST_MYSQL", server.DSN)
	r.setenv("BELAY_TEST_ONLY", "mysql")
	r.goTest(sqlSuites...)
}

func onValkey(r *run) {
	valkey := filepath.Join(r.installConda(valkeyPackage), "valkey-server")
	r.noteCommand("Valkey", valkey, "--version")
	// The tests that start servers of their own find Valkey under Redis's name.
	aliases := r.TempDir()
	r.must(os.Symlink(valkey, filepath.Join(aliases, "redis-server")))
	r.addToPath(aliases)
	r.setenv("BELAY_TEST_REDIS", testenv.StartRedis(r).Addr)
	r.setenv("BELAY_TEST_ONLY", "redis")
	r.goTest("./internal/storetests", "./internal/rulestests")

	// Redis as a tier in front of a database needs that database too.
	r.setenv("BELAY_TEST_ONLY", "redis,postgres,sqlite")
	r.setenv("BELAY_TEST_POSTGRES", testenv.StartPostgres(r).DSN)
	r.goTest("-run=Tier|Front|Authority", "./internal/storetests")
}

func throughPgBouncer(r *run) {
	root := r.installDebian("pgbouncer")
	r.addToPath(filepath.Join(root, "usr/sbin"))
	r.setenv("LD_LIBRARY_PATH", filepath.Join(root, "usr/lib/x86_64-linux-gnu"))
	r.noteCommand("PgBouncer", "pgbouncer", "--version")
	onPostgres(r, testenv.StartPgBouncer(r, testenv.StartPostgres(r)))
}

func withStandby(r *run) {
	onPostgres(r, testenv.StartPostgresPair(r).Primary.Database)
}

func onPostgres(r *run, server testenv.Database) {
	r.noteQuery("PostgreSQL", server, "SHOW server_version")
	r.setenv("BELAY_TEST_POSTGRES", server.DSN)
	r.setenv("BELAY_TEST_ONLY", "postgres")
	r.goTest(sqlSuites...)
}

func onARM64(r *run) {
	qemu := filepath.Join(r.installDebian("qemu-user-static"), "usr/bin/qemu-aarch64-static")
	r.noteCommand("QEMU", qemu, "--version")
	r.noteCommand("Go", "go", "version")
	r.setenv("GOARCH", "arm64")
	r.goTest("-short", "-exec="+qemu, "./core/...")
}

func onNATSCluster(r *run) {
	r.addToPath(r.installGo(natsModule))
	r.noteCommand("nats-server", "nats-server", "--version")
	r.setenv("BELAY_TEST_NATS", testenv.StartNATSCluster(r).URL)
	r.setenv("BELAY_TEST_ONLY", "nats")
	r.goTest("./internal/brokertests")
}
