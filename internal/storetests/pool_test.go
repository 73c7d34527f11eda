package storetests

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestMoreRequestsThanConnections(t *testing.T) {
	each(t, allBackends, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			const keys, copies = 8, 3
			for _, f.conns = range []int{1, 3} {
				s := f.store(t, append(mode, sqlstore.WithTimeout(time.Minute))...)
				var wg sync.WaitGroup
				for i := range keys * copies {
					key := fmt.Sprint(f.conns, "-", i%keys)
					wg.Go(func() {
						_, err := s.Do(t.Context(), op(key), func(ctx context.Context) ([]byte, error) {
							// To read and then write is what makes SQLite busy.
							if err := f.inTx(ctx, "SELECT COUNT(*) FROM ledger"); err != nil {
								return nil, err
							}
							return f.post(key, nil)(ctx)
						})
						if err != nil {
							wantError(t, err, idempotent.ErrInFlight)
						}
					})
				}
				wg.Wait()
			}
			f.wantRows(t, "ledger", 2*keys)
		})
	})
}

// Each effect wants a transaction for longer than its lease. On SQLite, the first has
// the write lock all that time.
func TestOpenTransactionsDoNotStarveRenewals(t *testing.T) {
	eachAlone(t, dialects, func(t *testing.T, f *fixture) {
		const lease = 2 * time.Second
		f.conns = 2
		s, other := f.store(t, sqlstore.WithLease(lease)), f.store(t)
		noTx := hold(t, s, op("none"), returning("v"))
		claimed, begin, checked, waited := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})
		go func() {
			defer close(waited)
			wantResult(t, s, op("second"), func(ctx context.Context) ([]byte, error) {
				close(claimed)
				<-begin
				defer func() { <-checked }()
				return f.post("second", nil)(ctx)
			}, "second", false)
		}()
		<-claimed
		first := hold(t, s, op("first"), f.post("first", nil))
		close(begin)
		time.Sleep(lease + lease/10)

		for _, key := range []string{"none", "first", "second"} {
			_, err := s.Do(t.Context(), op(key), f.post("duplicate", nil))
			wantError(t, err, idempotent.ErrInFlight)
		}
		close(checked)
		must(t, first())
		<-waited
		_, err := other.Do(t.Context(), op("none"), f.post("duplicate", nil))
		wantError(t, err, idempotent.ErrInFlight)
		must(t, noTx())
		f.wantRows(t, "ledger", 2)
	})
}

func TestEffectCanQueryAPoolOfOneConnection(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		f.conns = 1
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.instance(t, append(mode, sqlstore.WithTimeout(time.Minute))...)
			var effects sync.WaitGroup
			for _, key := range []string{"a", "b", "c"} {
				effects.Go(func() {
					wantResult(t, s, op(key), func(ctx context.Context) ([]byte, error) {
						ctx, cancel := context.WithTimeout(ctx, time.Minute)
						defer cancel()
						return nil, errors.Join(f.inTx(ctx, entry(key)), s.onPool(ctx, "SELECT 1"))
					}, "", false)
				})
			}
			effects.Wait()
			f.wantRows(t, "ledger", 3)
			eventually(t, func() error {
				return errors.Join(wantCount("connections allowed", s.limit(), 1), wantCount("connections in use", s.inUse(), 0))
			})
		})
	})
}

// It is not parallel, because it replaces the default logger.
func TestWaitForSQLitesOnlyConnectionIsLogged(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	reader, writer := io.Pipe()
	defer reader.Close()
	slog.SetDefault(slog.New(slog.NewTextHandler(writer, nil)))
	db := testenv.SQLite(t).Migrated(t)
	db.SetMaxOpenConns(1)
	s := sqlstore.New(db, sqlstore.SQLite, sqlstore.WithTimeout(300*time.Millisecond))
	eventually(t, func() error { // On a busy machine, the time can run out before the transaction begins.
		return s.InTx(t.Context(), func(ctx context.Context) error {
			if _, err := sqlstore.Tx(ctx); err != nil {
				return err
			}
			defer time.AfterFunc(time.Minute, func() { writer.Close() }).Stop()
			line, _ := bufio.NewReader(reader).ReadString('\n')
			if !strings.Contains(line, "only connection") {
				t.Errorf("the log has %q", line)
			}
			return nil
		})
	})
}
