//go:build binary_log

package zerologredact_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/rs/zerolog"

	"github.com/belay/belay/zerologredact"
)

func TestABinaryRecordIsRefusedAloud(t *testing.T) {
	var reported error
	zerolog.ErrorHandler = func(err error) { reported = err }
	t.Cleanup(func() { zerolog.ErrorHandler = nil })
	var out bytes.Buffer
	log := zerolog.New(zerologredact.NewWriter(&out, nil))
	log.Info().Str("token", "k9").Send()
	if out.Len() > 0 || !errors.Is(reported, zerologredact.ErrBinary) {
		t.Errorf("wrote %q and reported %v", &out, reported)
	}
}

func TestABinaryRecordIsRedactedBehindAConsoleWriter(t *testing.T) {
	var out bytes.Buffer
	log := zerolog.New(zerolog.ConsoleWriter{Out: zerologredact.NewWriter(&out, nil), NoColor: true, PartsExclude: []string{"time"}})
	log.Info().Str("token", "k9").Send()
	if out.String() != "INF token=[REDACTED]\n" {
		t.Errorf("got %q", &out)
	}
}
