package selector

import (
	"slices"
	"strings"
	"testing"
)

func TestMatchesDoesNotAllocate(t *testing.T) {
	for _, tc := range grammar {
		for _, text := range slices.Concat(tc.yes, tc.no, tc.unknown) {
			s := mustParse(t, text)
			if n := testing.AllocsPerRun(10, func() { s.Matches(order) }); n > 0 {
				t.Errorf("%s allocates %v times", text, n)
			}
		}
	}
	s := mustParse(t, "x > 0")
	for _, text := range []string{
		"9223372036854775808", "-9223372036854775809", "1.7976931348623157e308", "1.7976931348623159e308", "0.018e310",
		"1e99999999999999999999", "1e-999", "5e-324", "0e999", "1e", "-", ".", strings.Repeat("9", 400),
		"1" + strings.Repeat("0", 200000) + "e-200000",
	} {
		m := headers{"x": Text(text)}
		if n := testing.AllocsPerRun(10, func() { s.Matches(m) }); n > 0 {
			t.Errorf("reading %.40s allocates %v times", text, n)
		}
	}
}

func depth(n *node) int {
	deepest := 0
	for i := range n.args {
		deepest = max(deepest, depth(&n.args[i]))
	}
	return 1 + deepest
}

func TestLongSelectorsStayFlat(t *testing.T) {
	for _, text := range []string{
		strings.Repeat("n=1 OR ", 9000) + "n=10",
		strings.Repeat("(n>1) AND ", 6000) + "rush",
		strings.Repeat("n+", 30000) + "1 = 300001",
		"region IN (" + strings.Repeat("'other',", 8000) + "'eu')",
	} {
		s := mustParse(t, text)
		if !s.Matches(order) || depth(&s.root) > 3 {
			t.Errorf("%.30s...: matches %t, depth %d", text, s.Matches(order), depth(&s.root))
		}
	}
}

func TestWildcardsDoNotBacktrack(t *testing.T) {
	text := strings.Repeat("a", 64<<10)
	for source, want := range map[string]bool{
		strings.Repeat("%a", 10000) + "%":   true,
		strings.Repeat("%a", 10000) + "%b%": false,
		strings.Repeat("%a_", 10000) + "b":  false,
		"%" + strings.Repeat("a", 30000):    true,
	} {
		p, err := compilePattern(source, noEscape)
		if err != nil {
			t.Fatal(err)
		}
		linear := budget(2 * (len(text) + len(source)))
		got := p.matches(text, &linear)
		if got != want || linear.exhausted() {
			t.Errorf("%.20s...: got %t with %d work to spare, want %t", source, got, linear, want)
		}
	}
}

// Each condition is false, at a cost of the selector's length times the header's.
// So OR TRUE, or a negation, would match if the evaluation did not give up.
func TestCostlyEvaluationGivesUp(t *testing.T) {
	m := headers{
		"long": Text(strings.Repeat("a", 64<<10)), "digits": Text(strings.Repeat("1", 1000)), "tiny": Text("1e-320"),
	}
	for _, text := range []string{
		"long LIKE '%" + strings.Repeat("a_", 10000) + "b%'",
		"long LIKE '%" + strings.Repeat("a", 30000) + "b%'",
		strings.Repeat("long LIKE '%b%' OR ", 3000) + "FALSE",
		strings.Repeat("long <> long OR ", 3000) + "FALSE",
		strings.Repeat("long IN ('b') OR ", 3000) + "FALSE",
		strings.Repeat("digits = 1 OR ", 3000) + "FALSE",
		strings.Repeat("tiny = 1 OR ", 3000) + "FALSE",
		strings.Repeat("1e300 % 1e-300 = 1 OR ", 2000) + "FALSE",
	} {
		if got := verdict(t, text+" OR TRUE", m); got != unknown {
			t.Errorf("%.30s... ran to the end", text)
		}
	}
	ordinary := strings.Repeat("long LIKE '%b%' OR ", 20) + "long LIKE '%a_a%'"
	if !mustParse(t, ordinary).Matches(m) {
		t.Error("twenty passes over a 64 KiB header were too many")
	}
}

func BenchmarkMatches(b *testing.B) {
	for name, text := range map[string]string{
		"equal":    "region = 'eu'",
		"compound": "region IN ('us', 'eu') AND n BETWEEN 5 AND 15 AND sku LIKE 'A_-%'",
	} {
		b.Run(name, func(b *testing.B) {
			s := mustParse(b, text)
			for b.Loop() {
				s.Matches(order)
			}
		})
	}
}
