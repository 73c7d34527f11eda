package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// attempt runs effect under one key of store.
func attempt(t *testing.T, store idempotent.Store, effect func(context.Context) error) error {
	t.Helper()
	_, err := store.Do(t.Context(), idempotent.Op{Key: "k"}, func(ctx context.Context) ([]byte, error) {
		return nil, effect(ctx)
	})
	return err
}

func constantStep[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

func TestAStepIsRefusedWhereItCannotBeKept(t *testing.T) {
	never := func(context.Context) (int, error) {
		t.Error("the step ran")
		return 0, nil
	}
	refused := func(where string, ctx context.Context) {
		t.Helper()
		if _, err := idempotent.Step(ctx, "refused", never); !errors.Is(err, idempotent.ErrNoSteps) {
			t.Errorf("%s: got %v, want ErrNoSteps", where, err)
		}
	}
	refused("outside an effect", t.Context())

	for _, withStep := range []bool{false, true} {
		var leaked context.Context
		err := attempt(t, idempotent.NewMemoryStore(), func(ctx context.Context) (err error) {
			leaked = ctx
			if withStep {
				_, err = idempotent.Step(ctx, "outer", func(ctx context.Context) (int, error) {
					refused("inside a step", ctx)
					return 0, nil
				})
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		refused("after the effect", leaked)
	}
}

func TestOneNameCannotStandForTwoSteps(t *testing.T) {
	err := attempt(t, idempotent.NewMemoryStore(), func(ctx context.Context) error {
		for item := range 2 {
			if _, err := idempotent.Step(ctx, "ship", constantStep(item)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "a name of its own") {
		t.Fatalf("got %v, want the second use of the name refused", err)
	}
}

func TestAResultThatJSONWouldLoseIsRefusedBeforeTheStepRuns(t *testing.T) {
	type hidden struct{ id string }
	type embedded struct{ ID string }
	type tree struct {
		embedded
		When     time.Time
		Children []*tree
		Skipped  func() `json:"-"`
	}
	_ = attempt(t, idempotent.NewMemoryStore(), func(ctx context.Context) error {
		_, hiddenErr := idempotent.Step(ctx, "a", constantStep([]hidden{{id: "x"}}))
		_, interfaceErr := idempotent.Step(ctx, "b", constantStep[fmt.Stringer](time.Second))
		_, channelErr := idempotent.Step(ctx, "c", constantStep(make(chan int)))
		if hiddenErr == nil || interfaceErr == nil || channelErr == nil {
			t.Errorf("got %v, %v and %v, want three errors", hiddenErr, interfaceErr, channelErr)
		}
		if ran, err := idempotent.Steps(ctx); len(ran) > 0 || err != nil {
			t.Errorf("the refused steps left %v, %v", ran, err)
		}
		got, err := idempotent.Step(ctx, "d", constantStep(tree{embedded: embedded{"x"}}))
		if got.ID != "x" || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
		return nil
	})
}

func TestWhichErrorsLeaveAStepUnknown(t *testing.T) {
	for cause, wantUnknown := range map[error]bool{
		errors.New("declined"):                                                    false,
		idempotent.ErrOutcomeUnknown:                                              true,
		fmt.Errorf("calling: %w", context.DeadlineExceeded):                       true,
		context.Canceled:                                                          true,
		&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}:                     true,
		fmt.Errorf("%w: %w", idempotent.ErrUnavailable, context.DeadlineExceeded): false,
	} {
		store, runs := idempotent.NewMemoryStore(), 0
		var err error
		for range 2 {
			err = attempt(t, store, func(ctx context.Context) error {
				_, stepErr := idempotent.Step(ctx, "charge", func(context.Context) (int, error) {
					runs++
					return 0, cause
				})
				if !errors.Is(stepErr, cause) {
					t.Errorf("%v came back as %v", cause, stepErr)
				}
				return errors.New("the handler hides the cause")
			})
		}
		if unknown := errors.Is(err, idempotent.ErrOutcomeUnknown); unknown != wantUnknown || (runs == 1) != wantUnknown {
			t.Errorf("after %q the step ran %d times, and the retry got %v", cause, runs, err)
		}
	}
}

func TestStepsRunSideBySideAndAllAreKept(t *testing.T) {
	const n = 16
	store := idempotent.NewMemoryStore()
	var running sync.WaitGroup
	running.Add(n)
	effect := func(ctx context.Context) error {
		var calls sync.WaitGroup
		for i := range n {
			calls.Go(func() {
				got, err := idempotent.Step(ctx, fmt.Sprint("item ", i), func(context.Context) (int, error) {
					running.Done() // It panics if a step runs twice.
					running.Wait()
					return i, nil
				})
				if got != i || err != nil {
					t.Errorf("step %d returned %d, %v", i, got, err)
				}
			})
		}
		calls.Wait()
		return errors.New("later")
	}
	_ = attempt(t, store, effect)
	_ = attempt(t, store, effect)
}

func TestNothingIsUndoneWhileAStepIsUnknown(t *testing.T) {
	_ = attempt(t, idempotent.NewMemoryStore(), func(ctx context.Context) error {
		_, _ = idempotent.Step(ctx, "reserve", constantStep(1))
		_, _ = idempotent.Step(ctx, "charge", func(context.Context) (int, error) { return 0, idempotent.ErrOutcomeUnknown })
		undone := false
		release := func(context.Context, int) error {
			undone = true
			return nil
		}
		if err := idempotent.UndoStep(ctx, "reserve", release); undone || !errors.Is(err, idempotent.ErrOutcomeUnknown) {
			t.Errorf("undone is %v, with %v", undone, err)
		}
		notFound := func(context.Context) (int, bool, error) { return 0, false, nil }
		if err := errors.Join(idempotent.RecoverStep(ctx, "charge", notFound), idempotent.UndoStep(ctx, "reserve", release)); err != nil || !undone {
			t.Errorf("once the charge is settled, undone is %v, with %v", undone, err)
		}
		return nil
	})
}

func TestTheLimitsOfSteps(t *testing.T) {
	_ = attempt(t, idempotent.NewMemoryStore(), func(ctx context.Context) error {
		for _, name := range []string{"", strings.Repeat("n", 129), "\xff"} {
			if _, err := idempotent.Step(ctx, name, constantStep(0)); err == nil {
				t.Errorf("the name %q was accepted", name)
			}
		}
		_, err := idempotent.Step(ctx, "large", constantStep(strings.Repeat("x", 2<<20)))
		if !errors.Is(err, idempotent.ErrOutcomeUnknown) {
			t.Errorf("a result that is too large gave %v", err)
		}
		list, _ := idempotent.Steps(ctx)
		if !slices.ContainsFunc(list, func(s idempotent.StepInfo) bool { return s.Name == "large" && !s.Finished }) {
			t.Errorf("the steps are %v", list)
		}
		return nil
	})
}
