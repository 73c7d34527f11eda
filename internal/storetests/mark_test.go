package storetests

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

const (
	debit   = "UPDATE accounts SET balance = balance - 25 WHERE id = 1"
	credit  = "UPDATE accounts SET balance = balance + 25 WHERE id = 2"
	counter = "UPDATE accounts SET balance = balance + 1 WHERE id = 3"
)

// doAfterDeadlock runs an effect that debits an account, loses a deadlock on a counter, ignores
// that, and goes on as rest does. It returns the error of Do.
func (f *fixture) doAfterDeadlock(t *testing.T, s idempotent.Store, o idempotent.Op, rest effect) error {
	f.exec(t, "CREATE TABLE IF NOT EXISTS accounts (id INTEGER PRIMARY KEY, balance INTEGER NOT NULL)")
	f.exec(t, "DELETE FROM accounts")
	f.exec(t, "INSERT INTO accounts VALUES (1, 100), (2, 0), (3, 0)")
	rival, err := f.db.BeginTx(t.Context(), nil)
	must(t, err)
	// InnoDB rolls back the smaller transaction, and PostgreSQL the one that looks first.
	setUp := []string{counter, "INSERT INTO ledger (op) VALUES ('rival')" + strings.Repeat(", ('rival')", 50)}
	if f.Dialect == sqlstore.Postgres {
		setUp = append(setUp, "SET LOCAL deadlock_timeout = '1min'")
	}
	for _, query := range setUp {
		_, err = rival.ExecContext(t.Context(), query)
		must(t, err)
	}

	rivalDone := make(chan error)
	_, err = s.Do(t.Context(), o, func(ctx context.Context) ([]byte, error) {
		must(t, f.inTx(ctx, debit))
		go func() {
			_, err := rival.ExecContext(t.Context(), debit)
			rivalDone <- errors.Join(err, rival.Rollback())
		}()
		if err := f.inTx(ctx, counter); !sqlstore.IsRetryable(err) {
			t.Errorf("the counter's error is %v, and not a deadlock", err)
		}
		return rest(ctx)
	})
	must(t, <-rivalDone)
	return err
}

func TestIgnoredDeadlockCommitsNoHalfTransfer(t *testing.T) {
	each(t, []backend{mariaDB, mariaDBTuned, pgxStdlib, pgxNative}, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			wantError(t, f.doAfterDeadlock(t, s, op("transfer"), f.statements(nil, credit)))
			f.wantRows(t, "accounts WHERE id = 1 AND balance = 100 OR id = 2 AND balance = 0", 2)

			wantResult(t, s, op("transfer"), f.statements(nil, debit, counter, credit), "done", false)
			f.wantRows(t, "accounts WHERE id = 1 AND balance = 75 OR id = 2 AND balance = 25", 2)
		})
	})
}

func TestCommitAfterAnIgnoredDeadlockHoldsTheKey(t *testing.T) {
	each(t, []backend{mariaDB}, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			for _, outcome := range []error{nil, errDeclined} {
				o := op(fmt.Sprint(outcome))
				err := f.doAfterDeadlock(t, s, o, f.statements(outcome, credit, "CREATE TABLE IF NOT EXISTS ledger (n INTEGER)"))
				wantError(t, err, sqlstore.ErrTxEnded, idempotent.ErrOutcomeUnknown)
				_, err = s.Do(t.Context(), o, f.post("again", nil))
				wantError(t, err, idempotent.ErrOutcomeUnknown)
			}
		})
	})
}

func TestSQLiteRollbackBehindTheEffectCommitsNothing(t *testing.T) {
	each(t, []backend{modernc, moderncBare, mattn}, func(t *testing.T, f *fixture) {
		const endless = "INSERT INTO ledger (op) WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT 'optional' FROM n WHERE i < 0"
		causes := map[string]func(context.Context) error{
			"deadline": func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
				defer cancel()
				return f.inTx(ctx, endless)
			},
			"conflict clause": func(ctx context.Context) error { return f.inTx(ctx, "INSERT OR ROLLBACK INTO ledger VALUES (NULL, 1)") },
		}
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			for name, cause := range causes {
				_, err := s.Do(t.Context(), op(name), func(ctx context.Context) ([]byte, error) {
					must(t, f.inTx(ctx, entry(name)))
					if cause(ctx) == nil {
						t.Errorf("%s: the optional write succeeded", name)
					}
					return f.statements(nil, entry(name))(ctx)
				})
				wantError(t, err)
				f.wantRows(t, "ledger WHERE op = '"+name+"'", 0)
				wantResult(t, s, op(name), f.post(name, nil), name, false)
			}
		})
	})
}

