package grpcmw

import (
	"context"
	"encoding/base64"
	"net/textproto"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/belay/belay/core/request"
)

// incomingHeader returns the call's metadata by canonical names.
func incomingHeader(ctx context.Context) map[string][]string {
	md, _ := metadata.FromIncomingContext(ctx)
	delete(md, ":authority")

	// md is a copy already. To save making a second map, its entries are taken out, and put back
	// under their new names.
	type entry struct {
		key    string
		values []string
	}
	entries := make([]entry, 0, 16)
	for key, values := range md {
		entries = append(entries, entry{key, values})
	}
	clear(md)
	for _, e := range entries {
		md[textproto.CanonicalMIMEHeaderKey(e.key)] = e.values
	}
	return md
}

// ownMetadata is what Belay itself tells the client, such as the call's ID.
type ownMetadata metadata.MD

func (m ownMetadata) get(name string) string {
	return strings.Join(metadata.MD(m).Get(name), ", ")
}

// set replaces the value of a name. An empty value removes the name.
func (m ownMetadata) set(name, value string) {
	if value == "" {
		metadata.MD(m).Delete(name)
	} else {
		metadata.MD(m).Set(name, value)
	}
}

// send puts the metadata in the header if that is asked for and still possible, and otherwise in
// the trailer.
func (m ownMetadata) send(ctx context.Context, inHeader bool) {
	if inHeader && grpc.SetHeader(ctx, metadata.MD(m)) == nil {
		return
	}
	_ = grpc.SetTrailer(ctx, metadata.MD(m)) // It fails only if the call has ended.
}

// heldMetadata is a [grpc.ServerTransportStream] that keeps the header and the trailer of a
// response, and sends neither.
type heldMetadata struct {
	method string

	mu      sync.Mutex // A handler can set metadata from several goroutines.
	header  metadata.MD
	trailer metadata.MD
}

func (h *heldMetadata) Method() string { return h.method }

func (h *heldMetadata) SetHeader(md metadata.MD) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.header = metadata.Join(h.header, md)
	return nil
}

func (h *heldMetadata) SendHeader(md metadata.MD) error { return h.SetHeader(md) }

func (h *heldMetadata) SetTrailer(md metadata.MD) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trailer = metadata.Join(h.trailer, md)
	return nil
}

// send passes the metadata on to the stream in ctx. That fails only if the call has ended.
func (h *heldMetadata) send(ctx context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = grpc.SetHeader(ctx, h.header)
	_ = grpc.SetTrailer(ctx, h.trailer)
}

// binarySuffix ends the name of metadata whose values are bytes. In a header they are in base64,
// as they are on the wire.
const binarySuffix = "-bin"

// asHeader returns the metadata as the header of a [request.Response].
func (h *heldMetadata) asHeader() map[string][]string {
	h.mu.Lock()
	defer h.mu.Unlock()
	header := make(map[string][]string)
	for prefix, md := range map[string]metadata.MD{"": h.header, request.TrailerPrefix: h.trailer} {
		for key, values := range md {
			name := prefix + textproto.CanonicalMIMEHeaderKey(key)
			for _, value := range values {
				if strings.HasSuffix(key, binarySuffix) {
					value = base64.RawStdEncoding.EncodeToString([]byte(value))
				}
				header[name] = append(header[name], value)
			}
		}
	}
	return header
}

// replace is the reverse of asHeader.
func (h *heldMetadata) replace(header map[string][]string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.header, h.trailer = metadata.MD{}, metadata.MD{}
	for name, values := range header {
		md := h.header
		key, isTrailer := strings.CutPrefix(name, request.TrailerPrefix)
		if isTrailer {
			md = h.trailer
		}
		key = strings.ToLower(key)
		for _, value := range values {
			if strings.HasSuffix(key, binarySuffix) {
				decoded, _ := base64.RawStdEncoding.DecodeString(value) // asHeader encoded it.
				value = string(decoded)
			}
			md.Append(key, value)
		}
	}
}
