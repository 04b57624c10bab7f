package selector

import (
	"strconv"
	"strings"
)

type kind uint8

const (
	kindNull kind = iota
	kindText
	kindBool
	kindInt
	kindFloat
	// An opaque value, such as a property that holds bytes, is not NULL and equals nothing.
	kindOpaque
)

// A Value is what a field holds. The zero Value is NULL.
type Value struct {
	kind kind
	// isStrict says that the value has a type of its own, and is never read as one of another type.
	isStrict bool
	// isID says that the text is a message id of the gateway's, which JMS programs see behind message.JMSPrefix.
	isID    bool
	text    string
	integer int64 // also holds a boolean, as 0 or 1
	float   float64
}

// Text returns a header's text as a Value. It is read as a number or boolean
// when compared with one, and as a number in arithmetic.
func Text(s string) Value { return Value{kind: kindText, text: s} }

// Int returns n as a Value. LIKE and IN see its decimal digits.
func Int(n int64) Value { return Value{kind: kindInt, integer: n} }

// Bool returns b as a Value. LIKE and IN see "true" or "false".
func Bool(b bool) Value {
	if b {
		return Value{kind: kindBool, integer: 1}
	}
	return Value{kind: kindBool}
}

func float(f float64) Value { return Value{kind: kindFloat, float: f} }

// asBool returns v as a boolean, or NULL if it cannot be read as one.
func (v Value) asBool() Value {
	switch {
	case v.kind == kindBool:
		return Bool(v.integer != 0)
	case v.isStrict:
	case isWord(v.text, "true"):
		return Bool(true)
	case isWord(v.text, "false"):
		return Bool(false)
	}
	return Value{}
}

// asNumber returns v as an integer or float, or NULL if it is neither.
func (v Value) asNumber(b *budget) Value {
	switch v.kind {
	case kindInt, kindFloat:
		return v
	case kindText:
		if !v.isStrict {
			return readNumber(v.text, b)
		}
	}
	return Value{}
}

// asFloat returns a number as a float, which may round a large integer.
func (v Value) asFloat() float64 {
	if v.kind == kindInt {
		return float64(v.integer)
	}
	return v.float
}

// appendSpelling writes an integer or boolean as a header would hold it.
func (v Value) appendSpelling(dst []byte) []byte {
	if v.kind == kindBool {
		return strconv.AppendBool(dst, v.integer != 0)
	}
	return strconv.AppendInt(dst, v.integer, 10)
}

// isWord reports whether s is the ASCII word in any case. Comparing lengths keeps
// out the other letters that Unicode folds to ASCII ones.
func isWord(s, word string) bool {
	return len(s) == len(word) && strings.EqualFold(s, word)
}
