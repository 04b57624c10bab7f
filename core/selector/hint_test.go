package selector

import (
	"strings"
	"testing"
)

func TestHintsNameTheRightSpelling(t *testing.T) {
	for typed, meant := range map[string]string{
		`order-no = 1`:                    `"order-no" = 1`,
		`in-reply-to IS NULL`:             `"in-reply-to" IS NULL`,
		`x-b3-id = 'a-b'`:                 `"x-b3-id" = 'a-b'`,
		`id = "x"`:                        `id = 'x'`,
		`id = "it's"`:                     `id = 'it''s'`,
		`id == 1`:                         `id = 1`,
		`id != "x"`:                       `id <> 'x'`,
		`a=1&&b=>2||!c`:                   `a=1 AND b>=2 OR NOT c`,
		`region = eu`:                     `region = 'eu'`,
		`id = ORD-123`:                    `id = 'ORD-123'`,
		`day = 2026-01-05`:                `day = '2026-01-05'`,
		`zip = 01234`:                     `zip = '01234'`,
		`content-type = application/json`: `"content-type" = 'application/json'`,
		`region in (eu, "us", 'ap')`:      `region in ('eu', 'us', 'ap')`,
		`id LIKE 'ord*'`:                  `id LIKE 'ord%'`,
		`id not like "a?c"`:               `id not like 'a_c'`,
		`id=null`:                         `id IS null`,
		`id != NULL`:                      `id IS NOT NULL`,
		`'order-no' = 1`:                  `"order-no" = 1`,
		"`order-no` = ‘é’":                `"order-no" = 'é'`,
	} {
		hint := Hint(typed)
		if !strings.HasSuffix(hint, "you may mean: "+meant) {
			t.Errorf("the hint for %s is %q, want one that ends in %s", typed, hint, meant)
		}
		if again := Hint(meant); again != "" {
			t.Errorf("the corrected %s gets the hint %q", meant, again)
		}
		if _, err := Parse(typed); err != nil && !strings.HasSuffix(err.Error(), hint) {
			t.Errorf("the error for %s lacks its hint: %v", typed, err)
		}
	}
}

func TestSoundSelectorsGetNoHint(t *testing.T) {
	for _, text := range []string{
		``, `urgent`, `a - b = 1`, `a-1 > 2`, `a = b + 1`, `a > b`, `'x' = "order-no"`, `1 = a`, `a = -1`, `a = 1e-5`, `a = 0x1F`, `a = 0`, `a = 0.5`,
		`a = true`, `a = 'b == c && d-e'`, `a LIKE '%*%'`, `a IN ('b') AND c`, `a BETWEEN -1 AND 1`, `a = JMSPriority`, `a = (b)`, `a.b/2 = 1`,
	} {
		mustParse(t, text)
		if hint := Hint(text); hint != "" {
			t.Errorf("%s gets the hint %q", text, hint)
		}
	}
}

func TestAHintLeavesTheMeaningAlone(t *testing.T) {
	if !mustParse(t, `order-no = 1 AND id = "x"`).Matches(headers{"order": Int(3), "no": Int(2), "id": Text("a"), "x": Text("a")}) {
		t.Error("the selector no longer subtracts, or no longer compares two headers")
	}
}
