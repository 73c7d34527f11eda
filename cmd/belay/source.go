package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
)

const stdinName = "-"

// source is an open log.
type source struct {
	io.ReadCloser
	size int64 // zero unless it is a regular file
}

func openSource(name string, stdin io.Reader, stdout io.Writer) (source, error) {
	s := source{ReadCloser: io.NopCloser(stdin)}
	file, _ := stdin.(*os.File)
	if name != stdinName {
		var err error
		file, err = os.Open(name)
		if err != nil {
			return s, errors.Unwrap(err) // The caller names the file.
		}
		s.ReadCloser = file
	}
	info := regularFile(file)
	if info == nil {
		return s, nil
	}
	// Appending to the input would never end.
	out, _ := stdout.(*os.File)
	if os.SameFile(info, regularFile(out)) {
		return s, errors.Join(errors.New("it is also the output; write to another file"), s.Close())
	}
	s.size = info.Size()
	return s, nil
}

func regularFile(f *os.File) fs.FileInfo {
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return info
	}
	return nil
}

// unreadable is the archives that would otherwise pass for logs with no secret.
var unreadable = []struct{ name, signature string }{
	{"zstd", "\x28\xb5\x2f\xfd"}, {"xz", "\xfd7zXZ\x00"}, {"bzip2", "BZh?1AY&SY"}, {"zip", "PK\x03\x04"},
}

// unpack returns the text in r.
func unpack(r io.Reader) (io.Reader, error) {
	in := bufio.NewReader(r)
	if startsWith(in, "\x1f\x8b\x08") {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReader(unzipped)
	}
	for _, format := range unreadable {
		if startsWith(in, format.signature) {
			return nil, fmt.Errorf("it is packed with %s; unpack it and pipe it in", format.name)
		}
	}
	if startsWith(in, "\xff\xfe?\x00") || startsWith(in, "\xfe\xff\x00") {
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(in), nil
	}
	return in, nil
}

// startsWith compares the next bytes with signature, where ? is any byte. It waits
// for a byte only if those before it match, so a short first line is not held back.
func startsWith(in *bufio.Reader, signature string) bool {
	for i := range len(signature) {
		head, err := in.Peek(i + 1)
		if err != nil {
			return false
		}
		if signature[i] != '?' && head[i] != signature[i] {
			return false
		}
	}
	return true
}
