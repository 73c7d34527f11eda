// Package jointests holds sqlstore.Join, pgxstore.Join, steps, the runner and oncetest to their
// promises, on real databases.
package jointests
