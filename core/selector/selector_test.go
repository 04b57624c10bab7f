package selector

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
)

var order = headers{
	"region": Text("eu"), "n": Text("10"), "nine": Text("9"), "price": Text("-1.5"), "padded": Text("010"),
	"sku": Text("A1-x"), "rate": Text("5%_!"), "quote": Text("it's"), "empty": Text(""), "city": Text("Zürich\n東京"),
	"rush": Text("true"), "slow": Text("FALSE"), "huge": Text("1e999"), "tenth": Text("0.1"), "odd": Text("9007199254740993"),
	"my-header": Text("1"), `say "hi"`: Text("1"), "and": Text("1"), "$_größe2": Text("1"), "ActiveMQ.MQTT.QoS": Text("1"),
	"ın": Text("1"), "notes": Text("1"), "hex": Text("0x10"), "nan": Text("NaN"), "spaced": Text(" 1"),
	"JMSPriority": Int(7), "JMSRedelivered": Bool(false), "max": Int(math.MaxInt64), "min": Int(math.MinInt64),
}

type conditions = []string

var grammar = []struct {
	rule             string
	yes, no, unknown conditions
}{
	{"OR is looser than AND", conditions{"TRUE OR TRUE AND FALSE"}, conditions{"(TRUE OR TRUE) AND FALSE"}, nil},
	{"AND is looser than NOT", conditions{"NOT (FALSE AND FALSE)", "NOT NOT TRUE"}, conditions{"NOT FALSE AND FALSE"}, nil},
	{"NOT is looser than comparison", conditions{"NOT n = 9"}, conditions{"NOT n = 10"}, nil},
	{"comparisons",
		conditions{"n = 10", "n <> 9", "n < 11", "n <= 10", "n > 9", "n >= 10", "9 < n", "region = 'eu'", "region <> 'EU'"},
		conditions{"n = 9", "n <> 10", "n < 10", "n <= 9", "n > 10", "n >= 11", "region = 'eu '"}, nil},
	{"BETWEEN includes its ends",
		conditions{"n BETWEEN 10 AND 11", "n BETWEEN 9 AND 5 + 5 AND rush", "n NOT BETWEEN 1 AND 9", "n NOT BETWEEN 11 AND x"},
		conditions{"n BETWEEN 11 AND 9", "n NOT BETWEEN 10 AND 10", "n BETWEEN x AND 9"},
		conditions{"x BETWEEN 1 AND 2", "x NOT BETWEEN 1 AND 2", "n BETWEEN 1 AND x"}},
	{"IN",
		conditions{"region IN ('us', 'eu')", "region NOT IN ('us')", "empty IN ('')", "JMSPriority IN ('7')", "min IN ('-9223372036854775808')"},
		conditions{"region IN ('us', 'EU')", "region NOT IN ('eu')", "padded IN ('10')"},
		conditions{"x IN ('a')", "x NOT IN ('a')"}},
	{"LIKE matches the whole value",
		conditions{"sku LIKE 'A_-%'", "sku LIKE '%1%x'", "empty LIKE '%'", "sku NOT LIKE 'A'", "JMSRedelivered LIKE 'f%'"},
		conditions{"sku LIKE '1'", "sku LIKE 'a%'", "sku LIKE 'A.-x'", "empty LIKE '_'", "sku LIKE 'A1-%-x'"},
		conditions{"x LIKE '%'", "x NOT LIKE '%'"}},
	{"LIKE counts characters", conditions{"city LIKE 'Z_rich___'", "city LIKE '%_京'"}, conditions{"city LIKE 'Z__rich%'"}, nil},
	{"ESCAPE",
		conditions{"rate LIKE '5!%!_!!' ESCAPE '!'", "rate LIKE '5é%%' ESCAPE 'é'", "rate LIKE '5%%__' ESCAPE '%'"},
		conditions{`sku LIKE 'A\_%' ESCAPE '\'`, `rate LIKE '5\%%'`}, nil},
	{"IS NULL", conditions{"x IS NULL", "empty IS NOT NULL", "n / 0 IS NULL"}, conditions{"empty IS NULL", "x IS NOT NULL"}, nil},
	{"arithmetic", conditions{
		"1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "10 - 3 - 2 = 5", "12 / 2 * 3 = 18", "n % 4 = 2", "-7 % 4 = -3", "7.5 % 2 = 1.5",
		"n + nine = 19", "n-1 = 9", "-n = -10", "+n = 10", "- -n = 10", "2 * -price = 3", "7 / 2 = 3", "7 / 2.0 = 3.5",
	}, nil, nil},
	{"undefined arithmetic is unknown", nil, nil, conditions{
		"n / 0 = 1", "n % 0 = 1", "n / 0.0 > 1", "region + 1 = 1", "+region = 1", "rush * 1 = 1", "x + 1 = 1", "huge - huge = 0",
	}},
	{"integers are exact",
		conditions{"odd - 1 = 9007199254740992", "odd > 9007199254740992.0", "max < 9223372036854775807.0", "min = -9223372036854775808"},
		conditions{"odd = 9007199254740992", "max - 1 = max"}, nil},
	{"integers overflow to floats",
		conditions{"max + 1 > max", "min - 1 < 0", "max * 2 > max", "-min > max", "min / -1 > max", "-1 * min > max", "min * -1 > max", "min % -1 = 0"},
		nil, nil},
	{"keywords ignore case", conditions{"n between 1 And 10 oR x is Not nUll", "rush = true"}, nil, nil},
	{"white space", conditions{"\tn\n=\f10\r", "n=10AND(rush)", "sku LIKE'A%'"}, nil, nil},
	{"string literals", conditions{"quote = 'it''s'", "empty = ''", "'''' <> ''", "'OR' <> 'NULL'"}, nil, nil},
	{"number literals", conditions{
		"price = -1.5", "n = +10", "n = 10.", "tenth = .1", "n = 1E1", "n = 100e-1", "n = 1.e+1",
		"n = 10L", "n = 10f", "n = 10.0D", "tenth = 0.1F", "7 / 2d = 3.5", "n = 0xA", "0X1fL = 31", "n = 012", "n = 010.0", "0 = -0",
	}, nil, nil},
	{"names", conditions{"$_größe2 = 1", "ActiveMQ.MQTT.QoS = 1", "notes = 1", "ın = 1"}, nil, conditions{"REGION = 'eu'"}},
	{"quoted names", conditions{`"my-header" = 1`, `"say ""hi""" = 1`, `"and" = 1`}, nil, conditions{"my-header = 1", `"TRUE"`}},
	{"text is read as a number",
		conditions{"n > 9", "n = 10.0", "n = '10'", "padded = 10", "huge > 1e308", "n > JMSPriority", "JMSPriority = '7'"},
		conditions{"n = '10.0'"}, nil},
	{"text that is no number is neither equal, less nor greater",
		conditions{"region <> 1"},
		conditions{"region = 1", "region < 1", "region >= 1", "region BETWEEN 0 AND 1", "region NOT BETWEEN 0 AND 1",
			"empty = 0", "hex = 16", "nan <= 0", "spaced = 1", "rush = 1"}, nil},
	{"text is read as a boolean",
		conditions{"rush = TRUE", "slow = FALSE", "rush <> FALSE", "slow = JMSRedelivered", "region <> TRUE", "(n > 1) = rush"},
		conditions{"region = TRUE", "region = FALSE", "JMSPriority = TRUE", "rush > JMSRedelivered", "slow >= JMSRedelivered"}, nil},
	{"a name alone is a condition", conditions{"rush", "NOT slow", "NOT JMSRedelivered"}, conditions{"NOT rush", "region"}, conditions{"x", "NOT x"}},
	{"two headers compare as text", conditions{"n < nine", "n <> padded", "n + 0 > nine"}, conditions{"n = padded"}, nil},
	{"a missing header is unknown",
		conditions{"x = 1 OR TRUE"}, conditions{"x = 1 AND FALSE"},
		conditions{"x <> 1", "NOT (x = 1)", "x = x", "x = 1 OR FALSE", "x = 1 AND TRUE", "NULL", "x = NULL", "n <> NULL", "(x = 1) = TRUE"}},
}

