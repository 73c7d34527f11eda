package webtests

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // Most tests wait for a time limit. The flag exists.
	os.Exit(m.Run())
}
