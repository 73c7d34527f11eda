// Package keyring encrypts stored responses and keys fingerprints.
//
// A sealed value is the line "belay-sealed/1 ID", then a 12-byte nonce and the
// AES-256-GCM ciphertext. Its key is derived by HKDF-SHA256 from the secret that
// ID names and from the record's key, so a value opens in its own record alone,
// and no AES key sees enough nonces for two to collide.
//
// Every release must open what an earlier one sealed.
package keyring

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

const magic = "belay-sealed/1 "

// keyedVersion is the first byte of a keyed fingerprint.
const keyedVersion = 0x81

// The limits on a key.
const (
	minSecretLen = 32
	maxIDLen     = 32
	maxKeys      = 8
)

// Ring is a list of keys. The first one writes, and all of them read. An empty
// ring leaves values and fingerprints as they are.
type Ring []key

type key struct {
	id      string
	root    []byte // from which each record's key is expanded
	signing []byte
}

// Add returns the ring with another key at its end.
func (r Ring) Add(id, secret string) (Ring, error) {
	isInvisible := func(c rune) bool { return c <= ' ' || c > '~' }
	switch {
	case id == "" || len(id) > maxIDLen || strings.ContainsFunc(id, isInvisible):
		return nil, fmt.Errorf("the ID %q is not 1 to %d visible ASCII characters", id, maxIDLen)
	case r.find(id) >= 0:
		return nil, fmt.Errorf("two keys have the ID %q", id)
	case len(secret) < minSecretLen:
		return nil, fmt.Errorf("the secret of %q is shorter than %d bytes", id, minSecretLen)
	case len(r) == maxKeys:
		return nil, fmt.Errorf("there are more than %d keys", maxKeys)
	}
	root, err := hkdf.Extract(sha256.New, []byte(secret), nil)
	if err != nil {
		return nil, err
	}
	signing, err := hkdf.Expand(sha256.New, root, "belay fingerprint", sha256.Size)
	return append(r, key{id, root, signing}), err
}

// Equal reports whether two rings have the same keys in the same order.
func (r Ring) Equal(other Ring) bool {
	return slices.EqualFunc(r, other, func(a, b key) bool { return a.id == b.id && hmac.Equal(a.root, b.root) })
}

func (r Ring) find(id string) int {
	return slices.IndexFunc(r, func(k key) bool { return k.id == id })
}

// Sign returns the fingerprint under the key at index i. At len(r) it returns the
// fingerprint itself, as it was stored before there were keys.
func (r Ring) Sign(i int, fingerprint []byte) []byte {
	if i == len(r) {
		return fingerprint
	}
	mac := hmac.New(sha256.New, r[i].signing)
	mac.Write(fingerprint)
	return mac.Sum([]byte{keyedVersion})
}

func (k *key) cipher(record string) (cipher.AEAD, error) {
	secret, err := hkdf.Expand(sha256.New, k.root, "belay response "+record, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal encrypts the value of the record with this key.
func (r Ring) Seal(record string, value []byte) ([]byte, error) {
	if len(r) == 0 {
		return value, nil
	}
	aead, err := r[0].cipher(record)
	if err != nil {
		return nil, err
	}
	return aead.Seal([]byte(magic+r[0].id+"\n"), nil, value, nil), nil // This AEAD draws its own nonce.
}

// Open undoes Seal. A value that is not sealed is returned as it is.
func (r Ring) Open(record string, value []byte) ([]byte, error) {
	rest, sealed := bytes.CutPrefix(value, []byte(magic))
	if !sealed {
		return value, nil
	}
	id, ciphertext, _ := bytes.Cut(rest, []byte("\n"))
	i := r.find(string(id))
	if i < 0 {
		return nil, fmt.Errorf("the value is encrypted with the unknown key %.*q", maxIDLen, id)
	}
	aead, err := r[i].cipher(record)
	if err != nil {
		return nil, err
	}
	value, err = aead.Open(nil, nil, ciphertext, nil)
	if err != nil {
		return nil, fmt.Errorf("decrypting with the key %q: %w", id, err)
	}
	return value, nil
}
