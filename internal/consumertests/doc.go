// Package consumertests runs a consumer on each real store, for what depends on the store:
// batches, time limits, and the counting of crashes.
package consumertests
