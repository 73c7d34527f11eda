package gate_test

import (
	"testing"

	"github.com/belay/belay/core/internal/websuite"
)

func TestGatesConform(t *testing.T) { websuite.Gates(t, websuite.Reference()) }
