package fingerprint

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
)

// ErrConsumed means that the body is needed, and that an outer middleware read it and did
// not put it back. Every such request would otherwise have the same fingerprint.
var ErrConsumed = errors.New("an earlier middleware has consumed the request's body")

// media is the kind of body that a request declares.
type media int

const (
	otherMedia media = iota
	noMedia
	jsonMedia
	formMedia
	multipartMedia
)

func mediaOf(r *Request) media {
	values := r.Header["Content-Type"]
	if len(values) == 0 {
		return noMedia
	}
	name, _, _ := strings.Cut(values[0], ";")
	name = strings.ToLower(strings.TrimSpace(name))
	switch {
	case name == "application/json" || strings.HasSuffix(name, "+json"):
		return jsonMedia
	case name == "application/x-www-form-urlencoded":
		return formMedia
	case strings.HasPrefix(name, "multipart/"):
		return multipartMedia
	}
	return otherMedia
}

// mayBeJSON allows for `curl -d`, which calls every body a form.
func (m media) mayBeJSON(body []byte) bool {
	return m == jsonMedia || m == noMedia || m == formMedia && bytes.HasPrefix(bytes.TrimSpace(body), []byte("{"))
}

// field is a query parameter, a form's field or a credential.
type field struct {
	name, value string
	header      string // of a part that is not a plain field, such as a file
}

// appendPairs reads a=1&b=2. Unlike [url.ParseQuery], it drops nothing.
func appendPairs(fields []field, text string) []field {
	for text != "" {
		var pair string
		pair, text, _ = strings.Cut(text, "&")
		if pair == "" {
			continue
		}
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if nameErr != nil || valueErr != nil {
			fields = append(fields, field{name: rawName, value: rawValue, header: "unescaped"})
		} else {
			fields = append(fields, field{name: name, value: value})
		}
	}
	return fields
}

// appendForm appends the fields of a form, or returns false if the body is not one.
func appendForm(fields []field, r *Request, m media) ([]field, bool, error) {
	switch {
	case len(r.Body) == 0 && len(r.Form)+len(r.Files) > 0:
		fields, err := appendParsed(fields, r)
		return fields, err == nil, err
	case r.Consumed:
		return nil, false, ErrConsumed
	case m == formMedia:
		return appendPairs(fields, string(r.Body)), true, nil
	case m == multipartMedia:
		fields, ok := appendParts(fields, r.Header["Content-Type"][0], r.Body)
		return fields, ok, nil
	}
	return nil, false, nil
}

func appendParts(fields []field, contentType string, body []byte) ([]field, bool) {
	_, params, _ := mime.ParseMediaType(contentType)
	parts := multipart.NewReader(bytes.NewReader(body), params["boundary"])
	for {
		part, err := parts.NextPart()
		if err != nil {
			return fields, err == io.EOF //nolint:errorlint // A wrapped EOF is a body that was cut short.
		}
		content, err := io.ReadAll(part)
		if err != nil {
			return nil, false
		}
		f := field{name: part.FormName(), value: string(content)}
		if f.name == "" || part.FileName() != "" {
			f.header = headerText(part.Header)
		}
		fields = append(fields, f)
	}
}

// appendParsed appends a form that an outer middleware has parsed, as one that
// checks a CSRF token does.
func appendParsed(fields []field, r *Request) ([]field, error) {
	for name, values := range r.Form {
		for _, value := range values {
			fields = append(fields, field{name: name, value: value})
		}
	}
	for name, files := range r.Files {
		for _, file := range files {
			content, err := readFile(file)
			if err != nil {
				return nil, err
			}
			fields = append(fields, field{name: name, value: string(content), header: headerText(file.Header)})
		}
	}
	return fields, nil
}

func readFile(header *multipart.FileHeader) ([]byte, error) {
	file, err := header.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

func headerText(h textproto.MIMEHeader) string {
	var text strings.Builder
	_ = http.Header(h).Write(&text) // It sorts, and a Builder does not fail.
	return text.String()
}
