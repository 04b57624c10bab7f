package selector

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"
)

// A sample is a random expression with its value, which is worked out here, with
// none of the package's code: nil, a bool, a string, a *big.Int or a float64.
type sample struct {
	text  string
	level int // how tightly its outermost operator binds
	value any
}

const (
	levelOr = iota
	levelAnd
	levelNot
	levelPredicate
	levelSum
	levelProduct
	levelPrimary
)

// at spells s with no more parentheses than an operand of that level needs.
func (s sample) at(level int) string {
	if s.level < level {
		return "(" + s.text + ")"
	}
	return s.text
}

var decimalText = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

func refNumber(v any) any {
	switch v := v.(type) {
	case *big.Int, float64:
		return v
	case string:
		n, err := strconv.ParseInt(v, 10, 64)
		if err == nil {
			return big.NewInt(n)
		}
		if decimalText.MatchString(v) {
			f, _ := strconv.ParseFloat(v, 64)
			return f
		}
	}
	return nil
}

func refExact(number any) *big.Float {
	if n, ok := number.(*big.Int); ok {
		return new(big.Float).SetInt(n)
	}
	return big.NewFloat(number.(float64))
}

func refCalculate(op string, a, b any) any {
	a, b = refNumber(a), refNumber(b)
	if a == nil || b == nil || (op == "/" || op == "%") && refExact(b).Sign() == 0 {
		return nil
	}
	i, aIsInt := a.(*big.Int)
	j, bIsInt := b.(*big.Int)
	if aIsInt && bIsInt {
		n := new(big.Int)
		if map[string]func(_, _ *big.Int) *big.Int{"+": n.Add, "-": n.Sub, "*": n.Mul, "/": n.Quo, "%": n.Rem}[op](i, j).IsInt64() {
			return n
		}
	}
	x, _ := refExact(a).Float64()
	y, _ := refExact(b).Float64()
	f := map[string]float64{"+": x + y, "-": x - y, "*": x * y, "/": x / y, "%": math.Mod(x, y)}[op]
	if !math.IsNaN(f) {
		return f
	}
	return nil
}

func refCompare(op string, a, b any) any {
	if a == nil || b == nil {
		return nil
	}
	x, aIsText := a.(string)
	y, bIsText := b.(string)
	_, aIsBool := a.(bool)
	_, bIsBool := b.(bool)
	var order int
	switch {
	case aIsText && bIsText:
		order = strings.Compare(x, y)
	case (aIsBool || bIsBool) && strings.EqualFold(fmt.Sprint(a), fmt.Sprint(b)):
		return op == "="
	case refNumber(a) == nil || refNumber(b) == nil:
		return op == "<>"
	default:
		order = refExact(refNumber(a)).Cmp(refExact(refNumber(b)))
	}
	return strings.Contains(op, []string{"<", "=", ">"}[order+1])
}

// refJoin is OR if decisive is true, and AND if it is false.
func refJoin(decisive bool, a, b any) any {
	a, b = refCompare("=", a, true), refCompare("=", b, true)
	switch {
	case a == decisive || b == decisive:
		return decisive
	case a == nil || b == nil:
		return nil
	}
	return !decisive
}

func refLike(source, text string) bool {
	expression := strings.NewReplacer("!%", "%", "!_", "_", "!!", "!", "%", ".*", "_", ".").Replace(regexp.QuoteMeta(source))
	return regexp.MustCompile("(?s)^" + expression + "$").MatchString(text)
}

// A sampler draws a message, and expressions over it.
type sampler struct {
	t       *rapid.T
	message headers
	names   []sample
}

var (
	sampleInts  = []int64{0, 1, -1, 2, 3, 10, -7, 1 << 32, 1<<53 + 1, math.MaxInt64, math.MinInt64}
	sampleTexts = []string{"", "a", "ab", "1", "2", "10", "-7", "1.0", "2.5", "1e999", "true", "False", "9223372036854775808"}
)

