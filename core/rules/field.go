package rules

// field is one thing that a rule can ask about. The signals come first, in order of how
// rarely rules share a value. The fields that confine a rule follow.
type field uint8

const (
	account field = iota
	bankCard
	nickname
	ip
	location
	route
	method
	numFields
)

var fieldNames = [numFields]string{"accounts", "bank_cards", "nicknames", "ips", "locations", "routes", "methods"}

type fieldSet uint8

const (
	allFields    fieldSet = 1<<numFields - 1
	signalFields fieldSet = 1<<route - 1
)

func (f field) bit() fieldSet       { return 1 << f }
func (s fieldSet) has(f field) bool { return s&f.bit() != 0 }

func (r *Rule) lists() [numFields][]string {
	return [...][]string{
		account:  r.Accounts,
		bankCard: r.BankCards,
		nickname: r.Nicknames,
		ip:       r.IPs,
		location: r.Locations,
		route:    r.Routes,
		method:   r.Methods,
	}
}

// value stands for one normalised value of a policy: its field, and its number
// among that field's values. Values sort by field.
type value uint32

const numberBits = 29

func valueOf(f field, n uint32) value { return value(f)<<numberBits | value(n) }
func (v value) field() field          { return field(v >> numberBits) }
func (v value) number() uint32        { return uint32(v) & (1<<numberBits - 1) }
