package ormtests

import (
	"context"
	"database/sql"
	"errors"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jmoiron/sqlx"
	"github.com/uptrace/bun"
	"gorm.io/gorm"
)

// repository is what a service's data layer does. No implementation here knows of Belay: each is
// written as it would be for a plain pool.
type repository interface {
	add(ctx context.Context, label string) error
	// each calls do for the lines with that label, while their rows are open.
	each(ctx context.Context, label string, do func() error) error
	// transact calls do with a repository in a transaction, which is nested if this one is in one.
	transact(ctx context.Context, do func(repository) error) error
}

type line struct {
	bun.BaseModel `bun:"table:order_lines" gorm:"-"`
	Label         string `db:"label"`
}

func (line) TableName() string { return "order_lines" }

type rowSource interface {
	Next() bool
	Err() error
}

func forEach(rows rowSource, do func() error) error {
	for rows.Next() {
		if err := do(); err != nil {
			return err
		}
	}
	return rows.Err()
}

type transaction interface {
	Commit() error
	Rollback() error
}

func finish(tx transaction, err error) error {
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// withSavepoint nests a transaction for a library that cannot.
func withSavepoint(exec func(string) error, do func() error) error {
	if err := exec("SAVEPOINT nested"); err != nil {
		return err
	}
	if err := do(); err != nil {
		return errors.Join(err, exec("ROLLBACK TO SAVEPOINT nested"))
	}
	return exec("RELEASE SAVEPOINT nested")
}

type gormRepository struct{ db *gorm.DB }

func (r gormRepository) add(ctx context.Context, label string) error {
	return r.db.WithContext(ctx).Create(&line{Label: label}).Error
}

func (r gormRepository) each(ctx context.Context, label string, do func() error) error {
	rows, err := r.db.WithContext(ctx).Model(&line{}).Where("label = ?", label).Rows() //nolint:rowserrcheck // forEach does.
	if err != nil {
		return err
	}
	defer rows.Close()
	return forEach(rows, do)
}

func (r gormRepository) transact(ctx context.Context, do func(repository) error) error {
	return r.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error { return do(gormRepository{tx}) })
}

type sqlxRepository struct{ on sqlx.ExtContext }

func (r sqlxRepository) add(ctx context.Context, label string) error {
	_, err := sqlx.NamedExecContext(ctx, r.on, "INSERT INTO order_lines (label) VALUES (:label)", line{Label: label})
	return err
}

func (r sqlxRepository) each(ctx context.Context, label string, do func() error) error {
	rows, err := r.on.QueryxContext(ctx, "SELECT label FROM order_lines WHERE label = $1", label)
	if err != nil {
		return err
	}
	defer rows.Close()
	return forEach(rows, func() error { return errors.Join(rows.StructScan(new(line)), do()) })
}

func (r sqlxRepository) transact(ctx context.Context, do func(repository) error) error {
	db, ok := r.on.(*sqlx.DB)
	if !ok {
		exec := func(query string) error {
			_, err := r.on.ExecContext(ctx, query)
			return err
		}
		return withSavepoint(exec, func() error { return do(r) })
	}
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	return finish(tx, do(sqlxRepository{tx}))
}

type bunRepository struct{ db bun.IDB }

func (r bunRepository) add(ctx context.Context, label string) error {
	_, err := r.db.NewInsert().Model(&line{Label: label}).Exec(ctx)
	return err
}

func (r bunRepository) each(ctx context.Context, label string, do func() error) error {
	rows, err := r.db.NewSelect().Model((*line)(nil)).Where("label = ?", label).Rows(ctx) //nolint:rowserrcheck // forEach does.
	if err != nil {
		return err
	}
	defer rows.Close()
	return forEach(rows, do)
}

func (r bunRepository) transact(ctx context.Context, do func(repository) error) error {
	return r.db.RunInTx(ctx, nil, func(_ context.Context, tx bun.Tx) error { return do(bunRepository{tx}) })
}

// entRepository calls ent's driver and builders, as the code that ent generates does.
type entRepository struct{ on dialect.ExecQuerier }

func (r entRepository) add(ctx context.Context, label string) error {
	query, args := entsql.Dialect(dialect.Postgres).Insert("order_lines").Columns("label").Values(label).Query()
	return r.on.Exec(ctx, query, args, nil)
}

func (r entRepository) each(ctx context.Context, label string, do func() error) error {
	query, args := entsql.Dialect(dialect.Postgres).Select("label").From(entsql.Table("order_lines")).Where(entsql.EQ("label", label)).Query()
	var rows entsql.Rows
	if err := r.on.Query(ctx, query, args, &rows); err != nil {
		return err
	}
	defer rows.Close()
	return forEach(rows, do)
}

func (r entRepository) transact(ctx context.Context, do func(repository) error) error {
	driver, ok := r.on.(*entsql.Driver)
	if !ok {
		exec := func(query string) error { return r.on.Exec(ctx, query, []any{}, nil) }
		return withSavepoint(exec, func() error { return do(r) })
	}
	tx, err := driver.Tx(ctx)
	if err != nil {
		return err
	}
	return finish(tx, do(entRepository{tx}))
}

const (
	addLine   = "-- name: AddLine :exec\nINSERT INTO order_lines (label) VALUES ($1)"
	listLines = "-- name: ListLines :many\nSELECT label FROM order_lines WHERE label = $1"
)

// sqlcRepository has the shape of what sqlc generates for database/sql, with prepared queries.
type sqlcRepository struct {
	db            *sql.DB
	tx            *sql.Tx
	insert, query *sql.Stmt
}

func (r sqlcRepository) stmt(ctx context.Context, stmt *sql.Stmt) *sql.Stmt {
	if r.tx != nil {
		return r.tx.StmtContext(ctx, stmt)
	}
	return stmt
}

func (r sqlcRepository) add(ctx context.Context, label string) error {
	_, err := r.stmt(ctx, r.insert).ExecContext(ctx, label)
	return err
}

func (r sqlcRepository) each(ctx context.Context, label string, do func() error) error {
	rows, err := r.stmt(ctx, r.query).QueryContext(ctx, label) //nolint:rowserrcheck // forEach does.
	if err != nil {
		return err
	}
	defer rows.Close()
	return forEach(rows, do)
}

func (r sqlcRepository) transact(ctx context.Context, do func(repository) error) (err error) {
	if r.tx != nil {
		exec := func(query string) error {
			_, err := r.tx.ExecContext(ctx, query)
			return err
		}
		return withSavepoint(exec, func() error { return do(r) })
	}
	r.tx, err = r.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	return finish(r.tx, do(r))
}

// pgxRepository has the shape of what sqlc generates for pgx.
type pgxRepository struct {
	db interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
		Begin(context.Context) (pgx.Tx, error)
	}
}

func (r pgxRepository) add(ctx context.Context, label string) error {
	_, err := r.db.Exec(ctx, addLine, label)
	return err
}

func (r pgxRepository) each(ctx context.Context, label string, do func() error) error {
	rows, err := r.db.Query(ctx, listLines, label)
	if err != nil {
		return err
	}
	defer rows.Close()
	return forEach(rows, func() error { return errors.Join(rows.Scan(new(string)), do()) })
}

func (r pgxRepository) transact(ctx context.Context, do func(repository) error) error {
	return pgx.BeginFunc(ctx, r.db, func(tx pgx.Tx) error { return do(pgxRepository{tx}) })
}
