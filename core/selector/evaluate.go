package selector

import (
	"cmp"
	"math"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
)

// workLimit bounds an evaluation to a few milliseconds, even for a long selector over a long header.
const workLimit = 2 << 20

// A budget is the work that one evaluation has left, in bytes of text read.
// Walking the tree is free, since the selector's length already bounds it.
type budget int

// spend takes work from b and reports whether b covered it.
func (b *budget) spend(work int) bool {
	if !b.exhausted() {
		*b -= budget(work)
	}
	return !b.exhausted()
}

func (b *budget) exhausted() bool { return *b < 0 }

// A truth is a value of SQL's three-valued logic. The values are ordered so that AND is the minimum, OR the maximum and NOT the negative.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// An evaluation is one run of a selector over one message.
type evaluation struct {
	fields Fields
	budget budget
}

func (e *evaluation) condition(n *node) truth {
	switch n.op {
	case opLiteral, opField, opArithmetic:
		return compare(opEqual, e.value(n), Bool(true), &e.budget)
	case opOr:
		result := no
		for i := 0; i < len(n.args) && result != yes; i++ {
			result = max(result, e.condition(&n.args[i]))
		}
		return result
	case opAnd:
		result := yes
		for i := 0; i < len(n.args) && result != no; i++ {
			result = min(result, e.condition(&n.args[i]))
		}
		return result
	case opNot:
		return -e.condition(&n.args[0])
	case opBetween, opNotBetween:
		return e.between(n)
	case opIsNull:
		return truthOf(e.value(&n.args[0]).kind == kindNull)
	case opIn, opLike:
		return e.textTest(n)
	default:
		return compare(n.op, e.value(&n.args[0]), e.value(&n.args[1]), &e.budget)
	}
}

func (e *evaluation) value(n *node) Value {
	switch n.op {
	case opLiteral:
		return n.value
	case opField:
		if e.budget.exhausted() {
			return Value{}
		}
		return e.fields.Field(n.value.text)
	case opArithmetic:
		return e.arithmetic(n)
	}
	result := e.condition(n)
	if result == unknown {
		return Value{}
	}
	return Bool(result == yes)
}

func (e *evaluation) arithmetic(n *node) Value {
	result := e.value(&n.args[0]).asNumber(&e.budget)
	for i := 1; i < len(n.args) && result.kind != kindNull; i++ {
		op, operand := n.args[i].join, e.value(&n.args[i]).asNumber(&e.budget)
		if !e.budget.spend(extraWork(op, result, operand)) {
			return Value{}
		}
		result = calculate(op, result, operand)
	}
	return result
}

// between follows JMS in defining both forms by comparisons, so text that is no
// number satisfies neither.
func (e *evaluation) between(n *node) truth {
	v, low, high := e.value(&n.args[0]), e.value(&n.args[1]), e.value(&n.args[2])
	if n.op == opNotBetween {
		return max(compare(opLess, v, low, &e.budget), compare(opGreater, v, high, &e.budget))
	}
	return min(compare(opGreaterOrEqual, v, low, &e.budget), compare(opLessOrEqual, v, high, &e.budget))
}

// textTest evaluates IN or LIKE.
func (e *evaluation) textTest(n *node) truth {
	v := e.value(&n.args[0])
	if v.kind == kindNull {
		return unknown
	}
	if v.isStrict && v.kind != kindText {
		return no
	}
	if v.isID && n.op == opIn && n.members[message.JMSPrefix+v.text] {
		return yes
	}
	if v.isID && n.op == opLike && n.pattern.matches(message.JMSPrefix+v.text, &e.budget) {
		return yes
	}
	text := v.text
	if v.kind != kindText {
		var buf [20]byte // is short enough for the string to stay on the stack too
		text = string(v.appendSpelling(buf[:0]))
	}
	if n.op == opLike {
		return truthOf(n.pattern.matches(text, &e.budget))
	}
	return truthOf(e.budget.spend(len(text)) && n.members[text])
}

