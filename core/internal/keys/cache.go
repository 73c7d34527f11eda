package keys

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

// Cache remembers the classes of recent names without locking or allocating.
//
// A slot holds a class and 48 bits of the name's hash; its place gives 12 more.
// The hash has a random seed, so a collision cannot be arranged.
type Cache struct {
	classify func(name string) Class
	seed     maphash.Seed
	salt     [3]uint64
	slots    [slotCount]atomic.Uint64
}

const (
	slotCount = 1 << 12
	classBits = 16
	classMask = 1<<classBits - 1
)

// NewCache returns a cache in front of classify.
func NewCache(classify func(name string) Class) *Cache {
	//nolint:gosec // The runtime's generator is ChaCha8, seeded by the system.
	return &Cache{classify: classify, seed: maphash.MakeSeed(), salt: [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64()}}
}

// Class returns the class of name.
func (c *Cache) Class(name string) Class {
	// Most names are short. Their bytes fit in two words, which one multiplication mixes.
	var a, b uint64
	switch n := len(name); {
	case n > 16:
		a = maphash.String(c.seed, name)
	case n >= 8:
		a, b = binary.LittleEndian.Uint64([]byte(name[:8])), binary.LittleEndian.Uint64([]byte(name[n-8:]))
	case n >= 4:
		a, b = uint64(binary.LittleEndian.Uint32([]byte(name[:4]))), uint64(binary.LittleEndian.Uint32([]byte(name[n-4:])))
	case n > 0:
		a = uint64(name[0]) | uint64(name[n/2])<<8 | uint64(name[n-1])<<16
	}
	hi, lo := bits.Mul64(a^c.salt[0], b^c.salt[1])
	h := hi ^ lo + uint64(len(name))*c.salt[2]
	slot := &c.slots[h%slotCount]
	if v := slot.Load(); (v^h)>>classBits == 0 {
		return Class(v & classMask)
	}
	class := c.classify(name)
	slot.Store(h&^classMask | uint64(class))
	return class
}
