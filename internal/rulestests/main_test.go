package rulestests

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The parallel tests mostly wait for a server. The flag exists.
	os.Exit(m.Run())
}
