package rulefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes, maxListBytes = 16 << 20, 256 << 20

// source is a rule file or a list.
type source struct {
	path string
	info fs.FileInfo // from before it was read; nil if it was not there
	text string      // in UTF-8, with no byte order mark and with "\n" between lines
	err  error

	closed      bool // It is one JSON object, which cannot be cut and still parse.
	lastAllowed int  // the last line that has a value of an allowlist
}

func readSource(path string, limit int64) *source {
	s := &source{path: path}
	s.err = s.read(limit)
	if pathErr, ok := errors.AsType[*fs.PathError](s.err); ok {
		s.err = pathErr.Err // Problems name the path already.
	}
	return s
}

func (s *source) read(limit int64) (err error) {
	s.info, err = os.Stat(s.path)
	switch {
	case err != nil:
		return err
	case !s.info.Mode().IsRegular():
		return errors.New("not a regular file")
	case s.info.Size() > limit:
		return fmt.Errorf("the file is larger than %d MiB", limit>>20)
	}
	f, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer f.Close()
	var text strings.Builder
	text.Grow(int(s.info.Size()))
	decoded := transform.NewReader(io.LimitReader(f, limit), unicode.BOMOverride(transform.Nop))
	if _, err := io.Copy(&text, decoded); err != nil {
		return err
	}
	s.text = strings.ReplaceAll(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\r", "\n")
	return nil
}

// check returns the first line, if any, that is not text or that follows the end mark.
func (s *source) check() (line int, problem string) {
	ended := false
	for text := range strings.Lines(s.text) {
		line++
		switch {
		case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
			return line, "this is not UTF-8 text; save the file as UTF-8"
		case strings.HasPrefix(text, "```"):
			return line, "this is a Markdown code fence; remove it"
		case ended && strings.TrimSpace(text) != "":
			return line, `this comes after "` + endMark + `", which must be the last line`
		}
		ended = ended || isEndMark(text)
	}
	return 0, ""
}
