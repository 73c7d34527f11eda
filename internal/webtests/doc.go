// Package webtests tests the HTTP middleware together with other modules: real databases,
// other people's compressors, loggers and tracers. Each test runs on net/http, gin and echo.
// What needs nothing else is in the conformance suite, core/web/webtest.
package webtests
