package oncetest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/dialect"
)

// totals holds numbers by what they count.
type totals map[string]int64

// changeOf returns how do changes the totals. It leaves out those that stay the same.
func (k *checker) changeOf(do func() error) (totals, error) {
	before, err := k.measure()
	if err != nil {
		return nil, err
	}
	if err := do(); err != nil {
		return nil, err
	}
	change, err := k.measure()
	if err != nil {
		return nil, err
	}
	for name, n := range before {
		change[name] -= n
	}
	maps.DeleteFunc(change, func(_ string, n int64) bool { return n == 0 })
	return change, nil
}

func (k *checker) measure() (totals, error) {
	tables, err := k.tables()
	if err != nil {
		return nil, fmt.Errorf("listing the tables: %w", err)
	}
	all := totals{}
	for quoted, name := range tables {
		var rows int64
		if err := k.DB.QueryRowContext(k.ctx, "SELECT COUNT(*) FROM "+quoted).Scan(&rows); err != nil {
			return nil, fmt.Errorf("counting the rows of %s: %w", name, err)
		}
		all["the rows of "+name] += rows
	}
	if k.Measure != nil {
		maps.Copy(all, k.Measure())
	}
	return all, nil
}

// tables returns the service's tables and the outbox, by their names in SQL.
func (k *checker) tables() (map[string]string, error) {
	d := dialect.Named(string(k.Dialect))
	rows, err := k.DB.QueryContext(k.ctx, d.Snippets(dialect.Names{}).Tables)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	tables := map[string]string{}
	for rows.Next() {
		var schema, name string
		if err := rows.Scan(&schema, &name); err != nil {
			return nil, err
		}
		if !strings.HasPrefix(name, "belay_") || name == "belay_outbox" {
			tables[d.Quote(schema)+"."+d.Quote(name)] = name
		}
	}
	return tables, rows.Err()
}

// compare describes the changes that went further than those in want, and those that fell short.
func (got totals) compare(want totals) (doubled, lost string) {
	both := maps.Clone(got)
	maps.Copy(both, want)
	var further, short []string
	for _, name := range slices.Sorted(maps.Keys(both)) {
		text := fmt.Sprintf("%s changed by %d, not %d", name, got[name], want[name])
		switch {
		case got[name] == want[name]:
		case max(got[name], -got[name]) > max(want[name], -want[name]):
			further = append(further, text)
		default:
			short = append(short, text)
		}
	}
	return strings.Join(further, "; "), strings.Join(short, "; ")
}

func (got totals) String() string { return strings.Join(slices.Sorted(maps.Keys(got)), " and ") }
