package scan

// Detector identifies what found a secret. It is the unit that users switch on
// and off, and that reports name. The user's patterns are numbered from
// Patterns up.
type Detector uint8

// Patterns is the number of the user's first pattern.
const Patterns Detector = 32

// availability says whether a detector is on unless the user says otherwise.
type availability uint8

const (
	onByDefault availability = iota
	offByDefault
	alwaysOn
)

// detectorInfo describes a built-in detector.
type detectorInfo struct {
	name string
	availability
}

// builtin is indexed by Detector. It is complete once the package is initialised.
var builtin []detectorInfo

// newDetector declares a built-in detector. Each is declared in the file that
// holds its matcher.
func newDetector(name string, a availability) Detector {
	builtin = append(builtin, detectorInfo{name, a})
	return Detector(len(builtin) - 1)
}

// These detectors have no matcher, and cannot be switched off.
var (
	// Value is the detector of known values.
	Value = newDetector("value", alwaysOn)
	// Tag is the detector of struct tags.
	Tag = newDetector("tag", alwaysOn)
	// Limit is the detector of input past a limit, or whose marshaller panicked.
	Limit = newDetector("limit", alwaysOn)
)

// Name returns the name of a built-in detector, or "" if d is not one.
func (d Detector) Name() string {
	if int(d) >= len(builtin) {
		return ""
	}
	return builtin[d].name
}

// Switchable returns the detectors that can be switched on and off.
func Switchable() []Detector {
	var list []Detector
	var seen Detectors
	for _, m := range matchers {
		if builtin[m.detector].availability != alwaysOn && !seen.Has(m.detector) {
			list = append(list, m.detector)
			seen = seen.With(m.detector)
		}
	}
	return list
}

// Detectors is a set of built-in detectors.
type Detectors uint32

// Defaults returns the detectors that are on unless the user says otherwise.
func Defaults() Detectors {
	var set Detectors
	for d, info := range builtin {
		if info.availability != offByDefault {
			set = set.With(Detector(d))
		}
	}
	return set
}

// Has reports whether d is in the set.
func (s Detectors) Has(d Detector) bool { return s>>d&1 != 0 }

// With returns the set with d in it.
func (s Detectors) With(d Detector) Detectors { return s | 1<<d }