func TestGrammar(t *testing.T) {
	for _, tc := range grammar {
		t.Run(tc.rule, func(t *testing.T) {
			for want, texts := range map[truth]conditions{yes: tc.yes, no: tc.no, unknown: tc.unknown} {
				for _, text := range texts {
					if got := verdict(t, text, order); got != want {
						t.Errorf("%s is %s, want %s", text, truthNames[got], truthNames[want])
					}
				}
			}
		})
	}
}

func TestErrors(t *testing.T) {
	for _, tc := range []struct {
		text     string
		position int
		expected string
	}{
		{"a =", 4, "a name, a value or (, found the end"},
		{"größe == 1", 8, `a name, a value or (, found "="`},
		{"a != 1", 3, "an operator (such as =, <>"},
		{"a = 1 b", 7, "an operator"},
		{"a = b = c", 7, "an operator"},
		{"a. = 1", 2, "an operator"},
		{"a = 10px", 7, "an operator"},
		{"a = 1.5L", 8, "an operator"},
		{"and = 1", 1, "a name"},
		{`"" = 1`, 1, "a name"},
		{"(a = 1", 7, "an operator or )"},
		{"a = 'it''s", 5, "a closing '"},
		{`"a = 1`, 1, `a closing "`},
		{"é = '\xff'", 6, "UTF-8"},
		{"a IS 1", 6, "NULL"},
		{"a NOT NULL", 7, "BETWEEN, IN or LIKE"},
		{"a BETWEEN 1 OR 2", 13, "AND"},
		{"a BETWEEN 'a' AND 2", 11, "a number or a name, found a string"},
		{"a BETWEEN 1 AND 'b'", 17, "a number"},
		{"'a' BETWEEN 1 AND 2", 1, "a number"},
		{"a < 'b'", 5, "a number or a name, found a string"},
		{"'a' > b", 1, "a number"},
		{"a >= TRUE", 6, "a number or a name, found a condition"},
		{"a IN 'b'", 6, "("},
		{"a IN ()", 7, "a string"},
		{"a IN ('b', 1)", 12, "a string"},
		{"a IN ('b' 'c')", 11, "a comma or )"},
		{"a + 1 IN ('b')", 1, "a string or a name, found a number"},
		{"1 LIKE 'b'", 1, "a string or a name"},
		{"a LIKE b", 8, "a string"},
		{"a LIKE 'b' ESCAPE '!!'", 19, "one character"},
		{"a LIKE 'b!' ESCAPE '!'", 8, "%, _ or ! after"},
		{"a LIKE '!b' ESCAPE '!'", 8, "%, _ or ! after"},
		{" a + 1", 2, "a condition or a name, found a number"},
		{"1 OR a", 1, "a condition"},
		{"a AND 'b'", 7, "a condition"},
		{"NOT 1", 5, "a condition"},
		{"a + 'b' = 1", 5, "a number"},
		{"-TRUE = 1", 2, "a number"},
		{"a = 9223372036854775808", 5, "an integer that fits in 64 bits"},
		{"a = 08", 5, "octal digits"},
		{"a = 0x", 5, "hexadecimal digits"},
		{"a = 1e999", 5, "a number within the range"},
		{strings.Repeat("(", 60000), 202, "at most 200 levels"},
		{strings.Repeat("-", 60000), 202, "at most 200 levels"},
		{strings.Repeat("NOT ", 15000), 805, "at most 200 levels"},
	} {
		want := fmt.Sprintf("at position %d: expected %s", tc.position, tc.expected)
		s, err := Parse(tc.text)
		if s != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%.40q) gave error %v, want one with %q", tc.text, err, want)
		}
	}
}

func TestLengthIsLimited(t *testing.T) {
	longest := strings.Repeat("a", 64<<10)
	mustParse(t, longest)
	_, err := Parse(longest + "a")
	if err == nil || !strings.Contains(err.Error(), "may have 65536") {
		t.Errorf("error = %v, want one that names the limit", err)
	}
}

func TestBlankSelectorMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \t\r\n"} {
		s := mustParse(t, text)
		if s != nil || !s.Matches(nil) || s.String() != "" {
			t.Errorf("Parse(%q) = %#v", text, s)
		}
	}
}

func TestStringIsTheSource(t *testing.T) {
	const text = " a  =  1 "
	if got := mustParse(t, text).String(); got != text {
		t.Errorf("got %q, want %q", got, text)
	}
}

func TestConcurrentUse(t *testing.T) {
	s := mustParse(t, "n % 2 = 0 AND n LIKE '%_%' AND n NOT IN ('x')")
	var group sync.WaitGroup
	for n := range 4 {
		group.Go(func() {
			m := headers{"n": Text(fmt.Sprint(n))}
			for range 1000 {
				if s.Matches(m) != (n%2 == 0) {
					t.Errorf("wrong answer for %d", n)
					return
				}
			}
		})
	}
	group.Wait()
}
