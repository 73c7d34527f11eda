package redact

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/core/internal/scan"
	"github.com/belay/belay/core/internal/typeplan"
)

// Option configures a [Redactor]. [New] reports a bad one.
type Option func(*config) error

type config struct {
	scan.Config
	names []Detector
	hook  func(Detector)
	tags  []typeplan.TagRule
}

const (
	maxKeys         = 1000
	maxPatterns     = 200
	maxMaskLen      = 64
	minPseudonymKey = 16
	// A phone number has at most 15 digits, and four are always hidden.
	maxShownDigits = 11
)

// WithKeys makes more keys sensitive. Like the built-in ones, they match as the
// last whole words of a key, in any letter case and any of snake, kebab, camel
// or dotted form: "pan" matches cardPAN and not span.
//
// There can be 1,000 keys of up to 64 bytes.
func WithKeys(keys ...string) Option {
	return func(c *config) error {
		c.Keys = append(c.Keys, keys...)
		if len(c.Keys) > maxKeys {
			return fmt.Errorf("WithKeys: more than %d keys", maxKeys)
		}
		return nil
	}
}

// WithPhoneKeys says that these keys hold phone numbers, as "phone" and "mobile"
// do. They match as those of [WithKeys] do.
//
// There can be 1,000 keys of up to 64 bytes.
func WithPhoneKeys(keys ...string) Option {
	return func(c *config) error {
		c.Phone = append(c.Phone, keys...)
		if len(c.Phone) > maxKeys {
			return fmt.Errorf("WithPhoneKeys: more than %d keys", maxKeys)
		}
		return nil
	}
}

// WithPhoneDigits sets how many digits of a phone number stay readable at its
// start and at its end. The default is 3 and 3, the custom in China is 3 and 4,
// and 0 and 0 hides every digit. At least four digits are always hidden, so a
// short number shows fewer.
func WithPhoneDigits(first, last int) Option {
	return func(c *config) error {
		if first < 0 || last < 0 || first > maxShownDigits-last {
			return fmt.Errorf("WithPhoneDigits: cannot show %d and %d digits; together they can be 0 to %d", first, last, maxShownDigits)
		}
		c.PhoneDigits = scan.PhoneDigits{First: first, Last: last}
		return nil
	}
}

// WithExemptKeys says that these keys are not sensitive. Each must be the whole
// key, or all of it after a dot, so exempting "token" leaves access_token
// masked. The other detectors still read the value.
//
// There can be 1,000 keys of up to 64 bytes.
func WithExemptKeys(keys ...string) Option {
	return func(c *config) error {
		c.Exempt = append(c.Exempt, keys...)
		if len(c.Exempt) > maxKeys {
			return fmt.Errorf("WithExemptKeys: more than %d keys", maxKeys)
		}
		return nil
	}
}

// WithPattern masks what a regular expression matches within a line or, if it
// has a capturing group, what its first group matches.
//
// The expression runs only on text that holds its longest literal, as "EMP-" in
// `EMP-\d{6}`. One with no literal runs on everything, which is slow. There can
// be 200 patterns.
func WithPattern(name Detector, expr string) Option {
	return func(c *config) error {
		// Programs had patterns with these two names before the detectors existed.
		isOlderName := name == DetectPasswordHash || name == DetectBase64
		if name == "" || slices.Contains(builtinNames(), name) && !isOlderName {
			return fmt.Errorf("WithPattern: the name %q is empty or that of a built-in detector", name)
		}
		if len(c.Patterns) == maxPatterns {
			return fmt.Errorf("WithPattern: more than %d patterns", maxPatterns)
		}
		p, err := scan.NewPattern(expr)
		if err != nil {
			return fmt.Errorf("WithPattern %q: %w", name, err)
		}
		c.Patterns = append(c.Patterns, p)
		c.names = append(c.names, name)
		return nil
	}
}

// WithDetectors switches detectors on, besides the default ones.
func WithDetectors(detectors ...Detector) Option {
	return func(c *config) error {
		set, err := detectorSet(detectors)
		c.On |= set
		return err
	}
}

// WithoutDetectors switches detectors off.
func WithoutDetectors(detectors ...Detector) Option {
	return func(c *config) error {
		set, err := detectorSet(detectors)
		c.On &^= set
		return err
	}
}

func detectorSet(detectors []Detector) (scan.Detectors, error) {
	var set scan.Detectors
	for _, d := range detectors {
		i := slices.Index(Detectors(), d)
		if i < 0 {
			return 0, fmt.Errorf("cannot switch detector %q; the choices are %v", d, Detectors())
		}
		set = set.With(scan.Switchable()[i])
	}
	return set, nil
}

// WithMask replaces secrets with mask and not "[REDACTED]". So that it can stand
// in any format without escaping, it must be 1 to 64 bytes of printable text with
// no quote, backslash, percent sign or surrounding space.
func WithMask(mask string) Option {
	return func(c *config) error {
		needsEscape := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune("\"'`\\%", r) }
		isPlainText := utf8.ValidString(mask) && mask == strings.TrimSpace(mask) && !strings.ContainsFunc(mask, needsEscape)
		if mask == "" || len(mask) > maxMaskLen || !isPlainText {
			return fmt.Errorf("WithMask: %q is not 1 to %d bytes of printable text with no quote, backslash, percent sign or surrounding space", mask, maxMaskLen)
		}
		c.Mask = mask
		return nil
	}
}

// WithPseudonyms replaces each secret with the mask and a keyed hash, as in
// "[REDACTED-9c1185a5c5e9fc54]", so that equal values can still be correlated.
// The hash is the first 8 bytes of the value's HMAC-SHA-256.
//
// The key must have at least 16 bytes, and is itself a secret: whoever has it
// can test guesses at a value.
func WithPseudonyms(key []byte) Option {
	return func(c *config) error {
		if len(key) < minPseudonymKey {
			return fmt.Errorf("WithPseudonyms: the key has %d bytes, and needs at least %d", len(key), minPseudonymKey)
		}
		c.PseudonymKey = bytes.Clone(key)
		return nil
	}
}

// WithHook calls hook for each value that is masked, with the detector that
// found it. It runs while the record is being written, so it must be quick, be
// safe for concurrent use, and not log. Several hooks run in order.
func WithHook(hook func(Detector)) Option {
	return func(c *config) error {
		if hook == nil {
			return errors.New("WithHook: the hook is nil")
		}
		if earlier := c.hook; earlier != nil {
			c.hook = func(d Detector) {
				earlier(d)
				hook(d)
			}
		} else {
			c.hook = hook
		}
		return nil
	}
}
