package rpcwire

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"io"
)

// A frame is one byte of flags, a length of four bytes, and a payload of that length.
const prefixLen = 5

// The flags of a frame.
const (
	compressed      = 0x01
	connectLastFlag = 0x02
	webTrailersFlag = 0x80
)

// maxLastFrame is the size of the largest last frame whose status can be read.
const maxLastFrame = 512 << 10

// frames follows the frames of a response, however its bytes are cut into writes. It skips
// the messages, and keeps the last frame, which has the call's status.
type frames struct {
	// lastFlag marks the last frame. It is zero in gRPC, where no frame has the status.
	lastFlag byte

	prefix   []byte // as much of the next frame's prefix as has come
	skip     int64  // what remains of the present message
	messages int    // that have begun
	last     []byte // the last frame, from its flags on; nil until it begins
}

// add takes the next bytes of the response, and returns how many of them come before the
// last frame.
func (f *frames) add(p []byte) (before int) {
	for f.last == nil && before < len(p) {
		atFrameStart := f.skip == 0 && len(f.prefix) == 0
		switch {
		case atFrameStart && p[before]&f.lastFlag != 0:
			f.last = []byte{}
		case f.skip > 0:
			skipped := min(f.skip, int64(len(p)-before))
			f.skip -= skipped
			before += int(skipped)
		default:
			f.addToPrefix(p[before])
			before++
		}
	}
	if f.last != nil {
		room := prefixLen + maxLastFrame - len(f.last)
		f.last = append(f.last, p[before:min(len(p), before+room)]...)
	}
	return before
}

func (f *frames) addToPrefix(b byte) {
	f.prefix = append(f.prefix, b)
	if len(f.prefix) == prefixLen {
		f.skip = int64(binary.BigEndian.Uint32(f.prefix[1:]))
		f.prefix = f.prefix[:0]
		f.messages++
	}
}

// cutFrame returns the payload of the first frame in data, without its compression, and what
// follows the frame. It returns false if the frame is not whole, is compressed with anything
// but gzip, or would unpack to more than limit bytes.
func cutFrame(data []byte, limit int64) (payload, rest []byte, ok bool) {
	if len(data) < prefixLen {
		return nil, nil, false
	}
	end := prefixLen + int64(binary.BigEndian.Uint32(data[1:]))
	if end > int64(len(data)) {
		return nil, nil, false
	}
	payload, rest = data[prefixLen:end], data[end:]
	if data[0]&compressed == 0 {
		return payload, rest, true
	}
	payload, ok = gunzip(payload, limit)
	return payload, rest, ok
}

func appendFrame(dst []byte, flags byte, payload []byte) []byte {
	dst = append(dst, flags)
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(payload)))
	return append(dst, payload...)
}

func gunzip(data []byte, limit int64) ([]byte, bool) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, false
	}
	plain, err := io.ReadAll(io.LimitReader(reader, limit+1))
	return plain, err == nil && int64(len(plain)) <= limit
}

// base64Decoder decodes the body of gRPC-Web's text form. A server pads that body wherever
// it flushes, so each group of four characters is decoded by itself.
type base64Decoder struct{ pending []byte }

func (d *base64Decoder) decode(text []byte) []byte {
	const groupLen = 4
	var plain []byte
	text = append(d.pending, text...)
	for ; len(text) >= groupLen; text = text[groupLen:] {
		// A malformed group adds nothing. The status is then missed, which counts as a failure.
		plain, _ = base64.StdEncoding.AppendDecode(plain, text[:groupLen])
	}
	d.pending = bytes.Clone(text)
	return plain
}