func pick[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

func newSampler(t *rapid.T) *sampler {
	s := &sampler{t: t, message: headers{}}
	for _, name := range []string{"a", "b", "c"} {
		var value any
		switch pick(t, "text", "text", "text", "int", "bool", "absent") {
		case "text":
			text := pick(t, sampleTexts...)
			s.message[name], value = Text(text), text
		case "int":
			n := pick(t, sampleInts...)
			s.message[name], value = Int(n), big.NewInt(n)
		case "bool":
			b := pick(t, true, false)
			s.message[name], value = Bool(b), b
		}
		s.names = append(s.names, sample{name, levelPrimary, value})
	}
	return s
}

func (s *sampler) number(depth int) sample {
	form := pick(s.t, "binary", "name", "int", "binary", "name", "float", "sign")
	switch {
	case form == "binary" && depth > 0:
		op, a, b, level := pick(s.t, "+", "-", "*", "/", "%"), s.number(depth-1), s.number(depth-1), levelProduct
		if op == "+" || op == "-" {
			level = levelSum
		}
		return sample{a.at(level) + op + b.at(level+1), level, refCalculate(op, a.value, b.value)}
	case form == "sign" && depth > 0:
		op, a := pick(s.t, "+", "-"), s.number(depth-1)
		return sample{op + a.at(levelPrimary), levelPrimary, refCalculate(op, new(big.Int), a.value)}
	case form == "name":
		return pick(s.t, s.names...)
	case form == "float":
		f := pick(s.t, 0, 1, 2.5, -0.5, 1<<53, 1<<63, 1e308)
		return sample{strconv.FormatFloat(f, 'e', -1, 64), levelPrimary, f}
	}
	n := pick(s.t, sampleInts...)
	return sample{fmt.Sprintf(pick(s.t, "%d", "%dL", "%#x", "%#o"), n), levelPrimary, big.NewInt(n)}
}

func (s *sampler) condition(depth int) sample {
	if depth == 0 {
		return pick(s.t, s.names[0], s.names[1], sample{"TRUE", levelPrimary, true}, sample{"false", levelPrimary, false}, sample{"NULL", levelPrimary, nil})
	}
	switch pick(s.t, "predicate", "or", "and", "not", "equal", "predicate") {
	case "or":
		a, b := s.condition(depth-1), s.condition(depth-1)
		return sample{a.at(levelOr) + " OR " + b.at(levelOr), levelOr, refJoin(true, a.value, b.value)}
	case "and":
		a, b := s.condition(depth-1), s.condition(depth-1)
		return sample{a.at(levelAnd) + " AND " + b.at(levelAnd), levelAnd, refJoin(false, a.value, b.value)}
	case "not":
		a := s.condition(depth - 1)
		return sample{"NOT " + a.at(levelNot), levelNot, refCompare("<>", a.value, true)}
	case "equal":
		op, a, b := pick(s.t, "=", "<>"), s.condition(depth-1), s.condition(depth-1)
		return sample{a.at(levelSum) + op + b.at(levelSum), levelPredicate, refCompare(op, a.value, b.value)}
	}
	text, value := s.predicate()
	return sample{text, levelPredicate, value}
}

func (s *sampler) predicate() (text string, value any) {
	name, not := pick(s.t, s.names...), pick(s.t, "", " NOT")
	var holds bool
	switch pick(s.t, "compare", "between", "compare", "string", "null", "in", "like") {
	case "compare":
		op, a, b := pick(s.t, "=", "<>", "<", "<=", ">", ">="), s.number(2), s.number(2)
		return a.text + op + b.text, refCompare(op, a.value, b.value)
	case "between":
		a, low, high := s.number(1), s.number(1), s.number(1)
		text = a.text + not + " BETWEEN " + low.text + " AND " + high.text
		if not == "" {
			return text, refJoin(false, refCompare(">=", a.value, low.value), refCompare("<=", a.value, high.value))
		}
		return text, refJoin(true, refCompare("<", a.value, low.value), refCompare(">", a.value, high.value))
	case "string":
		op, literal := pick(s.t, "=", "<>"), pick(s.t, sampleTexts...)
		return name.text + op + "'" + literal + "'", refCompare(op, name.value, literal)
	case "null":
		return name.text + " IS" + not + " NULL", (name.value == nil) == (not == "")
	case "in":
		members := rapid.SliceOfN(rapid.SampledFrom(sampleTexts), 1, 6).Draw(s.t, "members")
		text, holds = " IN ('"+strings.Join(members, "','")+"')", slices.Contains(members, fmt.Sprint(name.value))
	case "like":
		source := pick(s.t, "%", "_", "1%", "%e", "%._%", "a_")
		text, holds = " LIKE '"+source+"'", refLike(source, fmt.Sprint(name.value))
	}
	if name.value != nil {
		value = holds == (not == "")
	}
	return name.text + not + text, value
}
