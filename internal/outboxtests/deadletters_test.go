package outboxtests

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/sqlstore"
)

// service is one instance of a consumer that posts each message's ID to the ledger.
type service struct {
	t        *testing.T
	letters  *sqlstore.DeadLetters
	consumer *idempotent.Consumer
	failing  sync.Map // the error for each ID, which comes after its entry is posted
	handled  broker   // those that succeeded
}

func (f *fixture) service(name string, parking bool) *service {
	store := f.store(sqlstore.WithSingleTx())
	s := &service{t: f.t, letters: sqlstore.NewDeadLetters(store, nil)}
	keep := idempotent.WithDeadLetter(s.letters.Add)
	if parking {
		keep = idempotent.WithParking(s.letters)
	}
	s.consumer = idempotent.NewConsumer(store, idempotent.MessageID, func(ctx context.Context, m message) error {
		if err := f.post(ctx, m.ID); err != nil {
			return err
		}
		if err, ok := s.failing.Load(m.ID); ok {
			return err.(error)
		}
		return s.handled.publish(ctx, m)
	}, idempotent.WithName(name), idempotent.WithLanes(1), idempotent.WithRetry(2, idempotent.Backoff{}), keep)
	return s
}

// deliver is the broker's part. Each message must be acknowledged.
func (s *service) deliver(messages ...message) {
	s.t.Helper()
	deliveries := make(chan message, len(messages))
	for _, m := range messages {
		deliveries <- m
	}
	close(deliveries)
	must(s.t, s.consumer.Run(s.t.Context(), deliveries, func(m message, err error) {
		if err != nil {
			s.t.Errorf("%s was not acknowledged: %v", m.ID, err)
		}
	}))
}

func (s *service) redeliver() (stop func()) {
	return background(s.t, func(ctx context.Context) error { return s.letters.Redeliver(ctx, s.consumer) })
}

func (s *service) all() (letters []sqlstore.DeadLetter) {
	s.t.Helper()
	for l, err := range s.letters.All(s.t.Context(), s.consumer.Name()) {
		must(s.t, err)
		letters = append(letters, l)
	}
	return letters
}

// states lists the letters, as in "a1 dead, a2 parked".
func (s *service) states() string {
	var states []string
	for _, l := range s.all() {
		states = append(states, l.Message.ID+" "+string(l.State))
	}
	return strings.Join(states, ", ")
}

func (s *service) retryFirst() { must(s.t, s.letters.Retry(s.t.Context(), s.all()[0].ID)) }

func TestADeadLetterKeepsItsMessageAndARedactedCause(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		s := f.service("ledger", false)
		sent := message{
			ID: "a1", Key: "k\x00\xff", Topic: "t", Partition: 3, Offset: 1 << 40, Value: []byte(card),
			Headers: idempotent.Headers{{Name: "not a\ntoken", Value: "\x00\xff"}, {}},
		}
		// The limit falls inside the second card.
		s.failing.Store("a1", fmt.Errorf("%w \x00\xff%s %s", errRefused, strings.Repeat("x", 4046), card))
		s.deliver(sent, sent)

		all := s.all()
		equal(t, "letters after two deliveries", len(all), 1)
		l, err := s.letters.Lookup(t.Context(), all[0].ID)
		must(t, err)
		equal(t, "the message", l.Message, sent)
		equal(t, "the rest", fmt.Sprint(l.Consumer, l.State, l.Attempts, l.Key), fmt.Sprint("ledger", "dead", 2, idempotent.Key("msg.ledger", "a1")))
		if !strings.HasPrefix(l.Cause, "refused the card ****") || strings.Contains(l.Cause, card[:8]) || len(l.Cause) != 4096 || !utf8.ValidString(l.Cause) {
			t.Errorf("the cause has %d bytes: %q", len(l.Cause), l.Cause)
		}
		if time.Since(l.Failed).Abs() > time.Hour {
			t.Errorf("it failed at %v", l.Failed)
		}
		f.wantLedger()
	})
}

