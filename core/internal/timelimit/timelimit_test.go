package timelimit

import (
	"context"
	"testing"
	"time"
)

func TestOnlyTheHandlersOwnContextHasItsLimit(t *testing.T) {
	handler, cancel := With(t.Context(), time.Minute)
	defer cancel()
	limit, _ := handler.Deadline()
	shorter, cancel := context.WithTimeout(handler, time.Second)
	defer cancel()
	background, cancel := context.WithTimeout(context.WithoutCancel(handler), time.Hour)
	defer cancel()
	plain, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()

	for ctx, want := range map[context.Context]time.Time{handler: limit, shorter: limit, background: {}, context.WithoutCancel(handler): {}, plain: {}} {
		if got := Of(ctx); !got.Equal(want) {
			t.Errorf("%v has the limit %v, want %v", ctx, got, want)
		}
	}
}
