package geoip_test

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/belay/belay/contrib/geoip"
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// record nests a text under a path of keys.
func record(path, text string) mmdbtype.DataType {
	if path == "" {
		return mmdbtype.String(text)
	}
	key, rest, _ := strings.Cut(path, ".")
	return mmdbtype.Map{mmdbtype.String(key): record(rest, text)}
}

type networks map[string]mmdbtype.DataType

func writeDB(dir string, ipVersion int, records networks) (path string) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "Test", IPVersion: ipVersion, IncludeReservedNetworks: true})
	check(err)
	for cidr, r := range records {
		_, network, err := net.ParseCIDR(cidr)
		check(err)
		check(tree.Insert(network, r))
	}
	var data bytes.Buffer
	_, err = tree.WriteTo(&data)
	check(err)
	path = filepath.Join(dir, "test.mmdb")
	check(os.WriteFile(path, data.Bytes(), 0o600))
	return path
}

func wantCountries(t *testing.T, db *geoip.DB, want map[string]string) {
	t.Helper()
	for text, country := range want {
		addr, _ := netip.ParseAddr(text)
		if got, err := db.Locate(nil, addr); got != country || err != nil {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, country)
		}
	}
}

func TestVendorsLayouts(t *testing.T) {
	for _, path := range []string{"country.iso_code", "registered_country.iso_code", "country_code", "country"} {
		db, err := geoip.Open(writeDB(t.TempDir(), 6, networks{
			"192.0.2.0/24": record("note", "none"), "203.0.113.0/24": record(path, "NO"), "2001:db8::/32": record(path, "FR"),
		}))
		if err != nil {
			t.Fatal(path, err)
		}
		wantCountries(t, db, map[string]string{"203.0.113.9": "NO", "::ffff:203.0.113.9": "NO", "2001:db8::1%eth0": "FR", "192.0.2.1": "", "10.0.0.1": "", "": ""})
	}
}

func TestReload(t *testing.T) {
	dir := t.TempDir()
	path := writeDB(dir, 4, networks{"203.0.113.0/24": record("country_code", "NO")})
	db, err := geoip.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	for want, damage := range map[string]func(){
		"no country codes": func() { writeDB(dir, 4, networks{"203.0.113.0/24": record("owner", "Acme")}) },
		"invalid":          func() { check(os.WriteFile(path, []byte("half"), 0o600)) },
		"no such file":     func() { check(os.Remove(path)) },
	} {
		damage()
		if err := db.Reload(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		wantCountries(t, db, map[string]string{"203.0.113.9": "NO", "::ffff:203.0.113.9": "NO", "2001:db8::1": ""})
	}
	writeDB(dir, 6, networks{"203.0.113.0/24": record("country.iso_code", "SE")})
	check(db.Reload())
	wantCountries(t, db, map[string]string{"203.0.113.9": "SE"})
}

func TestADatabaseWithoutIPv6SaysSo(t *testing.T) {
	v4 := networks{"203.0.113.0/24": record("country_code", "NO")}
	both := networks{"203.0.113.0/24": record("country_code", "NO"), "2a00::/16": record("country_code", "FR")}
	defer slog.SetDefault(slog.Default())
	for _, c := range []struct {
		ipVersion int
		records   networks
		warnings  int
	}{{4, v4, 1}, {6, v4, 1}, {6, both, 0}} {
		var logged bytes.Buffer
		slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
		db, err := geoip.Open(writeDB(t.TempDir(), c.ipVersion, c.records))
		check(err)
		wantCountries(t, db, map[string]string{"203.0.113.9": "NO", "::1": ""})
		if logged.Len() > 0 {
			t.Errorf("before any public IPv6 client, the log is %s", &logged)
		}
		wantCountries(t, db, map[string]string{"2c00::1": "", "2c00::2": ""})
		if strings.Count(logged.String(), "no IPv6") != c.warnings || db.HasIPv6() != (c.warnings == 0) {
			t.Errorf("%+v: HasIPv6 is %t, and the log is %s", c, db.HasIPv6(), &logged)
		}
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "geoip")
	check(err)
	defer os.RemoveAll(dir)
	path := writeDB(dir, 6, networks{"203.0.113.0/24": record("country.iso_code", "NO")})

	db, err := geoip.Open(path)
	check(err)
	fmt.Println(db.Country(netip.MustParseAddr("203.0.113.9")))
	// Output: NO <nil>
}
