// Package commandtests builds the belay command, and runs it on what real services leave behind:
// their counters in Redis, and their access logs.
package commandtests
