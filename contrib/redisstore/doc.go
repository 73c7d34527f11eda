// Package redisstore keeps Belay's shared state in Redis, through go-redis: on one
// node, behind Sentinel, or in a Cluster.
//
// Each constructor takes a client that the caller owns and closes. Its time-outs
// and retries are the ones that apply, except that a rate limiter also has a time
// limit of its own.
package redisstore
