package selector

import (
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func joined(maxPieces int, pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, maxPieces), func(s []string) string { return strings.Join(s, "") })
}

func TestAgreesWithTheReference(t *testing.T) {
	truths := map[any]truth{true: yes, false: no, nil: unknown}
	rapid.Check(t, func(t *rapid.T) {
		s := newSampler(t)
		c := s.condition(rapid.IntRange(1, 4).Draw(t, "depth"))
		got, want := verdict(t, c.text, s.message), truths[refCompare("=", c.value, true)]
		if got != want {
			t.Fatalf("%s is %s of %v, want %s", c.text, truthNames[got], s.names, truthNames[want])
		}
	})
}

func TestDeMorgan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSampler(t)
		a, b := s.condition(2).at(levelNot), s.condition(2).at(levelNot)
		for op, dual := range map[string]string{" AND ": " OR ", " OR ": " AND "} {
			left, right := "NOT ("+a+op+b+")", "NOT "+a+dual+"NOT "+b
			if verdict(t, left, s.message) != verdict(t, right, s.message) {
				t.Fatalf("%s differs from %s for %v", left, right, s.names)
			}
		}
	})
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	long := strings.Repeat("aé", 25)
	sources := joined(8, "%", "a", "_", "%", "b", "é", ".", "!%", "!_", "!!", long)
	fillers := joined(3, "a", "b", "é", "東", "%", "\n", "\xff", "\xc3", "\xa9")
	rapid.Check(t, func(t *rapid.T) {
		source := sources.Draw(t, "pattern")
		s := mustParse(t, "x LIKE '"+source+"' ESCAPE '!'")
		// Text made from the pattern itself matches, or nearly does, far more often.
		near := regexp.MustCompile("!.|%|_").ReplaceAllStringFunc(source, func(special string) string {
			if special[0] == '!' {
				return special[1:]
			}
			return fillers.Draw(t, "filler")
		})
		for _, text := range []string{near, fillers.Draw(t, "text")} {
			got, want := s.Matches(headers{"x": Text(text)}), refLike(source, text)
			if got != want {
				t.Fatalf("%q LIKE %q is %t", text, source, got)
			}
		}
	})
}

func TestNumbersAgreeWithStrconv(t *testing.T) {
	texts := rapid.OneOf(
		joined(6, "0", "1", "9", "-", "+", ".", "e", "E", "308", "324", "922337203685477580", "7", "8", "_", "x"),
		rapid.Map(rapid.Float64(), func(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }),
		rapid.SampledFrom([]string{"1.7976931348623157e308", "0.017976931348623159e310", "5e-324", "-9223372036854775808"}),
	)
	rapid.Check(t, func(t *rapid.T) {
		text := texts.Draw(t, "text")
		var want Value
		switch n := refNumber(text).(type) {
		case *big.Int:
			want = Int(n.Int64())
		case float64:
			want = float(n)
		}
		if got := readNumber(text, new(budget(workLimit))); got != want {
			t.Fatalf("%q is read as %+v, want %+v", text, got, want)
		}
	})
}

var errorPosition = regexp.MustCompile(`^invalid selector at position (\d+): expected `)

// checkAnyText requires an error that points into the text, or a selector that
// means the same in parentheses.
func checkAnyText(t failer, text, header string) {
	s, err := Parse(text)
	if err != nil && len(text) <= maxSourceBytes {
		found := errorPosition.FindStringSubmatch(err.Error())
		if found == nil {
			t.Fatalf("%q gave an error with no position: %v", text, err)
		}
		position, _ := strconv.Atoi(found[1])
		if position < 1 || position > utf8.RuneCountInString(text)+1 {
			t.Fatalf("%q gave a position outside it: %v", text, err)
		}
	}
	if s == nil {
		return
	}
	m := headers{"x": Text(header), "n": Int(10), "rush": Bool(true)}
	// Only a selector too short to reach a limit is sure to parse again.
	matches := s.Matches(m)
	if len(text) < maxNesting && matches != (verdict(t, text, m) == yes) {
		t.Fatalf("%q gave two answers", text)
	}
}

func TestAnyTextIsParsedOrRefused(t *testing.T) {
	soup := joined(10, "x", " ", "n", "=", "1", "(", ")", "'", "'%_'", `"`, "<", ">", "-", "/", "%", ".", ",", "0x", "e", "L", "\xff",
		" NOT ", " AND ", " OR ", " IN ", " LIKE ", " ESCAPE ", " BETWEEN ", " IS ", "NULL")
	rapid.Check(t, func(t *rapid.T) {
		checkAnyText(t, rapid.OneOf(soup, rapid.String()).Draw(t, "selector"), soup.Draw(t, "header"))
	})
}

func FuzzSelector(f *testing.F) {
	for _, tc := range grammar {
		f.Add(slices.Concat(tc.unknown, tc.yes)[0], "1.5e3")
	}
	f.Add("x LIKE '%a_!%%é' ESCAPE '!' OR -x % 0x1F > 2.5e1", "ab%é")
	f.Fuzz(func(t *testing.T, text, header string) { checkAnyText(t, text, header) })
}