func TestCommitBySQLTextHoldsTheKey(t *testing.T) {
	each(t, allBackends, func(t *testing.T, f *fixture) {
		endings := [][]string{{"COMMIT"}, {"COMMIT", "BEGIN"}, {"COMMIT", "BEGIN", "SELECT no_such_column"}, {"COMMIT", "ROLLBACK"}}
		switch f.Dialect {
		case sqlstore.MySQL:
			endings = append(endings, []string{"CREATE TABLE IF NOT EXISTS audit (n INTEGER)"}, []string{"BEGIN"}, []string{"COMMIT AND CHAIN"})
		case sqlstore.Postgres: // There the statements after a rollback commit by themselves.
			endings = append(endings, []string{"COMMIT AND CHAIN"}, []string{"COMMIT AND CHAIN", "SELECT no_such_column"},
				[]string{"ROLLBACK"}, []string{"ROLLBACK", "BEGIN"})
		}
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.instance(t, mode...)
			for _, ending := range endings {
				for _, outcome := range []error{nil, errDeclined} {
					o := op(fmt.Sprint(ending, outcome))
					_, err := s.Do(t.Context(), o, f.statements(outcome, append([]string{entry("first")}, ending...)...))
					if !errors.Is(err, sqlstore.ErrTxEnded) || !errors.Is(err, idempotent.ErrOutcomeUnknown) {
						t.Errorf("%s: got %v, want ErrTxEnded", o.Key, err)
					}
					_, err = s.Do(t.Context(), o, f.post("again", nil))
					wantError(t, err, idempotent.ErrOutcomeUnknown)
				}
			}
			f.wantRows(t, "ledger WHERE op = 'again'", 0)

			// No connection of the pool is left read-only, or with a trace of the mark.
			for i := range 2 * f.conns {
				must(t, s.onPool(t.Context(), entry("pool")))
				_, err := s.Do(t.Context(), op(fmt.Sprint(i)), f.statements(errDeclined, "SELECT no_such_column"))
				wantError(t, err, errDeclined)
				wantResult(t, s, op(fmt.Sprint(i)), f.post("next", nil), "next", false)
			}
		})
	})
}

func TestSecondFaultDoesNotHideACommit(t *testing.T) {
	const kill = "SELECT pg_terminate_backend(pg_backend_pid())"
	each(t, []backend{pgxStdlib, pgxNative, libPQ}, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			var faults [][]string
			isPgx := f.Driver == "pgx"
			if isPgx || len(mode) > 0 {
				faults = append(faults, []string{entry("k"), "COMMIT", kill}, []string{entry("k"), "COMMIT", "BEGIN", kill})
			}
			if isPgx {
				faults = append(faults, []string{"ROLLBACK", entry("k"), kill})
			}
			if f.native || len(mode) == 0 {
				faults = append(faults, []string{"ROLLBACK", entry("k"), "BEGIN", "SELECT no_such_column"})
			}
			s := f.store(t, mode...)
			for i, queries := range faults {
				for _, outcome := range []error{nil, errDeclined} {
					o := op(fmt.Sprint(i, outcome))
					_, err := s.Do(t.Context(), o, f.statements(outcome, queries...))
					if !errors.Is(err, sqlstore.ErrTxEnded) {
						t.Errorf("%q: got %v, want ErrTxEnded", queries, err)
					}
					_, err = s.Do(t.Context(), o, f.post("again", nil))
					wantError(t, err, idempotent.ErrOutcomeUnknown)
				}
			}

			// A lost connection by itself frees the key, whatever the effect has named its session.
			_, err := s.Do(t.Context(), op("lost"), f.statements(errDeclined, "SET LOCAL application_name = 'mine'", entry("lost"), kill))
			wantError(t, err, errDeclined)
			wantResult(t, s, op("lost"), f.post("lost", nil), "lost", false)
			f.wantRows(t, "ledger WHERE op = 'lost'", 1)
		})
	})
}

func TestCommitIsSeenBehindAStatementThatOutlastsTheTimeLimit(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s, n := f.store(t, mode...), 0
			eventually(t, func() error { // A busy machine can use the limit up before the handler has committed.
				n++
				committed := false
				guarded(s, 300*time.Millisecond, func(ctx context.Context) error {
					ctx = context.WithoutCancel(ctx)
					committed = errors.Join(f.inTx(ctx, entry("k")), f.inTx(ctx, "COMMIT")) == nil
					return errors.Join(f.inTx(ctx, f.sleep(time.Second)), errDeclined)
				})(fmt.Sprint(n))
				if !committed {
					return errors.New("the handler did not commit")
				}
				return nil
			})
			retry := guarded(s, time.Minute, func(context.Context) error { return nil })
			if w := retry(fmt.Sprint(n)); w.Code != http.StatusConflict {
				t.Errorf("the retry got %d %s", w.Code, w.Body)
			}
		})
	})
}

