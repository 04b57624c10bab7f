package access

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/trestle-mq/trestle/core/name"
)

// matches is the model of a filter. A wildcard at the start matches a name that begins with $ only in a deny rule.
func matches(filter, n name.Name, isDeny bool) bool {
	wanted, levels := strings.Split(filter.Path, "/"), strings.Split(n.Path, "/")
	if !isDeny && strings.HasPrefix(n.Path, "$") && wanted[0] != levels[0] {
		return false
	}
	for i, want := range wanted {
		if want == "#" {
			return true
		}
		if i == len(levels) || want != "+" && want != levels[i] {
			return false
		}
	}
	return len(wanted) == len(levels)
}

func anyMatches(filters []name.Name, n name.Name, isDeny bool) bool {
	return slices.ContainsFunc(filters, func(filter name.Name) bool { return matches(filter, n, isDeny) })
}

// maySubscribe is the model of an ACL, in which the first match decides.
func maySubscribe(n name.Name, inOrder ...Rules) bool {
	for _, rules := range inOrder {
		if anyMatches(rules.Deny, n, true) {
			return false
		}
		if anyMatches(rules.Subscribe, n, false) {
			return true
		}
	}
	return false
}

func TestDecideAgreesWithFirstMatch(t *testing.T) {
	t.Parallel()
	var names []name.Name
	for _, first := range []string{"a", "b", "z", "$s"} {
		for _, rest := range []string{"", "/a", "/b", "/z", "/a/z", "/b/z", "/z/z"} {
			names = append(names, name.OfTopic(first+rest))
		}
	}
	var all []name.Name
	for _, path := range strings.Fields("# + +/# +/a +/+ a a/# a/+ a/a a/b a/b/# b/# b/a $s $s/# $s/a $s/+") {
		all = append(all, name.OfTopic(path))
	}
	some := rapid.SliceOfN(rapid.SampledFrom(all), 0, 2)
	rules := rapid.Custom(func(t *rapid.T) Rules {
		grants := some.Draw(t, "grants")
		return Rules{Publish: grants, Subscribe: grants, Deny: some.Draw(t, "deny")}
	})
	checkOne := func(t *rapid.T) {
		own, first, second := rules.Draw(t, "own"), rules.Draw(t, "first role"), rules.Draw(t, "second role")
		roles := Rules{Subscribe: slices.Concat(first.Subscribe, second.Subscribe), Deny: slices.Concat(first.Deny, second.Deny)}
		acl := aclOf(own, "u", "c")
		acl.Roles = []*RuleSet{Compile("first", first), Compile("second", second)}
		acl.FiltersWide = rapid.Bool().Draw(t, "filters wide subscriptions")
		lists := acl.Filters()
		for _, n := range names {
			isAllowed, want := maySubscribe(n, own, roles), Denied
			if isAllowed {
				want = Granted
			}
			if got := acl.Decide(Subscribe, n).Verdict; got != want {
				t.Fatalf("%s has verdict %d, want %d", n, got, want)
			}
			isListed := maySubscribe(n, lists)
			if isListed && !isAllowed || isAllowed && !isListed && !anyMatches(roles.Deny, n, true) {
				t.Fatalf("Filters gives %v, which differs from Decide on %s", lists, n)
			}
			for _, filter := range all {
				if !matches(filter, n, false) {
					continue
				}
				verdict := acl.Decide(Subscribe, filter).Verdict
				switch {
				case verdict == Granted && !isAllowed:
					t.Fatalf("%s is granted, and matches the forbidden %s", filter, n)
				case verdict == Denied && isAllowed && acl.FiltersWide:
					t.Fatalf("%s is denied, and matches the allowed %s", filter, n)
				case verdict == Partial && !acl.HasExceptions():
					t.Fatalf("%s is partly allowed by an ACL without exceptions", filter)
				}
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			checkOne(t)
		}
	})
}

