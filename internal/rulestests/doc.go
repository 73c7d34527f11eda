// Package rulestests tests rules and rate limits across modules: the middleware on
// every framework, and the stores on real servers.
package rulestests
