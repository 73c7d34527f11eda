package ratelimit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"net/netip"

	"github.com/belay/belay/core/internal/nat64"
)

// Key is whose spending is counted. Its parts can be any text, of any length.
type Key struct {
	// Tenant chooses the limit; see [WithTenantLimits]. Tenants share no counters.
	Tenant string
	// Name is who within the tenant: an account, an [IPName], or anything else.
	// Empty is the tenant as a whole.
	Name string
}

// IPName returns the name for an address in a [Key]. An IPv6 address counts as its
// /64, all of which one client usually has. A NAT64 address counts as the global IPv4
// address inside it. All invalid addresses share one name.
func IPName(addr netip.Addr) string {
	buf := append(make([]byte, 0, 48), "ip:"...)
	addr = nat64.Unwrap(addr.Unmap())
	if addr.Is6() {
		network, _ := addr.Prefix(64) // It has 64 bits.
		return string(network.AppendTo(buf))
	}
	return string(addr.AppendTo(buf))
}

// counterID stands for a key and an algorithm, in a fixed size and with none of the
// key's text.
type counterID [sha256.Size / 2]byte

// id is a stored format: every instance and every release finds a counter by it.
func (k Key) id(a Algorithm) counterID {
	buf := append(make([]byte, 0, 256), byte(a))
	buf = binary.AppendUvarint(buf, uint64(len(k.Tenant)))
	sum := sha256.Sum256(append(append(buf, k.Tenant...), k.Name...))
	return counterID(sum[:])
}

// localID is id for a counter that never leaves this process. Two hashes with secret seeds keep
// keys apart as SHA-256 does, and are much quicker.
func (k Key) localID(a Algorithm, seeds *[2]maphash.Seed) (id counterID) {
	binary.LittleEndian.PutUint64(id[:8], maphash.Comparable(seeds[0], k))
	binary.LittleEndian.PutUint64(id[8:], maphash.Comparable(seeds[1], k))
	id[0] ^= byte(a)
	return id
}

// in returns the counter's name in a store, among those of a limiter.
func (id counterID) in(limiter string) string {
	buf := append(append(make([]byte, 0, maxNameLen+1+2*len(id)), limiter...), ':')
	return string(hex.AppendEncode(buf, id[:]))
}
