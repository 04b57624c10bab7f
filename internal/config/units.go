package config

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
	tib = 1 << 40

	day = 24 * time.Hour
)

// A unit is a multiple of a byte or a nanosecond. Error messages use its first name.
type unit struct {
	factor int64
	names  []string
}

// sizeUnits are all binary, as in ActiveMQ, so a limit copied from there keeps its meaning.
var sizeUnits = []unit{
	{tib, []string{"TiB", "tb", "ti", "t"}},
	{gib, []string{"GiB", "gb", "gi", "g"}},
	{mib, []string{"MiB", "mb", "mi", "m"}},
	{kib, []string{"KiB", "kb", "ki", "k"}},
	{1, []string{"B", "byte", "bytes"}},
}

var timeUnits = []unit{
	{int64(7 * day), []string{"w", "week", "weeks"}},
	{int64(day), []string{"d", "day", "days"}},
	{int64(time.Hour), []string{"h", "hr", "hrs", "hour", "hours"}},
	{int64(time.Minute), []string{"m", "min", "mins", "minute", "minutes"}},
	{int64(time.Second), []string{"s", "sec", "secs", "second", "seconds"}},
	{int64(time.Millisecond), []string{"ms", "msec", "millis", "millisecond", "milliseconds"}},
	{int64(time.Microsecond), []string{"us", "µs"}},
	{1, []string{"ns"}},
}

var (
	term            = regexp.MustCompile(`^(\d[\d_]{0,30}(?:\.\d{1,30})?|\.\d{1,30})[\s\pZ]*(\pL+)[\s\pZ]*`)
	wholeNumber     = regexp.MustCompile(`^\d[\d_]*$`)
	bareNumber      = regexp.MustCompile(`^\d[\d_]{0,30}(\.\d{1,30})?$`)
	minutesOrMonths = regexp.MustCompile(`^\s*[\d.]+\s*M\s*$`)
)

// sum adds up at most maxTerms terms such as "1h 30m", and rounds down. A total
// that would overflow becomes math.MaxInt64, which the caller's range check rejects.
func sum(s string, units []unit, maxTerms int) (total int64, ok bool) {
	exact := new(big.Rat)
	for range maxTerms {
		match := term.FindStringSubmatch(s)
		if match == nil {
			return 0, false
		}
		number, isNumber := new(big.Rat).SetString(strings.ReplaceAll(match[1], "_", ""))
		factor := factorOf(match[2], units)
		if !isNumber || factor == 0 {
			return 0, false
		}
		exact.Add(exact, number.Mul(number, big.NewRat(factor, 1)))
		s = s[len(match[0]):]
		if s == "" {
			break
		}
	}
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	if !whole.IsInt64() {
		return math.MaxInt64, s == ""
	}
	return whole.Int64(), s == ""
}

func factorOf(typed string, units []unit) int64 {
	for _, u := range units {
		for _, name := range u.names {
			if strings.EqualFold(name, typed) {
				return u.factor
			}
		}
	}
	return 0
}

// format writes n in the largest unit that divides it.
func format(n int64, units []unit) string {
	for _, u := range units {
		if n != 0 && n%u.factor == 0 {
			return strconv.FormatInt(n/u.factor, 10) + u.names[0]
		}
	}
	return "0"
}

func formatSize(n int64) string { return format(n, sizeUnits) }

func formatDuration(d time.Duration) string { return format(int64(d), timeUnits) }

func size(minimum, maximum int64) parser[int64] {
	return func(v value) (int64, error) {
		s, negative := strings.CutPrefix(v.normalized(), "-")
		if wholeNumber.MatchString(s) {
			s += "b"
		}
		n, ok := sum(s, sizeUnits, 1)
		switch {
		case !ok:
			return 0, errors.New(`is not a size; write whole bytes, or a number with KiB, MiB, GiB or TiB, such as "16MiB" or "1.5GiB"`)
		case negative || n < minimum || n > maximum:
			return 0, fmt.Errorf("is out of range; write a size from %s to %s", formatSize(minimum), formatSize(maximum))
		}
		return n, nil
	}
}

func duration(minimum, maximum time.Duration) parser[time.Duration] {
	return func(v value) (time.Duration, error) {
		s, negative := strings.CutPrefix(v.normalized(), "-")
		if s == "0" {
			s = "0s"
		}
		n, ok := sum(s, timeUnits, len(timeUnits))
		d := time.Duration(n)
		switch {
		case bareNumber.MatchString(s) && !negative:
			return 0, fmt.Errorf(`has no unit; write "%ss" for seconds or "%sms" for milliseconds`, s, s)
		case minutesOrMonths.MatchString(v.text()):
			return 0, errors.New(`could be minutes or months; write minutes as in "5m", and months in days, as in "30d"`)
		case !ok && !negative:
			return 0, errors.New(`is not a duration; write numbers with ms, s, m, h, d or w, such as "10s" or "1h30m"`)
		case negative || d < minimum || d > maximum:
			return 0, fmt.Errorf("is out of range; write a duration from %s to %s", formatDuration(minimum), formatDuration(maximum))
		default:
			return d, nil
		}
	}
}

// lifetime accepts a duration that a message's expiry can hold, or 0, which stands for no limit.
func lifetime(v value) (time.Duration, error) {
	d, err := duration(0, maxDuration)(v)
	if d > 0 && d < time.Millisecond {
		return 0, errors.New(`is too short; write at least "1ms", or 0 for no limit`)
	}
	return d, err
}

// seconds accepts a number of seconds, or a duration that is a whole number of seconds.
func seconds(maximum int) parser[int] {
	return func(v value) (int, error) {
		if wholeNumber.MatchString(v.normalized()) {
			return integer(0, maximum)(v)
		}
		d, err := duration(0, time.Duration(maximum)*time.Second)(v)
		if err != nil || d%time.Second != 0 {
			return 0, fmt.Errorf(`is not a whole number of seconds from 0 to %d; write one such as 90 or "5m"`, maximum)
		}
		return int(d / time.Second), nil
	}
}
