package testenv_test

import (
	"context"
	"testing"
	"time"

	"github.com/belay/belay/internal/testenv"
)

func TestAPromotedStandbyHasOnlyWhatItConfirmed(t *testing.T) {
	t.Parallel()
	pair := testenv.StartPostgresPair(t)
	primary := pair.Primary.Open(t)
	if _, err := primary.Exec("CREATE TABLE numbers AS SELECT 1 AS n"); err != nil {
		t.Fatal(err)
	}

	pair.StopStandby()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := primary.ExecContext(ctx, "INSERT INTO numbers VALUES (2)"); err == nil {
		t.Error("a commit did not wait for the standby")
	}

	pair.Promote()
	var sum int
	err := pair.Standby.Open(t).QueryRow("INSERT INTO numbers SELECT SUM(n) FROM numbers RETURNING n").Scan(&sum)
	if err != nil || sum != 1 {
		t.Errorf("the promoted standby has the sum %d, want 1: %v", sum, err)
	}
}
