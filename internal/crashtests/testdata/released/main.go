// This program is the crash test's server. The test adds its own server_test.go, and builds the
// two against the released commit.
package main

import (
	"log"
	"os"
)

// The pipeline is not a part of this test.
type brokerConfig struct{}

var pipeline = payments

func main() { log.Fatal(serve(os.Getenv(configVariable))) }
