package storetests

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/idempotent/storetest"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func sqlContract(opts ...sqlstore.Option) func(*testing.T, *fixture) {
	return func(t *testing.T, f *fixture) {
		storetest.Run(t, func(t *testing.T, lease time.Duration) idempotent.Store {
			return f.store(t, append([]sqlstore.Option{sqlstore.WithLease(lease)}, opts...)...)
		})
	}
}

func TestSQLContract(t *testing.T) { each(t, allBackends, sqlContract()) }

func TestSingleTxContract(t *testing.T) { each(t, dialects, sqlContract(sqlstore.WithSingleTx())) }

// inTransaction makes every effect take a snapshot first.
type inTransaction struct {
	idempotent.Store
	f *fixture
}

func (s inTransaction) Do(ctx context.Context, op idempotent.Op, e effect) (idempotent.Result, error) {
	return s.Store.Do(ctx, op, func(ctx context.Context) ([]byte, error) {
		// Some of the contract's leases are too short to last on a busy machine. Their effects must still run.
		err := s.f.inTx(ctx, "SELECT COUNT(*) FROM ledger")
		if err != nil && !errors.Is(context.Cause(ctx), idempotent.ErrLeaseLost) {
			return nil, err
		}
		return e(ctx)
	})
}

// At this level, a renewal that touched the key's row would abort the transaction.
func TestContractWithOpenTransactions(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		storetest.Run(t, func(t *testing.T, lease time.Duration) idempotent.Store {
			return inTransaction{f.store(t, sqlstore.WithLease(lease), sqlstore.WithIsolation(sql.LevelRepeatableRead)), f}
		})
	})
}

func TestRedisContract(t *testing.T) {
	t.Parallel()
	contract := func(t *testing.T, client redis.UniversalClient, opts ...redisstore.Option) {
		storetest.Run(t, func(_ *testing.T, lease time.Duration) idempotent.Store {
			return redisstore.New(client, append(opts, redisstore.WithLease(lease))...)
		})
	}
	g := together{t: t}
	defer g.wg.Wait()
	g.run("node", func(t *testing.T) {
		client, prefix := testenv.Redis(t)
		contract(t, client, redisstore.WithPrefix(prefix))
	})
	g.run("cluster", func(t *testing.T) { contract(t, testenv.StartRedisCluster(t).Client(t)) })
	g.run("sentinel", func(t *testing.T) { contract(t, testenv.StartRedisSentinel(t).Client(t)) })
}

// decorated is a store as telemetry wraps it: it has only Do, and derives both contexts.
type decorated struct{ next idempotent.Store }

func (d decorated) Do(ctx context.Context, op idempotent.Op, e effect) (idempotent.Result, error) {
	type span struct{}
	return d.next.Do(context.WithValue(ctx, span{}, "outer"), op, func(ctx context.Context) ([]byte, error) {
		ctx, end := context.WithCancel(context.WithValue(ctx, span{}, "inner"))
		defer end()
		return e(ctx)
	})
}

func TestTieredContract(t *testing.T) {
	each(t, []backend{pgxStdlib, mariaDB, modernc}, func(t *testing.T, f *fixture) {
		client, prefix := testenv.Redis(t)
		storetest.Run(t, func(t *testing.T, lease time.Duration) idempotent.Store {
			front := redisstore.New(client, redisstore.WithPrefix(prefix), redisstore.WithLease(lease))
			authority := decorated{f.store(t, sqlstore.WithLease(lease))}
			return decorated{idempotent.NewTiered(authority, idempotent.WithFront(decorated{front}), idempotent.WithLocalCache(1<<20))}
		})
	})
}

func TestFrontThatAReplayFillsKeepsTheFirstTraceID(t *testing.T) {
	each(t, []backend{pgxStdlib}, func(t *testing.T, f *fixture) {
		client, prefix := testenv.Redis(t)
		_, err := decorated{f.store(t)}.Do(t.Context(), idempotent.Op{Key: "k", TraceID: "first"}, f.post("k", nil))
		must(t, err)
		sqlite := testenv.SQLite(t)
		for _, front := range []idempotent.Store{redisstore.New(client, redisstore.WithPrefix(prefix)), sqlstore.New(sqlite.Migrated(t), sqlite.Dialect)} {
			s := idempotent.NewTiered(f.store(t), idempotent.WithFront(decorated{front}), idempotent.WithFrontTimeout(time.Minute))
			for _, s := range []idempotent.Store{s, front} {
				if res, err := s.Do(t.Context(), idempotent.Op{Key: "k", TraceID: "replay"}, returning("again")); res.TraceID != "first" {
					t.Errorf("%T: the trace ID is %q, with error %v", s, res.TraceID, err)
				}
			}
		}
		f.wantRows(t, "ledger", 1)
	})
}
