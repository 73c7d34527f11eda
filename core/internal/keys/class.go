// Package keys decides, from its name alone, whether a field holds a secret.
//
// A name is read as words, in any letter case and with any punctuation. It is
// sensitive when it ends in a phrase of the vocabulary, as db_password does.
// Words after the phrase are of three kinds. A neutral word changes nothing
// (password_hash), a harmless word makes the name that of another thing
// (password_policy), and any other word is taken for a qualifier that says
// which secret this is (password_replica).
package keys

// Class is what a name says about its value. Zero means nothing.
type Class uint16

// At most one of Secret, Phone and Exempt is set. The bits from Chosen to Code
// say more about a Secret.
const (
	Secret Class = 1 << iota
	Phone
	Exempt // the user said that this name is not sensitive

	Chosen    // people pick the value, so it can be an ordinary word
	Counted   // a number or an object is a count or a report: tokens=812
	Vague     // often a status and not a secret: auth=ok
	Header    // the value has several parts: Authorization, Cookie
	Grouped   // the value can be digits in groups: a card number
	Dir       // the shell's PWD, when the value is a path
	Qualified // other words follow the sensitive phrase: API_KEY_BILLING
	Generated // only a value that looks generated is a secret: signature
	Code      // the value is a few digits: a PIN, a one-time code

	Lead  // the name begins a sensitive phrase, as "card" does
	Plain // the name's own text holds no secret
	// Dependent is set if another field can make this one sensitive, as "name" does for "value".
	Dependent

	// Sensitive is the classes whose values are masked.
	Sensitive = Secret | Phone
)

// Is reports whether c has any of the bits in flags.
func (c Class) Is(flags Class) bool { return c&flags != 0 }

// Ordinary reports whether a name of this class has no bearing on what is masked.
func (c Class) Ordinary() bool { return c&(Sensitive|Plain|Dependent) == Plain }
