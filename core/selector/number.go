package selector

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// A decimal is the text of an unsigned number, in parts.
type decimal struct {
	whole, fraction string
	exponent        int // is clamped, far beyond what any float can use
	isInteger       bool
	size            int // is the length of the text, or 0 if there is no number
}

// scanDecimal reads as much of s as has the form 12, 1.5, 1., .5 or 1.5e-3.
func scanDecimal(s string) decimal {
	d := decimal{whole: leadingDigits(s)}
	size := len(d.whole)
	if strings.HasPrefix(s[size:], ".") {
		d.fraction = leadingDigits(s[size+1:])
		size += 1 + len(d.fraction)
	}
	if d.whole == "" && d.fraction == "" {
		return decimal{}
	}
	if size < len(s) && (s[size] == 'e' || s[size] == 'E') {
		negative, rest := cutSign(s[size+1:])
		if digits := leadingDigits(rest); digits != "" {
			for _, c := range digits {
				d.exponent = min(d.exponent*10+int(c-'0'), 1e8)
			}
			if negative {
				d.exponent = -d.exponent
			}
			size = len(s) - len(rest) + len(digits)
		}
	}
	d.size, d.isInteger = size, size == len(d.whole)
	return d
}

func leadingDigits(s string) string {
	n := 0
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return s[:n]
}

func cutSign(s string) (negative bool, rest string) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

// scientific returns d as 0.digits times ten to the power, where digits are its
// first 17 significant ones. Zero has the power 0.
func (d decimal) scientific() (digits uint64, power int) {
	whole, fraction := strings.TrimLeft(d.whole, "0"), d.fraction
	power = len(whole) + d.exponent
	if whole == "" {
		fraction = strings.TrimLeft(fraction, "0")
		if fraction == "" {
			return 0, 0
		}
		power -= len(d.fraction) - len(fraction)
	}
	for i := range 17 {
		digits *= 10
		if i < len(whole) {
			digits += uint64(whole[i] - '0')
		} else if i-len(whole) < len(fraction) {
			digits += uint64(fraction[i-len(whole)] - '0')
		}
	}
	return digits, power
}

// These are the largest float64, as scientific returns it, and the power below which every number rounds to zero.
const (
	maxFloatDigits = 17976931348623157
	maxFloatPower  = 309
	minFloatPower  = -324
)

// maxNumberBytes bounds the text that is read as a number. It has room for any float64 written out in full.
const maxNumberBytes = 1100

// readNumber reads header text as a decimal number, or returns NULL. It gives
// strconv only what that will accept, because strconv allocates its errors.
func readNumber(text string, b *budget) Value {
	if len(text) > maxNumberBytes || !b.spend(len(text)) {
		return Value{}
	}
	negative, unsigned := cutSign(text)
	d := scanDecimal(unsigned)
	if d.size == 0 || d.size < len(unsigned) {
		return Value{}
	}
	if d.isInteger && fitsInt64(d.whole, negative) {
		n, _ := strconv.ParseInt(text, 10, 64)
		return Int(n)
	}
	var f float64
	digits, power := d.scientific()
	switch {
	case power > maxFloatPower || power == maxFloatPower && digits > maxFloatDigits:
		f = math.Inf(1)
	case power >= minFloatPower:
		// For a number that is far from 1, strconv can take many microseconds to round correctly.
		b.spend(32 * max(0, power-20, -power-20))
		f, _ = strconv.ParseFloat(unsigned, 64)
	}
	if negative {
		f = -f
	}
	return float(f)
}

func fitsInt64(digits string, negative bool) bool {
	limit := "9223372036854775807"
	if negative {
		limit = "9223372036854775808"
	}
	if len(digits) < len(limit) {
		return true
	}
	digits = strings.TrimLeft(digits, "0")
	return len(digits) < len(limit) || len(digits) == len(limit) && digits <= limit
}

// numberSize returns the length of the Java number literal at the start of s, or 0 if there is none.
func numberSize(s string) int {
	d := scanDecimal(s)
	size, suffixes := d.size, "fFdD"
	switch {
	case size == 0:
		return 0
	case isHex(s):
		size, suffixes = len(s)-len(strings.TrimLeft(s[2:], "0123456789abcdefABCDEF")), "lL"
	case d.isInteger:
		suffixes = "lLfFdD"
	}
	if size < len(s) && strings.IndexByte(suffixes, s[size]) >= 0 && !nameGoesOn(s[size+1:]) {
		size++
	}
	return size
}

func isHex(s string) bool {
	return strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "0X")
}

// numberLiteral converts a number token. It takes the sign, "-" or "", because
// the least integer has no positive counterpart. If the token is faulty, expected
// says what should be in its place.
func numberLiteral(sign, text string) (v Value, expected string) {
	digits := strings.TrimRight(text, "lL")
	if isHex(digits) || digits == leadingDigits(digits) {
		n, err := strconv.ParseInt(sign+digits, 0, 64)
		switch {
		case err == nil:
			return Int(n), ""
		case errors.Is(err, strconv.ErrRange):
			return Value{}, "an integer that fits in 64 bits (quote a longer one to compare it as text)"
		case isHex(digits):
			return Value{}, "hexadecimal digits after 0x"
		default:
			return Value{}, "octal digits after the leading 0"
		}
	}
	// F does not narrow to 32 bits: x = 0.1F should match the header text 0.1.
	f, err := strconv.ParseFloat(sign+strings.TrimRight(text, "fFdD"), 64)
	if err != nil {
		return Value{}, "a number within the range of a double"
	}
	return float(f), ""
}
