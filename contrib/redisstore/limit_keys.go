package redisstore

import "sync"

// A script may only touch keys of one Cluster slot. The usual way to put keys together is
// a hash tag, but a counter's name has none and cannot change, since other releases share
// it. A tag around the whole name would move the key out of the prefix, and so out of the
// ACL that a service is likely to have.
//
// So a counter's companion is the counter's name, a label, and four letters that are
// chosen to bring the name back into the counter's slot. A slot is the low 14 bits of a
// CRC-16, and a CRC is linear: putting letters in the place of four zero bytes changes it
// by the CRC of those letters. A table gives letters for every change. If the prefix has
// a hash tag, only the tag is hashed, and the letters do no harm.

const slots = 1 << 14

// companionKey returns a key that begins with key and label, and is in key's slot. The
// label must have no braces.
func companionKey(key, label string) string {
	wanted := crc16(0, key)
	padded := crc16(crc16(wanted, label), "\x00\x00\x00\x00")
	letters := &slotLetters()[(wanted^padded)%slots]
	return key + label + string(letters[:])
}

// slotLetters returns, for each slot, four letters that hash to it.
var slotLetters = sync.OnceValue(func() *[slots][4]byte {
	var table [slots][4]byte
	for n, missing := 0, slots; missing > 0; n++ {
		var letters [4]byte
		for i, rest := 0, n; i < len(letters); i, rest = i+1, rest/26 {
			letters[i] = 'a' + byte(rest%26)
		}
		if entry := &table[crc16(0, string(letters[:]))%slots]; entry[0] == 0 {
			*entry = letters
			missing--
		}
	}
	return &table
})

// crc16 continues the XMODEM checksum crc over text.
func crc16(crc uint16, text string) uint16 {
	for i := range len(text) {
		// This divides a whole byte by the polynomial x¹⁶ + x¹² + x⁵ + 1.
		x := crc>>8 ^ uint16(text[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc
}