func TestEffectThatCommittedAndThenDiedIsNotRunAgain(t *testing.T) {
	eachAlone(t, servers, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			if f.Dialect == sqlstore.Postgres && len(mode) == 0 {
				t.Skip("there the mark goes with the session")
			}
			via, p := f.proxied(t)
			dying := via.store(t, append(mode, sqlstore.WithLease(time.Second))...)
			_, _ = dying.Do(t.Context(), op("k"), func(ctx context.Context) ([]byte, error) {
				defer p.down.Store(true)
				return via.statements(nil, entry("k"), "COMMIT")(ctx)
			})
			other := f.store(t, mode...)
			eventually(t, func() error {
				_, err := other.Do(t.Context(), op("k"), f.post("k", nil))
				return is(err, idempotent.ErrOutcomeUnknown)
			})
			f.wantRows(t, "ledger", 1)
		})
	})
}

func TestSavepointsAndIsolationOfTheEffectsOwnAreNoEnding(t *testing.T) {
	each(t, allBackends, func(t *testing.T, f *fixture) {
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			queries := []string{"SAVEPOINT a", entry("undone"), "SELECT no_such_column", "ROLLBACK TO SAVEPOINT a", "SAVEPOINT b", entry("kept")}
			if f.Dialect == sqlstore.Postgres && len(mode) == 0 {
				queries = append([]string{"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SET LOCAL application_name = 'mine'"}, queries...)
			}
			wantResult(t, f.store(t, mode...), op("k"), f.statements(nil, queries...), "done", false)
			f.wantRows(t, "ledger", 1)
			f.wantRows(t, "ledger WHERE op = 'kept'", 1)
			f.wantRows(t, "belay_leases WHERE holder < 0", 0)
		})
	})
}

func TestExceptionOfADeferredTriggerIsADeadLetter(t *testing.T) {
	each(t, []backend{pgxStdlib, pgxNative, libPQ}, func(t *testing.T, f *fixture) {
		f.exec(t, "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE EXCEPTION 'the books do not balance'; END $$")
		f.exec(t, "CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON ledger DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()")
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			s := f.store(t, mode...)
			wantResult(t, s, op("warm"), f.statements(nil, "SELECT 1"), "done", false) // pgxpool's next commit is a batch.
			_, err := s.Do(t.Context(), op("k"), f.post("k", nil))
			wantError(t, err)
			wantResult(t, s, op("k"), returning("free"), "free", false)

			var cause error
			consumer := idempotent.NewConsumer(s, idempotent.MessageID, func(ctx context.Context, _ idempotent.Message) error { return f.inTx(ctx, entry("m")) },
				idempotent.WithRetry(2, idempotent.Backoff{Base: time.Millisecond}),
				idempotent.WithDeadLetter(func(_ context.Context, _ idempotent.Message, err error) error {
					cause = err
					return nil
				}))
			messages := make(chan idempotent.Message, 1)
			messages <- idempotent.Message{ID: "1"}
			close(messages)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			must(t, consumer.Run(ctx, messages, func(idempotent.Message, error) {}))
			if cause == nil || !strings.Contains(cause.Error(), "do not balance") {
				t.Errorf("the dead letter's cause is %v", cause)
			}
		})
	})
}

func TestEffectCanSetItsSearchPathAndRole(t *testing.T) {
	each(t, []backend{pgxStdlib, pgxNative, libPQ}, func(t *testing.T, f *fixture) {
		// pg_monitor stands for a tenant's role. It is built in, and has no right to Belay's tables.
		for _, query := range []string{
			"REVOKE ALL ON SCHEMA public FROM PUBLIC",
			"CREATE SCHEMA tenant_7",
			"CREATE TABLE tenant_7.ledger (op text)",
			"CREATE TABLE tenant_7.audit (who text)",
			"CREATE FUNCTION tenant_7.audit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (current_user); RETURN NULL; END $$",
			"CREATE CONSTRAINT TRIGGER late AFTER INSERT ON tenant_7.ledger DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tenant_7.audit()",
			"GRANT USAGE ON SCHEMA tenant_7 TO pg_monitor",
			"GRANT INSERT ON ALL TABLES IN SCHEMA tenant_7 TO pg_monitor",
		} {
			f.exec(t, query)
		}
		f.modes(t, func(t *testing.T, mode ...sqlstore.Option) {
			f.exec(t, "TRUNCATE tenant_7.ledger, tenant_7.audit")
			s := f.store(t, mode...)
			asTenant := func(outcome error) effect {
				return f.statements(outcome, "SET LOCAL search_path = tenant_7", "SET LOCAL ROLE pg_monitor", entry("k"))
			}
			for _, key := range []string{"a", "b", "c"} {
				wantResult(t, s, op(key), asTenant(nil), "done", false)
				_, err := s.Do(t.Context(), op("failed"), asTenant(errDeclined))
				wantError(t, err, errDeclined)
			}
			wantResult(t, s, op("plain"), f.post("plain", nil), "plain", false)
			f.wantRows(t, "tenant_7.ledger", 3)
			f.wantRows(t, "tenant_7.audit WHERE who = 'pg_monitor'", 3)
			f.wantRows(t, "belay_idempotency WHERE state = 'failed' AND attempts = 3", 1)
		})
	})
}