func TestFiltersKeepADenyRuleThatHidesReservedNames(t *testing.T) {
	t.Parallel()
	everything := filters("/topic/>")
	acl := aclOf(Rules{Publish: everything, Subscribe: everything}, "u", "c")
	acl.Roles = []*RuleSet{Compile("role", Rules{Subscribe: filters("/topic/$SYS.>"), Deny: everything})}
	if lists := acl.Filters(); maySubscribe(name.OfTopic("$SYS/load"), lists) {
		t.Errorf("%v allows what the role denies", lists)
	}
}

func TestNoNameEscapesADenyRule(t *testing.T) {
	t.Parallel()
	for _, deny := range []string{"%u/secret", "a/%u/secret", "a/x%c/secret", "$%c/secret"} {
		for _, value := range []string{"plain", "", "+", "#", "a/b", "a/#", "$s", "%c", "%u", "a.b", ">"} {
			n := name.OfTopic(strings.NewReplacer("%u", value, "%c", value).Replace(deny))
			acl := aclOf(Rules{Subscribe: []name.Name{n}, Deny: []name.Name{name.OfTopic(deny)}}, value, value)
			if got := acl.Decide(Subscribe, n); got.Verdict != Denied || !got.IsByDenyRule() {
				t.Errorf("the name %q escapes the deny rule %s", value, deny)
			}
		}
	}
}

func TestDenyRuleForAReservedNameTakesNothingElse(t *testing.T) {
	t.Parallel()
	acl := aclOf(Rules{Publish: filters("/topic/>"), Deny: filters("/topic/$%c.>")}, "u", "c")
	if !acl.Allows(Publish, name.OfTopic("a")) {
		t.Error("the rule denies a name that does not begin with $")
	}
}

func TestExplainNamesTheRuleAndItsOwner(t *testing.T) {
	t.Parallel()
	acl := &ACL{Roles: []*RuleSet{Compile(`role "sensor"`, Rules{Subscribe: filters("/topic/a.>"), Deny: filters("/topic/a.secret")})}}
	for path, want := range map[string]string{
		"a/secret": `"/topic/a.secret" of role "sensor"`,
		"a/#":      `"/topic/a.secret" of role "sensor"`,
		"b":        `subscribe grants of user "u"`,
	} {
		if got := acl.Decide(Subscribe, name.OfTopic(path)).Explain(Subscribe, &Principal{User: "u"}); !strings.Contains(got, want) {
			t.Errorf("%s: %q lacks %q", path, got, want)
		}
	}
}

func TestDecideDoesNotAllocate(t *testing.T) {
	acl := aclOf(Rules{Subscribe: filters("/topic/a.%c.>"), Deny: filters("/topic/*.secret")}, "u", "c")
	acl.Roles, acl.FiltersWide = []*RuleSet{Compile("role", Rules{Subscribe: filters("/topic/$SYS.>"), Deny: filters("/topic/b.>")})}, true
	for _, path := range []string{"a/c/d", "a/secret", "b/c", "#", "z", "$SYS/load", "$SYS/" + strings.Repeat("long", 20)} {
		if got := testing.AllocsPerRun(10, func() { acl.Decide(Subscribe, name.OfTopic(path)) }); got != 0 {
			t.Errorf("%s takes %v allocations", path, got)
		}
	}
}

func TestPrincipalSurvivesStorage(t *testing.T) {
	t.Parallel()
	for _, p := range []*Principal{{}, {User: "u"}, {User: "u", Source: Store}, {Mount: "m"}, {Source: Anonymous, Roles: []string{"a", "b"}}} {
		details := p.AppendDetails(nil)
		if got, err := Restore(p.User, details); err != nil || !reflect.DeepEqual(got, p) {
			t.Errorf("%#v came back as %#v, %v", p, got, err)
		}
		for length := 1; length < len(details); length++ {
			if _, err := Restore(p.User, details[:length]); err == nil {
				t.Errorf("%#v was read from its first %d bytes", p, length)
			}
		}
	}
}
