package selector

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxHintedBytes bounds the work of a hint. A longer selector was not typed by a person.
const maxHintedBytes = 2048

// piecePattern cuts a selector as its writer probably saw it, so that order-no and == are one piece each.
var piecePattern = regexp.MustCompile(`'(?:[^']|'')*'|"(?:[^"]|"")*"|‘[^’]*’|“[^”]*”|` + "`[^`]*`" +
	`|[\pL\pM\pN_$]+(?:[-.:@/][\pL\pM\pN_$]+)*|[=!]=+|=[<>]|<>|[<>]=|&&|\|\||\S`)

var (
	hyphenatedName = regexp.MustCompile(`^[\pL_$][^/:@]*-\pN*\pL[^/:@]*$`)
	octalNumber    = regexp.MustCompile(`^0[0-9]+$`)
	startsWord     = regexp.MustCompile(`^[\pL\pN_$]`)
)

// foreignOperators gives the operators of other languages their spelling in a selector.
var foreignOperators = map[string]string{
	"==": "=", "===": "=", "!=": "<>", "!==": "<>", "=>": ">=", "=<": "<=", "&&": "AND", "||": "OR", "!": "NOT",
}

// Hint says why a selector probably does not mean what its writer meant, and how to write that. It returns "" if it
// sees no such mistake. A hint never changes what a selector means.
func Hint(text string) string {
	if len(text) > maxHintedBytes {
		return ""
	}
	// A hint is one line of valid text, since it may end up in a header or on a terminal.
	text = strings.Map(spaceForControl, text)
	p := proofreader{}
	spans := piecePattern.FindAllStringIndex(text, -1)
	for _, span := range spans {
		p.pieces = append(p.pieces, text[span[0]:span[1]])
	}
	for i := range p.pieces {
		p.check(i)
	}
	if len(p.reasons) == 0 {
		return ""
	}
	reasons := strings.Join(p.reasons, "; ")
	corrected := p.join(text, spans)
	if _, err := parse(corrected); err != nil {
		return reasons
	}
	return reasons + "; you may mean: " + corrected
}

func spaceForControl(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

// A proofreader corrects the pieces of a selector from left to right, and notes why.
type proofreader struct {
	pieces  []string
	reasons []string
	// isInList says that the piece at hand is between the parentheses of IN.
	isInList bool
}

// maxReasons keeps a hint short. The corrected selector shows the other mistakes.
const maxReasons = 3

func (p *proofreader) correct(i int, right, format string, args ...any) {
	p.pieces[i] = right
	reason := fmt.Sprintf(format, args...)
	if len(p.reasons) < maxReasons && !slices.Contains(p.reasons, reason) {
		p.reasons = append(p.reasons, reason)
	}
}

// at returns a piece in upper case, or "" beyond either end.
func (p *proofreader) at(i int) string {
	if i < 0 || i >= len(p.pieces) {
		return ""
	}
	return strings.ToUpper(p.pieces[i])
}

func (p *proofreader) check(i int) {
	piece, before := p.pieces[i], p.at(i-1)
	p.isInList = piece == "(" && before == "IN" || p.isInList && piece != ")"
	followsEquality := before == "=" || before == "<>"
	operator, isForeign := foreignOperators[piece]
	switch {
	case isForeign:
		p.correct(i, operator, "%s is written %s", piece, operator)
	case followsEquality && p.at(i) == "NULL":
		test := map[string]string{"=": "IS", "<>": "IS NOT"}[before]
		p.correct(i-1, test, "%s NULL is never true, and is written %s NULL", before, test)
	case before == "LIKE":
		p.checkValue(i)
		p.checkPattern(i)
	case p.isInList, before == "ESCAPE", followsEquality && !isLiteral(p.at(i-2)) && !isArithmetic(p.at(i+1)):
		p.checkValue(i)
	default:
		p.checkName(i)
	}
}

// checkValue is for a piece that stands where text is expected.
func (p *proofreader) checkValue(i int) {
	piece := p.pieces[i]
	inner, quote := unquote(piece)
	right := "'" + strings.ReplaceAll(inner, "'", "''") + "'"
	switch {
	case quote == '\'':
	case quote == '"':
		p.correct(i, right, "%s in double quotes is the name of a header, and text is written %s", piece, right)
	case quote != 0:
		p.correct(i, right, "text takes straight single quotes, as in %s", right)
	case octalNumber.MatchString(piece):
		p.correct(i, right, "%s is an octal number, and text is written %s", piece, right)
	case startsWord.MatchString(piece) && !isLiteral(piece) && !slices.Contains(keywords[:], p.at(i)) && !strings.HasPrefix(piece, "JMS"):
		p.correct(i, right, "%s without quotes is not text, which is written %s", piece, right)
	}
}

func (p *proofreader) checkPattern(i int) {
	piece := p.pieces[i]
	if strings.HasPrefix(piece, "'") && strings.ContainsAny(piece, "*?") && !strings.Contains(piece, "%") {
		p.correct(i, strings.NewReplacer("*", "%", "?", "_").Replace(piece), "the wildcards of LIKE are %% and _, not * and ?")
	}
}

// checkName is for a piece that may be meant as the name of a header.
func (p *proofreader) checkName(i int) {
	piece := p.pieces[i]
	inner, quote := unquote(piece)
	right := `"` + strings.ReplaceAll(inner, `"`, `""`) + `"`
	isComparedWithLiteral := slices.Contains([]string{"=", "==", "<>", "!=", "<", "<=", ">", ">=", "LIKE"}, p.at(i+1)) && isLiteral(p.at(i+2))
	switch {
	case quote == 0 && hyphenatedName.MatchString(piece):
		p.correct(i, right, "%s is a subtraction, and the header of that name is written %s", piece, right)
	case quote == '\'' && isComparedWithLiteral:
		p.correct(i, right, "%s in single quotes is text, and the header of that name is written %s", piece, right)
	case quote != 0 && quote != '\'' && quote != '"':
		p.correct(i, right, "a name takes straight double quotes, as in %s", right)
	}
}

// join puts the pieces back between the spaces of the text that they were cut from.
func (p *proofreader) join(text string, spans [][]int) string {
	var joined strings.Builder
	end := 0
	for i, span := range spans {
		gap := text[end:span[0]]
		if gap == "" && i > 0 && (isOperatorWord(p.pieces[i-1]) || isOperatorWord(p.pieces[i])) {
			gap = " "
		}
		joined.WriteString(gap + p.pieces[i])
		end = span[1]
	}
	return strings.TrimSpace(joined.String())
}

// unquote returns what is between a piece's quotes, and the opening quote. That is 0 for a piece without quotes.
func unquote(piece string) (inner string, quote rune) {
	runes := []rune(piece)
	if len(runes) < 2 || !strings.ContainsRune("'\"‘“`", runes[0]) {
		return piece, 0
	}
	mark := string(runes[0])
	return strings.ReplaceAll(string(runes[1:len(runes)-1]), mark+mark, mark), runes[0]
}

func isLiteral(piece string) bool {
	kind, text, size := scanToken(piece)
	return size == len(piece) && (kind == tokenString || kind == tokenNumber || kind == tokenSymbol && (text == "TRUE" || text == "FALSE"))
}

func isArithmetic(piece string) bool { return len(piece) == 1 && strings.ContainsAny(piece, "+-*/%") }

func isOperatorWord(piece string) bool {
	return slices.Contains([]string{"AND", "OR", "NOT", "IS", "IS NOT"}, piece)
}
