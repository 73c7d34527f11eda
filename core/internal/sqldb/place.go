package sqldb

import (
	"context"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/sqlstore/driver"
)

// place is where a pool's sessions find Belay's tables.
type place struct {
	dialect.Place
	binder *dialect.Binder
}

// locate returns the place of a table, and asks session the first time. With a search path, a
// table of 0 can be another one on each connection, so it asks every time.
func (db *DB) locate(ctx context.Context, session driver.Executor, table int64) (*place, error) {
	varies := db.Traits.SearchPath && db.Names.Schema == ""
	if !varies {
		table = 0
	}
	if known, ok := db.places.Load(table); ok {
		return known.(*place), nil
	}
	found, err := db.Dialect.Locate(ctx, session, db.binder)
	if err != nil {
		return nil, err
	}
	p := &place{Place: found, binder: db.binder}
	if db.Traits.SearchPath && found.Table == 0 {
		return p, nil // The tables have still to be created.
	}
	db.standby.noteConfigured(found.HasStandby)
	if varies {
		table = found.Table
		p.binder = &dialect.Binder{Dialect: db.Dialect, Names: dialect.Names{Schema: found.Schema, Prefix: db.Names.Prefix}}
	}
	known, _ := db.places.LoadOrStore(table, p)
	return known.(*place), nil
}
