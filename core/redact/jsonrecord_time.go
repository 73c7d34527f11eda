package redact

import (
	"strconv"
	"time"
)

// clock writes times in RFC 3339. Most records fall in the same second as the one
// before, so it keeps that second's text.
type clock struct {
	second   int64
	location *time.Location
	text     []byte // of that second, with its zone
}

func (c *clock) append(dst []byte, t time.Time) []byte {
	if t.Unix() != c.second || t.Location() != c.location {
		if year := t.Year(); year < 0 || year > 9999 {
			return append(dst, `"!ERROR:time.Time year outside of range [0,9999]"`...)
		}
		c.second = t.Unix()
		c.location = t.Location()
		c.text = t.AppendFormat(c.text[:0], time.RFC3339)
	}
	const zoneStart = len("2006-01-02T15:04:05")
	dst = append(append(dst, '"'), c.text[:zoneStart]...)
	if nanoseconds := t.Nanosecond(); nanoseconds > 0 {
		// A leading 1 keeps the fraction's zeros, and the point then takes its place.
		point := len(dst)
		dst = strconv.AppendUint(dst, uint64(nanoseconds)+1e9, 10)
		dst[point] = '.'
		for dst[len(dst)-1] == '0' {
			dst = dst[:len(dst)-1]
		}
	}
	return append(append(dst, c.text[zoneStart:]...), '"')
}
