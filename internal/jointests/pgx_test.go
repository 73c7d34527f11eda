package jointests

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func newPgxFixture(t *testing.T) (*fixture, *pgxstore.DB) {
	f := newFixture(t, testenv.Postgres(t))
	pool, err := pgxpool.New(t.Context(), f.database.DSN)
	f.must(err)
	t.Cleanup(pool.Close)
	f.store = pgxstore.New(pool)
	return f, pgxstore.Join(f.store)
}

func TestPgxJoinReadsWhatThePoolReads(t *testing.T) {
	t.Parallel()
	f, db := newPgxFixture(t)
	type row struct {
		N     int
		Empty string
		Null  *string
		List  []int32
		Bytes []byte
	}
	const query = `SELECT n, '' AS empty, NULL::text AS null, ARRAY[n, 2] AS list, ''::bytea AS bytes FROM generate_series(1, 3) n`
	read := func(ctx context.Context) []any {
		rows, _ := db.Query(ctx, query)
		typed, typedErr := pgx.CollectRows(rows, pgx.RowToStructByName[row])
		tag := rows.CommandTag().String()
		rows, _ = db.Query(ctx, query)
		untyped, untypedErr := pgx.CollectRows(rows, pgx.RowToMap)
		noRows := errors.Is(db.QueryRow(ctx, "SELECT 1 WHERE false").Scan(new(int)), pgx.ErrNoRows)

		var batch pgx.Batch
		var first, second int
		batch.Queue("SELECT 1")
		batch.Queue("SELECT $1::int", 2).QueryRow(func(r pgx.Row) error { return r.Scan(&second) })
		results := db.SendBatch(ctx, &batch)
		if err := errors.Join(typedErr, untypedErr, results.QueryRow().Scan(&first), results.Close()); err != nil {
			t.Error(err)
		}
		return []any{typed, tag, untyped, noRows, first, second}
	}
	want := read(t.Context())
	f.must(f.do(func(ctx context.Context) error {
		var group errgroup.Group
		for range 4 {
			group.Go(func() error {
				if got := read(ctx); !reflect.DeepEqual(got, want) {
					return fmt.Errorf("got %v, want %v", got, want)
				}
				return nil
			})
		}
		return group.Wait()
	}))
}

func TestPgxJoinWritesCommitOrRollBackWithTheEffect(t *testing.T) {
	t.Parallel()
	f, db := newPgxFixture(t)
	for _, outcome := range []error{errLater, nil} {
		f.wantItems("")
		f.wantError(f.do(func(ctx context.Context) error {
			var batch pgx.Batch
			batch.Queue(insert("batch"))
			_, copyErr := db.CopyFrom(ctx, pgx.Identifier{"items"}, []string{"name"}, pgx.CopyFromRows([][]any{{"copy"}}))
			f.must(errors.Join(copyErr, db.SendBatch(ctx, &batch).Close()))

			err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
				var batch pgx.Batch
				batch.Queue(insert("undone"))
				batch.Queue(insert("copy"))
				batch.Queue(insert("never"))
				return tx.SendBatch(ctx, &batch).Close()
			})
			if !sqlstore.IsUniqueViolation(err) {
				t.Errorf("the batch returned %v", err)
			}
			return outcome
		}), outcome)
	}
	f.wantItems("batch copy")
}

func TestPgxJoinRefusesWhatWouldEscape(t *testing.T) {
	t.Parallel()
	f, db := newPgxFixture(t)
	f.wantError(f.do(func(ctx context.Context) error {
		_ = pgx.BeginFunc(context.Background(), db, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insert("a"))
			return err
		})
		return nil
	}), sqlstore.ErrJoin)
	f.wantError(f.do(func(ctx context.Context) error {
		_, _ = db.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
		return nil
	}), sqlstore.ErrJoin)
	f.wantItems("")

	var rows pgx.Rows
	f.must(f.do(func(ctx context.Context) (err error) {
		rows, err = db.Query(ctx, "SELECT 1")
		return err
	}))
	rows.Next()
	f.wantError(rows.Scan(new(int)), sqlstore.ErrNoTx)
}
