package learn

import (
	"bytes"
	"mime"
	"net/url"
	"strings"
)

// formParser reads application/x-www-form-urlencoded.
type formParser[F Field[F]] struct {
	sink[F]
	pair []byte // the name=value being read
}

func (f *formParser[F]) write(p []byte) {
	for len(p) > 0 {
		part, rest, complete := cutByte(p, '&')
		f.pair = appendLimited(f.pair, part)
		if complete {
			f.end()
		}
		p = rest
	}
}

func (f *formParser[F]) end() {
	name, value, _ := cutByte(f.pair, '=')
	if field := f.fieldOf(queryUnescape(name)); field.Sensitive() {
		f.offer(field, queryUnescape(value))
	}
	f.pair = f.pair[:0]
}

// queryUnescape decodes text, or returns it as it is if it is malformed.
func queryUnescape(text []byte) string {
	decoded, err := url.QueryUnescape(string(text))
	if err != nil {
		return string(text)
	}
	return decoded
}

// multipartParser reads multipart/form-data line by line. Package mime/multipart
// cannot serve, because it reads the body itself and cannot be handed pieces.
type multipartParser[F Field[F]] struct {
	sink[F]
	delimiter []byte // two hyphens and the boundary
	line      []byte // the line being read
	inHeader  bool
	field     F // of the part being read, if sensitive is set
	sensitive bool
	value     []byte
}

func (m *multipartParser[F]) write(p []byte) {
	for len(p) > 0 {
		part, rest, complete := cutByte(p, '\n')
		m.line = appendLimited(m.line, part)
		// A reader can stop at the last delimiter, before the end of its line.
		if complete || !m.inHeader && bytes.HasPrefix(m.line, m.delimiter) {
			m.readLine(complete)
		}
		if complete {
			m.line = m.line[:0]
		}
		p = rest
	}
}

func (m *multipartParser[F]) readLine(complete bool) {
	switch {
	case bytes.HasPrefix(m.line, m.delimiter):
		m.endPart()
		m.inHeader = complete
	case m.inHeader:
		m.readHeader(string(bytes.TrimSpace(m.line)))
	case m.sensitive:
		m.value = appendLimited(m.value, append(m.line, '\n'))
	}
}

func (m *multipartParser[F]) readHeader(line string) {
	m.inHeader = line != ""
	name, value, _ := strings.Cut(line, ":")
	if strings.EqualFold(name, "Content-Disposition") {
		_, params, _ := mime.ParseMediaType(value)
		m.field = m.fieldOf(params["name"])
		m.sensitive = m.field.Sensitive()
	}
}

func (m *multipartParser[F]) endPart() {
	if m.sensitive {
		m.offer(m.field, string(bytes.TrimSpace(m.value)))
	}
	m.sensitive, m.value = false, m.value[:0]
}

func (m *multipartParser[F]) end() {
	m.readLine(true)
	m.endPart()
}
