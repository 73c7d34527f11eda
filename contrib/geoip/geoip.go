// Package geoip finds a request's country in a database of MaxMind's format, such as
// GeoLite2, DB-IP Lite or IPinfo Lite.
//
//	db, err := geoip.Open("GeoLite2-Country.mmdb")
//	...
//	nethttpmw.Rules(engine, web.WithLocation(db.Locate))
//
// [Open] reads the whole file into memory, and finds out where its vendor puts the country. The
// Rules middleware then calls [DB.Locate] with each client's address, and compares the two-letter
// code with the locations in the tenant's rules. Call [DB.Reload] after the file has been updated.
//
// An address that the database does not know has no location, and by default no rule on locations
// matches it. To deny such requests, give the engine rules.WithMissingSignalsMatch. Some databases
// know no IPv6 address at all, which [DB.HasIPv6] tells.
package geoip

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"github.com/oschwald/maxminddb-golang/v2"
)

// DB is a database in memory. It is safe for concurrent use, and needs no closing.
type DB struct {
	path    string
	current atomic.Pointer[database]
}

type database struct {
	reader     *maxminddb.Reader
	fields     [][]any // where a record has its country, best first
	hasIPv6    bool
	warnNoIPv6 sync.Once
}

// layouts are the places in which vendors put the ISO 3166 code. In MaxMind's, a
// network whose users' country is not known may still have the one of its owner.
var layouts = [][][]any{
	{{"country", "iso_code"}, {"registered_country", "iso_code"}},
	{{"country_code"}},
	{{"country"}},
}

// Open reads the database at path. It refuses one that has no countries, such as one
// of network owners, with which no rule on a location would ever match.
func Open(path string) (*DB, error) {
	db := &DB{path: path}
	if err := db.Reload(); err != nil {
		return nil, err
	}
	return db, nil
}

// Reload reads the file again, as after an update. If that fails, the database stays
// as it was.
func (db *DB) Reload() error {
	data, err := os.ReadFile(db.path) // A mapped file that is overwritten would crash the process.
	if err != nil {
		return fmt.Errorf("geoip: %w", err)
	}
	d := new(database)
	d.reader, err = maxminddb.OpenBytes(data)
	if err == nil {
		err = d.findLayout()
	}
	if err != nil {
		return fmt.Errorf("geoip: %s: %w", db.path, err)
	}
	d.hasIPv6 = d.findIPv6()
	db.current.Store(d)
	return nil
}

// findLayout tries each vendor's layout on the first records, and keeps the first one that gives
// a country code.
func (d *database) findLayout() error {
	left := 1000
	for record := range d.reader.Networks() {
		if err := record.Err(); err != nil {
			return err
		}
		for _, layout := range layouts {
			d.fields = layout
			if code, _ := d.country(record); len(code) == 2 {
				return nil
			}
		}
		left--
		if left == 0 {
			break
		}
	}
	return errors.New("the database has no country codes; use a country or city database")
}

// globalIPv6 holds every IPv6 address that is in public use.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

// findIPv6 reports whether the database has any public IPv6 network. Its header is not
// enough, since tools write IPv4 data into a tree for IPv6 by default.
func (d *database) findIPv6() bool {
	if d.reader.Metadata.IPVersion == 4 {
		return false
	}
	for record := range d.reader.NetworksWithin(globalIPv6) {
		if record.Found() {
			return true
		}
	}
	return false
}

// HasIPv6 reports whether the database can locate IPv6 addresses. If it cannot, a client
// on IPv6 has no location, and by default no rule on locations matches it. Check this at
// start-up if your service can be reached over IPv6.
func (db *DB) HasIPv6() bool { return db.current.Load().hasIPv6 }

func (d *database) country(record maxminddb.Result) (code string, err error) {
	for i := 0; i < len(d.fields) && code == "" && err == nil; i++ {
		err = record.DecodePath(&code, d.fields[i]...)
	}
	return code, err
}

// Country returns the two-letter ISO 3166 code for addr, or "" if it is not known, as
// for a private address. An error means that the database is corrupt.
//
// A database without IPv6 answers "" for every IPv6 address. The first time that it does
// so for a public one, a warning goes to [slog.Default]; see [DB.HasIPv6].
func (db *DB) Country(addr netip.Addr) (string, error) {
	d := db.current.Load()
	addr = addr.Unmap().WithZone("")
	if !d.hasIPv6 && globalIPv6.Contains(addr) {
		d.warnNoIPv6.Do(func() {
			slog.Warn("geoip: the database has no IPv6 networks, so clients on IPv6 have no location",
				"database_type", d.reader.Metadata.DatabaseType)
		})
	}
	if !addr.IsValid() || addr.Is6() && d.reader.Metadata.IPVersion == 4 {
		return "", nil
	}
	code, err := d.country(d.reader.Lookup(addr))
	if err != nil {
		return "", fmt.Errorf("geoip: %s: %w", db.path, err)
	}
	return code, nil
}

// Locate is [DB.Country] in the form that web.WithLocation takes.
func (db *DB) Locate(_ *http.Request, client netip.Addr) (string, error) { return db.Country(client) }
