package rulefile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// An expiry is read in three steps. The time of day, with its offset, is cut out first,
// since a colon marks it. The words that are left must be a month, a weekday or UTC. The
// numbers that are left are then put in order by where the four-digit year stands.
//
// Nothing is guessed: a text with two readings is refused, since a ban would otherwise
// end months early in silence.

const dateExample = "such as 2027-03-25 or 2027-03-25T14:30:00+01:00"

var (
	errNotDate   = errors.New("is not a date " + dateExample)
	errShortYear = errors.New("needs a day, a month and a year of four digits, " + dateExample)
	errRelative  = errors.New("would move each time that the file is read; write a date " + dateExample)
	errNever     = errors.New("is not a date; leave the field out for a rule that never expires")
	errNumber    = errors.New("is a bare number, as Unix and spreadsheets keep dates; write a date " + dateExample)
	errNoSuchDay = errors.New("is not a day in the calendar")
	errBadClock  = errors.New("has a time of day or an offset that does not exist")
	errWeekday   = errors.New("names a weekday that is not that date's")

	clockPattern = regexp.MustCompile(`(?:^|[ t,])(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?: ?([ap])\.?m\b\.?)?| ?([ap])\.?m\b\.?)` +
		`(?: ?(?:utc|gmt)?([+-])(\d{1,2})(?::?(\d\d))?\b)?`)
	compactPattern  = regexp.MustCompile(`^((?:19|2\d)\d\d)(\d\d)(\d\d)(?:t(\d\d)(\d\d)(\d\d)(.*))?$`)
	numberPattern   = regexp.MustCompile(`^\d+(?:[.,]\d+)?$`)
	relativePattern = regexp.MustCompile(`^(?:now|today|tomorrow|next .*|in .*|p[\dt]\w+|\+?(?:\d+ ?(?:[smhdwy]|(?:sec|min|hour|day|week|month|year)[a-z]*) ?)+)$`)
	tokenPattern    = regexp.MustCompile(`\d+|\pL+`)
)

// parseExpiry reads a date, with or without a time of day. With no time it is the start
// of the day, and with no offset it is in UTC. Its error continues a sentence about text.
func parseExpiry(text string) (time.Time, error) {
	text = plainDate(text)
	if m := compactPattern.FindStringSubmatch(text); m != nil {
		text = m[1] + "-" + m[2] + "-" + m[3]
		if m[4] != "" {
			text += " " + m[4] + ":" + m[5] + ":" + m[6] + m[7]
		}
	}
	switch {
	case slices.Contains([]string{"never", "none", "no", "false", "forever"}, text):
		return time.Time{}, errNever
	case numberPattern.MatchString(text):
		return time.Time{}, errNumber
	case relativePattern.MatchString(text):
		return time.Time{}, errRelative
	}
	text, sinceMidnight, err := cutClock(text)
	if err != nil {
		return time.Time{}, err
	}
	day, err := parseDay(text)
	if err != nil {
		return time.Time{}, err
	}
	return day.Add(sinceMidnight), nil
}

// plainDate lowers the case, and undoes the spaces, dashes and wide digits that word
// processors and input methods put in.
func plainDate(text string) string {
	text = strings.Map(func(c rune) rune {
		if unicode.Is(unicode.Dash, c) {
			return '-'
		}
		return unicode.ToLower(c)
	}, norm.NFKC.String(text))
	return strings.Join(strings.Fields(text), " ")
}

// cutClock takes the time of day out of text, and returns it as the time since midnight
// in UTC, which can be negative or more than a day.
func cutClock(text string) (rest string, sinceMidnight time.Duration, err error) {
	m := clockPattern.FindStringSubmatch(text)
	if m == nil {
		return text, 0, nil
	}
	hour, minute, second := number(m[1]), number(m[2]), number(m[3])
	nanos := number((m[4] + "000000000")[:9])
	offsetHours, offsetMinutes := number(m[8]), number(m[9])
	if half := m[5] + m[6]; half != "" {
		if hour < 1 || hour > 12 {
			return "", 0, errBadClock
		}
		hour %= 12
		if half == "p" {
			hour += 12
		}
	}
	sinceMidnight = time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(nanos)
	if sinceMidnight > 24*time.Hour || minute > 59 || second > 59 || offsetHours > 14 || offsetMinutes > 59 {
		return "", 0, errBadClock
	}
	offset := time.Duration(offsetHours*60+offsetMinutes) * time.Minute
	if m[7] == "-" {
		offset = -offset
	}
	return strings.Replace(text, m[0], " ", 1), sinceMidnight - offset, nil
}

// number reads a run of digits. It is zero for none.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// fillers are the words that a date can have and that do not change its meaning.
var fillers = []string{"st", "nd", "rd", "th", "of", "the", "at", "z", "utc", "gmt", "年", "月", "日", "년", "월", "일"}

// parseDay returns the start, in UTC, of the day that text names.
func parseDay(text string) (time.Time, error) {
	var (
		numbers []string
		month   int
		weekday = -1
	)
	for _, token := range tokenPattern.FindAllString(text, -1) {
		namedMonth := indexOfName(token, 12, func(i int) string { return time.Month(i + 1).String() })
		namedWeekday := indexOfName(token, 7, func(i int) string { return time.Weekday(i).String() })
		switch {
		case '0' <= token[0] && token[0] <= '9':
			numbers = append(numbers, token)
		case namedMonth >= 0 && month == 0:
			month = namedMonth + 1
		case namedWeekday >= 0 && weekday < 0:
			weekday = namedWeekday
		case !slices.Contains(fillers, token):
			return time.Time{}, fmt.Errorf("has %.20q, which is neither an English month nor UTC; write a date with an offset, %s", token, dateExample)
		}
	}
	year, month, day, err := arrange(numbers, month)
	if err != nil {
		return time.Time{}, err
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	switch {
	case year < 1970 || int(date.Month()) != month || date.Day() != day:
		return time.Time{}, errNoSuchDay
	case weekday >= 0 && int(date.Weekday()) != weekday:
		return time.Time{}, errWeekday
	}
	return date, nil
}

// indexOfName returns which of n names word is or abbreviates, or -1.
func indexOfName(word string, n int, name func(int) string) int {
	for i := range n {
		if len(word) >= 3 && strings.HasPrefix(strings.ToLower(name(i)), word) {
			return i
		}
	}
	return -1
}

// arrange says which of a date's numbers is which. namedMonth is zero if the month is one
// of the numbers.
func arrange(numbers []string, namedMonth int) (year, month, day int, err error) {
	wanted := 3
	if namedMonth != 0 {
		wanted = 2
	}
	yearAt := slices.IndexFunc(numbers, func(digits string) bool { return len(digits) == 4 })
	switch {
	case len(numbers) == 0 || len(numbers) > wanted:
		return 0, 0, 0, errNotDate
	case len(numbers) < wanted || yearAt < 0:
		return 0, 0, 0, errShortYear
	}
	year = number(numbers[yearAt])
	switch {
	case namedMonth != 0:
		return year, namedMonth, number(numbers[1-yearAt]), nil
	case yearAt == 0:
		return year, number(numbers[1]), number(numbers[2]), nil
	case yearAt == 1:
		return 0, 0, 0, errNotDate
	}
	first, second := number(numbers[0]), number(numbers[1])
	if first != second && max(first, second) <= 12 {
		return 0, 0, 0, fmt.Errorf("could have the day or the month first; write %d-%02d-%02d or %[1]d-%02[3]d-%02[2]d", year, second, first)
	}
	return year, min(first, second), max(first, second), nil
}
