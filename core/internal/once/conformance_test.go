package once_test

import (
	"testing"

	"github.com/belay/belay/core/internal/websuite"
)

func TestIdempotentConforms(t *testing.T) { websuite.Idempotent(t, websuite.Reference()) }
