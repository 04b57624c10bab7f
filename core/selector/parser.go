package selector

import "unicode/utf8"

type operator uint8

const (
	opLiteral    operator = iota // is the node's value
	opField                      // is the field that the node's value names
	opArithmetic                 // combines the args in turn, each by its own join

	// From here to opLike, a node is a condition.
	opOr
	opAnd
	opNot
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opBetween
	opNotBetween
	opIsNull
	opIn
	opLike

	// These occur only as a join.
	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder
)

// A node is an expression. A chain such as a OR b OR c, or a + b - c, is one
// node with many args, so that only nesting makes the tree deep.
type node struct {
	op      operator
	join    operator // combines the node with the args before it in a chain
	value   Value
	args    []node
	members map[string]bool // is set for opIn
	pattern *pattern        // is set for opLike
}

func apply(op operator, args ...node) node { return node{op: op, args: args} }

// kind returns the type that n has for every message, or kindNull if that depends on the message.
// All numbers count as kindFloat.
func (n *node) kind() kind {
	switch {
	case n.op == opField:
		return kindNull
	case n.op == opArithmetic || n.value.kind == kindInt:
		return kindFloat
	case n.op == opLiteral:
		return n.value.kind
	}
	return kindBool
}

// This is the grammar, from the loosest operator to the tightest:
//
//	or        = and {OR and}
//	and       = not {AND not}
//	not       = NOT not | predicate
//	predicate = sum [comparison sum | IS [NOT] NULL | [NOT] BETWEEN sum AND sum
//	            | [NOT] IN "(" string {"," string} ")" | [NOT] LIKE string [ESCAPE string]]
//	sum       = product {("+" | "-") product}
//	product   = signed {("*" | "/" | "%") signed}
//	signed    = ("+" | "-") signed | primary
//	primary   = name | string | number | TRUE | FALSE | NULL | "(" or ")"

// maxNesting bounds the stack, both in parsing and in evaluation.
const maxNesting = 200

// Each of these tables has the operators of one level of the grammar that forms a chain.
var (
	disjunction    = map[string]operator{"OR": opOr}
	conjunction    = map[string]operator{"AND": opAnd}
	additive       = map[string]operator{"+": opAdd, "-": opSubtract}
	multiplicative = map[string]operator{"*": opMultiply, "/": opDivide, "%": opRemainder}
)

var (
	keywordValues = map[string]Value{"TRUE": Bool(true), "FALSE": Bool(false), "NULL": {}}
	kindNames     = map[kind]string{kindText: "a string", kindBool: "a condition", kindFloat: "a number"}
)

type parser struct {
	lexer
	nesting int
}

// A rule parses one level of the grammar.
type rule func() (node, error)

func (p *parser) parseSelector() (node, error) {
	start := p.token.offset
	n, err := p.parseOr()
	if err != nil {
		return node{}, err
	}
	if p.token.kind != tokenEnd {
		return node{}, p.expected("an operator (such as =, <>, AND or OR) or the end")
	}
	return n, p.require(kindBool, &n, start)
}

func (p *parser) parseOr() (node, error) {
	return p.chain(opOr, disjunction, p.parseAnd)
}

func (p *parser) parseAnd() (node, error) {
	return p.chain(opAnd, conjunction, p.parseNot)
}

func (p *parser) parseNot() (node, error) {
	if !p.accept("NOT") {
		return p.parsePredicate()
	}
	n, err := p.nested(func() (node, error) { return p.typed(kindBool, p.parseNot) })
	return apply(opNot, n), err
}

func (p *parser) parseSum() (node, error) {
	return p.chain(opArithmetic, additive, p.parseProduct)
}

func (p *parser) parseProduct() (node, error) {
	return p.chain(opArithmetic, multiplicative, p.parseSigned)
}

func (p *parser) parseSigned() (node, error) {
	join, sign := opAdd, ""
	if p.accept("-") {
		join, sign = opSubtract, "-"
	} else if !p.accept("+") {
		return p.parsePrimary()
	}
	if p.token.kind == tokenNumber {
		return p.parseNumber(sign)
	}
	n, err := p.nested(func() (node, error) { return p.typed(kindFloat, p.parseSigned) })
	n.join = join
	return apply(opArithmetic, node{value: Int(0)}, n), err
}

func (p *parser) parsePrimary() (node, error) {
	t := p.token
	keywordValue, isKeywordValue := keywordValues[t.text]
	switch {
	case t.kind == tokenNumber:
		return p.parseNumber("")
	case t.kind == tokenString:
		p.next()
		return node{value: Text(t.text)}, nil
	case t.kind == tokenName && t.text != "":
		p.next()
		return node{op: opField, value: Text(t.text)}, nil
	case isKeywordValue:
		p.next()
		return node{value: keywordValue}, nil
	case p.accept("("):
		n, err := p.nested(p.parseOr)
		if err == nil && !p.accept(")") {
			err = p.expected("an operator or )")
		}
		return n, err
	}
	return node{}, p.expected("a name, a value or (")
}

func (p *parser) parseNumber(sign string) (node, error) {
	v, expected := numberLiteral(sign, p.token.text)
	if expected != "" {
		return node{}, p.expected(expected)
	}
	p.next()
	return node{value: v}, nil
}

