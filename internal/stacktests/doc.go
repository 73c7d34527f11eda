// Package stacktests tests Belay on gRPC, Connect, echo v5, Fiber, chi and gorilla/mux, with
// their real clients and on PostgreSQL. What needs neither is tested beside each adapter.
package stacktests
