package web_test

import (
	"testing"

	"github.com/belay/belay/core/internal/websuite"
)

func TestLoggerConforms(t *testing.T) { websuite.Logger(t, websuite.Reference()) }

func TestGatesConform(t *testing.T) { websuite.Gates(t, websuite.Reference()) }

func TestIdempotentConforms(t *testing.T) { websuite.Idempotent(t, websuite.Reference()) }
