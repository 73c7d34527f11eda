package stored

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"strconv"
	"strings"
)

// ContentEncoding is the header that says how a body is compressed.
const ContentEncoding = "Content-Encoding"

// gzipEdit marks a response that a middleware inside Idempotent has compressed.
var gzipEdit = Edit{Op: Set, Name: ContentEncoding, Value: "gzip"}

// NarrowEncodings returns the Accept-Encoding to show a handler in place of accepted, or
// "" if accepted will do. A retry may accept other encodings than the first try did, so
// compression of what is stored is held to gzip, which [Response.Unzip] can undo.
func NarrowEncodings(accepted []string) string {
	switch {
	case len(accepted) == 0 || len(accepted) == 1 && accepted[0] == "gzip":
		return ""
	case acceptsGzip(accepted):
		return "gzip"
	}
	return "identity"
}

// Unzip returns nil, unless the body is in gzip and the client's Accept-Encoding does not
// allow that. It then takes the encoding out of the edits, and returns the plain body.
func (r *Response) Unzip(accepted []string) io.Reader {
	i := slices.Index(r.Edits, gzipEdit)
	if i < 0 || acceptsGzip(accepted) {
		return nil
	}
	plain, err := gzip.NewReader(bytes.NewReader(r.Body))
	if err != nil {
		return nil // The handler mislabelled its body, and the retry gets the same.
	}
	r.Edits = slices.Delete(r.Edits, i, i+1)
	return plain
}

func acceptsGzip(accepted []string) bool {
	for _, line := range accepted {
		for item := range strings.SplitSeq(line, ",") {
			coding, parameter, _ := strings.Cut(item, ";")
			if strings.EqualFold(strings.TrimSpace(coding), "gzip") {
				_, q, _ := strings.Cut(parameter, "=")
				weight, err := strconv.ParseFloat(strings.TrimSpace(q), 64)
				return err != nil || weight > 0
			}
		}
	}
	return false
}