func TestCausesPassThroughTheGivenRedactor(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		r, err := redact.New(redact.WithKeys("colour"))
		must(t, err)
		cause, s := errors.New("colour=mauve"), f.store()
		must(t, sqlstore.NewDeadLetters(s, r).Add(t.Context(), message{}, &idempotent.MessageError{Key: "k", Err: cause}))
		o := newOutbox(s, sqlstore.WithRelayRedactor(r))
		f.enqueue(o, events("a1")...)
		relay(t, o, func(context.Context, message) error { return cause })
		f.awaitCount("belay_outbox WHERE last_error = 'colour=[REDACTED]'", 1)
		f.awaitCount("belay_dead_letters WHERE cause = 'colour=[REDACTED]'", 1)
	})
}

func TestARetryCannotDoubleAnEffect(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		s, rival := f.service("ledger", false), f.service("ledger", false)
		s.failing.Store("a1", errRefused)
		s.failing.Store("b1", errRefused)
		s.failing.Store("c1", idempotent.ErrOutcomeUnknown)
		s.deliver(events("a1", "b1", "c1", "a2")...)
		s.failing.Clear()
		s.deliver(events("a1")...) // The broker is quicker than the operator.
		equal(t, "letters", s.states(), "a1 dead, b1 dead, c1 dead")

		for _, l := range s.all() {
			must(t, s.letters.Retry(t.Context(), l.ID))
			must(t, s.letters.Retry(t.Context(), l.ID))
		}
		s.redeliver()
		rival.redeliver()
		await(t, "letters", s.states, "c1 dead") // It may have taken effect, so it waits to be reconciled.
		s.deliver(events("b1")...)
		f.wantLedger("a1", "a2", "b1")
	})
}

func TestALetterThatFailsAgainKeepsItsPlace(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		s := f.service("ledger", true)
		s.failing.Store("a1", errRefused)
		s.deliver(events("a1", "a2")...)
		s.failing.Store("a1", idempotent.Permanent(errors.New("worse")))
		s.retryFirst()
		stop := s.redeliver()
		await(t, "letters", s.states, "a1 dead, a2 parked")
		stop()
		equal(t, "letters once it has been acknowledged", s.states(), "a1 dead, a2 parked")
		equal(t, "the first", fmt.Sprint(s.all()[0].Cause, s.all()[0].Attempts), "worse1")
		equal(t, "handled", s.handled.ids(), nil)
	})
}

func TestParkingSurvivesARestartAndKeepsTheOrder(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		before := f.service("ledger", true)
		before.failing.Store("a1", errRefused)
		before.deliver(events("a0", "a1", "a2", "b1")...)

		s := f.service("ledger", true)
		s.failing.Store("a3", errRefused)
		s.redeliver()
		s.deliver(events("a0", "a1", "a2", "a3", "a4", "b2")...)
		equal(t, "letters", s.states(), "a1 dead, a2 parked, a3 parked, a4 parked")
		wantErr(t, s.letters.Retry(t.Context(), s.all()[1].ID), idempotent.ErrParked)

		other := f.service("mail", true)
		other.deliver(events("a9")...)
		equal(t, "by another consumer", other.handled.ids(), []string{"a9"})

		s.retryFirst()
		await(t, "letters", s.states, "a3 dead, a4 parked")
		must(t, s.letters.Drop(t.Context(), s.all()[0].ID))
		await(t, "letters", s.states, "")
		s.deliver(events("a5")...)
		equal(t, "handled", s.handled.ids(), []string{"b2", "a1", "a2", "a4", "a5"})
		f.wantLedger("a0", "a1", "a2", "a4", "a5", "a9", "b1", "b2")
	})
}

func TestRedeliverRunsOnlyItsConsumersLetters(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		s, other := f.service("ledger", true), f.service("mail", true)
		for id, owner := range map[string]*service{"a1": other, "b1": s} {
			owner.failing.Store(id, errRefused)
			owner.deliver(events(id)...)
			owner.failing.Clear()
			owner.retryFirst()
		}
		s.redeliver()
		await(t, "letters", s.states, "")
		equal(t, "the other's", other.states(), "a1 retry")
		f.wantLedger("b1")
	})
}