// chain parses operands and the operators between them into one flat node. It returns a lone operand as it is.
func (p *parser) chain(op operator, joins map[string]operator, operand rule) (node, error) {
	start := p.token.offset
	first, err := operand()
	if err != nil {
		return node{}, err
	}
	if _, found := p.operatorIn(joins); !found {
		return first, nil
	}
	n := apply(op, first)
	if err := p.require(n.kind(), &first, start); err != nil {
		return node{}, err
	}
	for {
		join, found := p.operatorIn(joins)
		if !found {
			return n, nil
		}
		p.next()
		arg, err := p.typed(n.kind(), operand)
		if err != nil {
			return node{}, err
		}
		arg.join = join
		n.args = append(n.args, arg)
	}
}

// operatorIn looks the token up in a table of operators.
func (p *parser) operatorIn(table map[string]operator) (op operator, found bool) {
	op, found = table[p.token.text]
	return op, found && p.token.kind == tokenSymbol
}

// nested parses one level deeper, and refuses to go past maxNesting.
func (p *parser) nested(parse rule) (node, error) {
	if p.nesting == maxNesting {
		return node{}, p.errorAt(p.token.offset, "expected at most %d levels of nesting; use fewer parentheses, NOTs or signs", maxNesting)
	}
	p.nesting++
	defer func() { p.nesting-- }()
	return parse()
}

// typed parses an expression that must be able to have the given kind.
func (p *parser) typed(want kind, parse rule) (node, error) {
	start := p.token.offset
	n, err := parse()
	if err != nil {
		return node{}, err
	}
	return n, p.require(want, &n, start)
}

// require refuses n, which starts at offset, if no message could give it the wanted kind.
func (p *parser) require(want kind, n *node, offset int) error {
	got := n.kind()
	if got != kindNull && got != want {
		return p.errorAt(offset, "expected %s or a name, found %s", kindNames[want], kindNames[got])
	}
	return nil
}

var comparisons = map[string]operator{
	"=": opEqual, "<>": opNotEqual, "<": opLess, "<=": opLessOrEqual, ">": opGreater, ">=": opGreaterOrEqual,
}

// parsePredicate parses a sum and the test that may follow it.
func (p *parser) parsePredicate() (node, error) {
	start := p.token.offset
	left, err := p.parseSum()
	if err != nil {
		return node{}, err
	}
	if op, found := p.operatorIn(comparisons); found {
		p.next()
		return p.parseComparison(op, left, start)
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		if !p.accept("NULL") {
			return node{}, p.expected("NULL")
		}
		return negateIf(negated, apply(opIsNull, left)), nil
	}
	negated := p.accept("NOT")
	switch {
	case p.accept("BETWEEN"):
		return p.parseBetween(negated, left, start)
	case p.accept("IN"):
		n, err := p.parseIn(left, start)
		return negateIf(negated, n), err
	case p.accept("LIKE"):
		n, err := p.parseLike(left, start)
		return negateIf(negated, n), err
	case negated:
		return node{}, p.expected("BETWEEN, IN or LIKE")
	}
	return left, nil
}

func negateIf(negated bool, n node) node {
	if negated {
		return apply(opNot, n)
	}
	return n
}

func (p *parser) parseComparison(op operator, left node, start int) (node, error) {
	if op == opEqual || op == opNotEqual {
		right, err := p.parseSum()
		return apply(op, left, right), err
	}
	if err := p.require(kindFloat, &left, start); err != nil {
		return node{}, err
	}
	right, err := p.typed(kindFloat, p.parseSum)
	return apply(op, left, right), err
}

func (p *parser) parseBetween(negated bool, left node, start int) (node, error) {
	if err := p.require(kindFloat, &left, start); err != nil {
		return node{}, err
	}
	low, err := p.typed(kindFloat, p.parseSum)
	if err != nil {
		return node{}, err
	}
	if !p.accept("AND") {
		return node{}, p.expected("AND")
	}
	high, err := p.typed(kindFloat, p.parseSum)
	if negated {
		return apply(opNotBetween, left, low, high), err
	}
	return apply(opBetween, left, low, high), err
}

func (p *parser) parseIn(left node, start int) (node, error) {
	if err := p.require(kindText, &left, start); err != nil {
		return node{}, err
	}
	if !p.accept("(") {
		return node{}, p.expected("(")
	}
	n := apply(opIn, left)
	n.members = map[string]bool{}
	for more := true; more; more = p.accept(",") {
		member, err := p.parseString()
		if err != nil {
			return node{}, err
		}
		n.members[member.text] = true
	}
	if !p.accept(")") {
		return node{}, p.expected("a comma or )")
	}
	return n, nil
}

func (p *parser) parseLike(left node, start int) (node, error) {
	if err := p.require(kindText, &left, start); err != nil {
		return node{}, err
	}
	source, err := p.parseString()
	if err != nil {
		return node{}, err
	}
	escape := noEscape
	if p.accept("ESCAPE") {
		if p.token.kind != tokenString || utf8.RuneCountInString(p.token.text) != 1 {
			return node{}, p.expected("one character in single quotes")
		}
		escape, _ = utf8.DecodeRuneInString(p.token.text)
		p.next()
	}
	n := apply(opLike, left)
	n.pattern, err = compilePattern(source.text, escape)
	if err != nil {
		return node{}, p.errorAt(source.offset, "%w", err)
	}
	return n, nil
}

func (p *parser) parseString() (token, error) {
	t := p.token
	if t.kind != tokenString {
		return token{}, p.expected("a string in single quotes")
	}
	p.next()
	return t, nil
}
