// Package stripetests points Stripe's own client at the payments example. It is apart
// from the other tests because that client is slow to compile.
package stripetests