func TestMessagesWithNoKeyOrIDAreLettersOfTheirOwn(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		s := f.service("ledger", true)
		s.deliver(message{Offset: 1}, message{Offset: 2}, message{Offset: 1}, message{ID: "fine"})
		equal(t, "letters", s.states(), " dead,  dead")
		f.wantLedger("fine")
	})
}

func TestAllReadsEveryBatchAndMissingLettersAreNamed(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		s, ctx := f.service("ledger", false), t.Context()
		for i := range 205 {
			must(t, s.letters.Add(ctx, message{Offset: int64(i)}, &idempotent.MessageError{Consumer: "ledger", Key: fmt.Sprint(i), Err: errRefused}))
		}
		all := s.all()
		equal(t, "how many, and the last", []int{len(all), int(all[len(all)-1].Message.Offset)}, []int{205, 204})
		_, err := s.letters.Lookup(ctx, 999)
		for _, err := range []error{err, s.letters.Retry(ctx, 999), s.letters.Drop(ctx, 999)} {
			wantErr(t, err, sqlstore.ErrNoLetter)
		}
		// Without a key, two messages would be taken for one.
		if s.letters.Add(ctx, message{}, errRefused) == nil || s.letters.Add(ctx, message{}, &idempotent.MessageError{Err: errRefused}) == nil {
			t.Error("a cause that is not from a consumer was accepted")
		}
	})
}

func TestADeadLetterWaitsOutAnOutage(t *testing.T) {
	each(t, servers, func(t *testing.T, f *fixture) {
		via, line := f.behindProxy()
		line.Down.Store(true)
		letters := sqlstore.NewDeadLetters(via.store(), nil)
		_, err := letters.Parked(t.Context(), "ledger", message{Key: "a"})
		wantErr(t, err, idempotent.ErrUnavailable)

		var delays atomic.Int32
		s := &service{t: t, letters: letters}
		s.consumer = idempotent.NewConsumer(f.store(), idempotent.MessageID, func(context.Context, message) error { return errRefused },
			idempotent.WithRetry(1, idempotent.Backoff{}), idempotent.WithDeadLetter(letters.Add),
			idempotent.WithMessageHook(func(context.Context, idempotent.MessageEvent) { line.Down.Store(delays.Add(1) < 3) }))
		s.deliver(events("a1")...)
		equal(t, "letters", s.states(), "a1 dead")
	})
}

// An older release deletes a letter and tells no one, as does an operator with SQL.
func TestParkedLettersRunAfterTheLetterBeforeThemIsDeletedByHand(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		s := f.service("ledger", true)
		s.failing.Store("a1", errRefused)
		s.failing.Store("b1", errRefused)
		s.deliver(events("a1", "a2", "a3", "b1", "b2")...)
		f.exec("DELETE FROM belay_dead_letters WHERE message_id = " + map[bool]string{true: "CAST('a1' AS BLOB)", false: "'a1'"}[f.Dialect == sqlstore.SQLite])
		s.redeliver()
		await(t, "letters", s.states, "b1 dead, b2 parked")
		equal(t, "handled", s.handled.ids(), []string{"a2", "a3"})
	})
}

// The sweep would find it too, but in a large table only after a long time.
func TestDroppingALetterMarksTheNextToRun(t *testing.T) {
	each(t, sqlite, func(t *testing.T, f *fixture) {
		s := f.service("ledger", true)
		s.failing.Store("a1", errRefused)
		s.deliver(events("a1", "a2", "a3")...)
		must(t, s.letters.Drop(t.Context(), s.all()[0].ID))
		equal(t, "as they are shown", s.states(), "a2 parked, a3 parked")
		equal(t, "as they are stored", f.rows("SELECT state, revision FROM belay_dead_letters ORDER BY seq"), []string{`"retry" "0"`, `"parked" "1"`})
	})
}
