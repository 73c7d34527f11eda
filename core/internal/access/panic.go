package access

// DropResponseHeaders removes the headers that describe a response which never came, because
// its handler panicked.
func DropResponseHeaders(header map[string][]string) {
	for _, name := range [...]string{"Content-Length", "Content-Encoding", "Content-Disposition", "Etag", "Last-Modified", "Location", "Set-Cookie"} {
		delete(header, name)
	}
}