// compare applies a comparison operator, converting text to the other side's type.
func compare(op operator, a, b Value, work *budget) truth {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return unknown
	case a.kind == kindText && b.kind == kindText:
		if !work.spend(min(len(a.text), len(b.text))) {
			return unknown
		}
		if a.isID || b.isID {
			a.text, b.text = strings.TrimPrefix(a.text, message.JMSPrefix), strings.TrimPrefix(b.text, message.JMSPrefix)
		}
		return op.accepts(strings.Compare(a.text, b.text))
	case (a.isStrict || b.isStrict) && (a.kind == kindText || b.kind == kindText):
		// JMS converts no typed value to or from text, so the two are of different types.
	case a.kind == kindBool || b.kind == kindBool:
		// Booleans have no order, so two that differ satisfy only <>, as values of different types do.
		if a.asBool() == b.asBool() {
			return truthOf(op == opEqual)
		}
	default:
		a, b = a.asNumber(work), b.asNumber(work)
		if a.kind != kindNull && b.kind != kindNull {
			return op.accepts(compareNumbers(a, b))
		}
	}
	return truthOf(op == opNotEqual)
}

// accepts returns whether a comparison is true of two operands, given their order as cmp.Compare returns it.
func (op operator) accepts(order int) truth {
	switch op {
	case opEqual:
		return truthOf(order == 0)
	case opNotEqual:
		return truthOf(order != 0)
	case opLess:
		return truthOf(order < 0)
	case opLessOrEqual:
		return truthOf(order <= 0)
	case opGreater:
		return truthOf(order > 0)
	default:
		return truthOf(order >= 0)
	}
}

func compareNumbers(a, b Value) int {
	switch {
	case a.kind == kindInt && b.kind == kindInt:
		return cmp.Compare(a.integer, b.integer)
	case a.kind == kindInt:
		return compareIntToFloat(a.integer, b.float)
	case b.kind == kindInt:
		return -compareIntToFloat(b.integer, a.float)
	}
	return cmp.Compare(a.float, b.float)
}

// compareIntToFloat compares exactly, even if n is too large for a float to hold.
func compareIntToFloat(n int64, f float64) int {
	switch {
	case float64(n) != f:
		return cmp.Compare(float64(n), f)
	case f >= 1<<63:
		return -1
	}
	return cmp.Compare(n, int64(f))
}

// calculate applies an arithmetic operator to two numbers. The result is NULL if
// either is NULL, or if it is undefined.
func calculate(op operator, a, b Value) Value {
	if a.kind == kindNull || b.kind == kindNull || (op == opDivide || op == opRemainder) && b.asFloat() == 0 {
		return Value{}
	}
	if a.kind == kindInt && b.kind == kindInt {
		if n, exact := calculateInts(op, a.integer, b.integer); exact {
			return Int(n)
		}
	}
	f := calculateFloats(op, a.asFloat(), b.asFloat())
	if math.IsNaN(f) {
		return Value{}
	}
	return float(f)
}

// calculateInts reports that its result is not exact if that has overflowed.
func calculateInts(op operator, a, b int64) (n int64, exact bool) {
	switch op {
	case opAdd:
		n = a + b
		return n, (n > a) == (b > 0)
	case opSubtract:
		n = a - b
		return n, (n < a) == (b > 0)
	case opMultiply:
		n = a * b
		return n, a == 0 || n/a == b && (a != -1 || b != math.MinInt64)
	case opDivide:
		return a / b, a != math.MinInt64 || b != -1
	default:
		return a % b, true
	}
}

func calculateFloats(op operator, a, b float64) float64 {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	case opMultiply:
		return a * b
	case opDivide:
		return a / b
	default:
		return math.Mod(a, b)
	}
}

// extraWork returns what calculate costs beyond a constant. The remainder of two floats
// takes a step for each bit by which the dividend is larger than the divisor.
func extraWork(op operator, a, b Value) int {
	if op != opRemainder || a.kind != kindFloat && b.kind != kindFloat {
		return 0
	}
	_, high := math.Frexp(a.asFloat())
	_, low := math.Frexp(b.asFloat())
	return 4 * max(0, high-low)
}
