package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore/driver"
)

// ErrConflict is returned by [RuleStore.Save] when the rules were saved by someone else
// after they were read. Nothing was written: get them again, and repeat the change.
var ErrConflict = errors.New("sqlstore: the rules have changed since they were read")

// RuleStore is a [rules.Store] in a database. A tenant's rules are one row, so a load
// never sees half of a save. It is safe for concurrent use.
type RuleStore struct {
	db *sqldb.DB
}

var _ rules.Store = (*RuleStore)(nil)

// NewRuleStore returns a store in db, whose table [Migrate] makes. It does not connect.
func NewRuleStore(db *sql.DB, d Dialect) *RuleStore {
	if db == nil {
		panic("sqlstore: NewRuleStore: the database is nil")
	}
	return New(db, d).Rules()
}

// Rules returns the rule store in s's database. It uses s's pool, and its names for the tables.
func (s *Store) Rules() *RuleStore { return &RuleStore{db: s.db} }

// Load implements [rules.Store].
func (s *RuleStore) Load(ctx context.Context, tenant string) (rules.RuleSet, error) {
	set, _, err := s.Get(ctx, tenant)
	return set, err
}

// Get returns a tenant's rules and their revision, which is zero if none were saved. If
// the row cannot be read, the revision comes with the error, so that Save can mend it.
func (s *RuleStore) Get(ctx context.Context, tenant string) (set rules.RuleSet, revision int64, err error) {
	var data []byte
	found := false
	err = s.retryBriefly(ctx, func() error {
		const query = "SELECT revision, rules FROM belay_rules WHERE tenant = ?"
		return s.db.Pool.Query(ctx, func(r driver.Row) error {
			found = true
			return r.Scan(&revision, &data)
		}, s.db.Bind(query), s.db.Dialect.NameValue(tenant))
	})
	switch {
	case err == nil && !found:
		return set, 0, nil
	case err == nil:
		set, err = rules.Unmarshal(data)
	}
	if err != nil {
		return set, revision, fmt.Errorf("sqlstore: loading rules: %w", err)
	}
	return set, revision, nil
}

// Tenants returns, in order, the tenants whose rules have been saved.
func (s *RuleStore) Tenants(ctx context.Context) ([]string, error) {
	var tenants []string
	err := s.retryBriefly(ctx, func() error {
		tenants = nil
		return s.db.Pool.Query(ctx, func(r driver.Row) error {
			var tenant []byte
			err := r.Scan(&tenant)
			tenants = append(tenants, string(tenant))
			return err
		}, s.db.Bind("SELECT tenant FROM belay_rules"))
	})
	if err != nil {
		return nil, fmt.Errorf("sqlstore: listing the tenants that have rules: %w", err)
	}
	slices.Sort(tenants)
	return tenants, nil
}

// Save replaces a tenant's rules if they are still at the revision that Get returned,
// and returns the new one. It refuses a set that does not compile, with the error of
// [rules.Compile]. To remove a tenant's rules, save the zero RuleSet.
//
// Engines see the change when their TTL ends, or on [rules.Engine.Invalidate].
func (s *RuleStore) Save(ctx context.Context, tenant string, set rules.RuleSet, revision int64) (int64, error) {
	if len(tenant) > rules.MaxTenantLen {
		return 0, fmt.Errorf("sqlstore: the tenant's name has %d bytes, and the limit is %d", len(tenant), rules.MaxTenantLen)
	}
	if _, err := rules.Compile(set); err != nil {
		return 0, err
	}
	query := "UPDATE belay_rules SET rules = ?, updated_at = {now}, revision = revision + 1 WHERE tenant = ? AND revision = ?"
	if revision == 0 {
		query = "INSERT INTO belay_rules (rules, updated_at, tenant, revision) VALUES (?, {now}, ?, ? + 1)"
	}
	data := string(rules.Marshal(set))
	var changed int64
	err := s.retryBriefly(ctx, func() (err error) {
		changed, err = s.db.Pool.Exec(ctx, s.db.Bind(query), data, s.db.Dialect.NameValue(tenant), revision)
		return err
	})
	switch {
	case IsUniqueViolation(err), err == nil && changed == 0:
		return 0, ErrConflict
	case err != nil:
		return 0, fmt.Errorf("sqlstore: saving rules: %w", err)
	}
	return revision + 1, nil
}

// retryBriefly waits out a lock or a deadlock, even if ctx has no deadline.
func (s *RuleStore) retryBriefly(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, s.db.Timeout)
	defer cancel()
	return sqldb.RetryConflicts(ctx, try)
}
