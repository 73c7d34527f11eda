package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/sqlstore"
)

func rulesGetCommand(db *keysDatabase) *cobra.Command {
	return &cobra.Command{
		Use:   "get tenant",
		Short: "Print a tenant's rules from the database, as a rule file",
		Long: `Prints a tenant's rules as a JSON rule file, and their revision on standard error. The
revision is 0 if the tenant has none. Give it to "belay rules put" with the edited file.

The output has any card numbers that the rules hold in clear.`,
		Example: "  belay rules get acme > acme.json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return db.use(func(store *sqlstore.Store) error {
				set, revision, err := store.Rules().Get(cmd.Context(), args[0])
				if err != nil && revision > 0 {
					return fmt.Errorf("revision %d: %w", revision, err)
				}
				if err != nil {
					return err
				}
				var file bytes.Buffer
				if err := json.Indent(&file, rules.Marshal(set), "", "  "); err != nil {
					return err
				}
				if _, err := fmt.Fprintln(cmd.OutOrStdout(), &file); err != nil {
					return err
				}
				_, err = fmt.Fprintln(cmd.ErrOrStderr(), "revision", revision)
				return err
			})
		},
	}
}

// rulesPut is one run of the command.
type rulesPut struct {
	db       *keysDatabase
	cache    redisServer
	revision int64
}

func rulesPutCommand(db *keysDatabase) *cobra.Command {
	put := rulesPut{db: db}
	cmd := &cobra.Command{
		Use:   "put tenant file --revision n",
		Short: "Replace a tenant's rules in the database with those of a rule file",
		Long: `Saves the rules that the file gives the tenant, including those for every tenant. It
saves nothing, and ends with status 1, if someone has changed the tenant's rules since
"belay rules get" printed the revision.

Services see the change when their TTL ends. If they share a cache in Redis, name it with
--redis, and they see the change at once.`,
		Example: "  belay rules put acme acme.json --revision 3",
		Args:    cobra.ExactArgs(2),
		RunE:    func(cmd *cobra.Command, args []string) error { return put.run(cmd, args[0], args[1]) },
	}
	cmd.Flags().Int64Var(&put.revision, "revision", 0, `the revision that "belay rules get" printed, or 0 for a new tenant`)
	put.cache.addFlags(cmd)
	return cmd
}

func (p *rulesPut) run(cmd *cobra.Command, tenant, path string) error {
	if !cmd.Flags().Changed("revision") || p.revision < 0 {
		return errors.New(`give --revision: the one that "belay rules get" printed, or 0 for a new tenant`)
	}
	if path == "" {
		return errors.New("the rule file's name is empty")
	}
	var set rules.RuleSet
	err := useRules(cmd.Context(), nil, path, func(file ruleSource) (err error) {
		// With a misspelt name, the tenant would lose its own rules.
		if len(file.tenants) > 0 && !slices.Contains(file.tenants, tenant) {
			return fmt.Errorf("the file has tenants, such as %q, but not %q", file.tenants[0], tenant)
		}
		set, err = file.Load(cmd.Context(), tenant)
		return err
	})
	if err != nil {
		return err
	}
	err = p.db.use(func(store *sqlstore.Store) error {
		saved, err := store.Rules().Save(cmd.Context(), tenant, set, p.revision)
		if errors.Is(err, sqlstore.ErrConflict) {
			cmd.PrintErrf("nothing was saved: the rules of %q are not at revision %d; get them again, and repeat the change\n", tenant, p.revision)
			return errFound
		}
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "saved as revision", saved)
		return err
	})
	if err != nil || p.cache.address() == "" {
		return err
	}
	err = p.cache.use(func(client redis.UniversalClient, prefix redisstore.Option) error {
		return redisstore.NewRuleCache(client, prefix).Invalidate(cmd.Context(), tenant)
	})
	if err != nil {
		return fmt.Errorf("the rules were saved, but services keep the old ones until their TTL ends: %w", err)
	}
	return nil
}
