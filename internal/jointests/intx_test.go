package jointests

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// enqueued returns how many messages do adds to the outbox.
func (f *fixture) enqueued(do func(enqueue func(context.Context) error)) int64 {
	f.Helper()
	outbox := sqlstore.NewOutbox(f.store)
	before, err := outbox.Backlog(f.Context())
	f.must(err)
	do(func(ctx context.Context) error { return outbox.Enqueue(ctx, idempotent.Message{Topic: "t"}) })
	after, err := outbox.Backlog(f.Context())
	f.must(err)
	return after.Messages - before.Messages
}

func TestInTx(t *testing.T) {
	t.Parallel()
	runCases(t, map[string]func(*fixture){
		"it commits or rolls back, with the outbox": func(f *fixture) {
			n := f.enqueued(func(enqueue func(context.Context) error) {
				for name, outcome := range map[string]error{"kept": nil, "undone": errLater} {
					f.wantError(f.store.InTx(f.Context(), func(ctx context.Context) error {
						tx, err := sqlstore.Tx(ctx)
						f.must(err)
						return errors.Join(add(ctx, f.db, name), add(ctx, tx, name+"2"), enqueue(ctx), outcome)
					}), outcome)
				}
			})
			f.wantItems("kept kept2")
			if n != 1 {
				f.Errorf("%d messages were enqueued", n)
			}
		},

		"a panic rolls it back": func(f *fixture) {
			defer func() {
				if recover() == nil {
					f.Error("the panic was swallowed")
				}
				f.wantItems("")
				f.must(f.store.InTx(f.Context(), func(ctx context.Context) error { return add(ctx, f.db, "a") }))
			}()
			_ = f.store.InTx(f.Context(), func(ctx context.Context) error { panic(add(ctx, f.db, "a")) })
		},

		"inside an effect it is a savepoint": func(f *fixture) {
			for _, outcome := range []error{errLater, nil} {
				f.wantItems("")
				f.wantError(f.do(func(ctx context.Context) error {
					f.wantError(f.store.InTx(ctx, func(ctx context.Context) error {
						tx, err := sqlstore.Tx(ctx)
						f.must(err)
						return errors.Join(add(ctx, tx, "undone"), elsewhere(func() error { return add(ctx, f.db, "undone2") }), errLater)
					}), errLater)
					return errors.Join(f.store.InTx(ctx, func(ctx context.Context) error { return add(ctx, f.db, "a") }), outcome)
				}), outcome)
			}
			f.wantItems("a")
		},

		"a message belongs to the transaction of its goroutine": func(f *fixture) {
			n := f.enqueued(func(enqueue func(context.Context) error) {
				f.must(f.do(func(ctx context.Context) error {
					tx := f.begin(ctx)
					return errors.Join(enqueue(ctx), sqlstore.NewOutbox(f.store).EnqueueTx(ctx, tx, idempotent.Message{Topic: "t"}), tx.Rollback(), enqueue(ctx))
				}))
				f.wantError(f.do(func(ctx context.Context) error {
					tx := f.begin(ctx)
					f.must(errors.Join(add(ctx, tx, "a"), elsewhere(func() error { return enqueue(ctx) })))
					_ = tx.Rollback()
					return nil
				}), sqlstore.ErrJoin)
			})
			if n != 1 {
				f.Errorf("%d messages were enqueued", n)
			}
		},
	})
}

func TestAfterCommit(t *testing.T) {
	t.Parallel()
	runCases(t, map[string]func(*fixture){
		"it runs in order, once the writes can be seen": func(f *fixture) {
			var calls []string
			note := func(ctx context.Context, name string) error {
				return sqlstore.AfterCommit(ctx, func(ctx context.Context) {
					calls = append(calls, name)
					if !slices.Contains(f.items(f.Context(), f.pool), "a") {
						f.Error("it ran before the commit")
					}
					f.must(add(ctx, f.db, name))
				})
			}
			f.wantError(f.do(func(ctx context.Context) error { return errors.Join(note(ctx, "failed"), errLater) }), errLater)
			f.must(f.do(func(ctx context.Context) error {
				f.must(errors.Join(note(ctx, "first"), add(ctx, f.db, "a")))
				tx := f.begin(ctx)
				f.must(errors.Join(note(ctx, "rolled back"), elsewhere(func() error { return note(ctx, "second") }), tx.Rollback()))
				return sqlstore.AfterCommit(ctx, func(context.Context) { panic("a bug in the callback") })
			}))
			f.must(f.store.InTx(f.Context(), func(ctx context.Context) error { return note(ctx, "third") }))
			if !slices.Equal(calls, []string{"first", "second", "third"}) {
				f.Errorf("it ran %q", calls)
			}
			f.wantItems("a first second third")
		},

		"it is refused with no transaction to wait for": func(f *fixture) {
			never := func(context.Context) { f.Error("it ran") }
			f.wantError(sqlstore.AfterCommit(f.Context(), never), sqlstore.ErrNoTx)
			var leaked context.Context
			f.must(f.do(func(ctx context.Context) error {
				leaked = ctx
				return nil
			}))
			f.wantError(sqlstore.AfterCommit(leaked, never), sqlstore.ErrNoTx)
		},
	})
}
