package policy_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

func TestMostSpecificPolicyWinsForEachField(t *testing.T) {
	policies := []policy.Policy{
		{Match: name.OfQueue("orders/eu"), MaxBytes: new(int64(3)), Prioritized: new(false)},
		{Match: name.OfQueue("#"), MaxBytes: new(int64(1)), Overflow: new(policy.Reject), Prioritized: new(true)},
		{Match: name.OfQueue("orders/+"), MaxBytes: new(int64(2)), MaxRedeliveries: new(0), DeadLetter: new(name.OfQueue("dead")), DeadLetterExpired: new(true)},
	}
	everything := policy.Rules{MaxBytes: 1, Overflow: new(policy.Reject), Prioritized: true, MaxRedeliveries: 6}
	orders := policy.Rules{MaxBytes: 2, Overflow: new(policy.Reject), Prioritized: true, DeadLetter: name.OfQueue("dead"), DeadLetterExpired: true}
	european := orders
	european.MaxBytes, european.Prioritized = 3, false
	for range 2 {
		set := policy.NewSet(policies, 6)
		for dest, want := range map[name.Name]policy.Rules{
			name.OfQueue("jobs"):      everything,
			name.OfQueue("orders/us"): orders,
			name.OfQueue("orders/eu"): european,
			name.OfTopic("orders/eu"): {MaxRedeliveries: 6},
			// A subscription to everything would not match these two.
			name.OfQueue("$temp/a/1/x"):                               everything,
			name.OfForwardQueue("to", "b", name.OfQueue("orders/eu")): european,
		} {
			if got := set.For(dest); !reflect.DeepEqual(*got, want) {
				t.Errorf("%v has the rules %+v, want %+v", dest, *got, want)
			}
		}
		slices.Reverse(policies)
	}
}

func TestUncoveredDestinationsShareTheDefaults(t *testing.T) {
	set := policy.NewSet([]policy.Policy{{Match: name.OfQueue("a")}}, 6)
	if set.For(name.OfQueue("b")) != set.Defaults() || set.Defaults().OverflowOr(policy.DropOldest) != policy.DropOldest {
		t.Errorf("the rules are %+v", set.For(name.OfQueue("b")))
	}
	if set.IsEmpty() || !policy.NewSet(nil, 6).IsEmpty() {
		t.Error("IsEmpty is wrong")
	}
}

func TestSessionHasTheTightestBoundInAnyOrder(t *testing.T) {
	const defaultBound = 50
	set := policy.NewSet([]policy.Policy{
		{Match: name.OfTopic("small"), MaxBytes: new(int64(10)), MaxRedeliveries: new(1), Prioritized: new(true)},
		{Match: name.OfTopic("small-blocking"), MaxBytes: new(int64(10)), Overflow: new(policy.Block)},
		{Match: name.OfTopic("large"), MaxBytes: new(int64(100))},
		{Match: name.OfTopic("rejecting"), Overflow: new(policy.Reject)},
		{Match: name.OfQueue("queue"), MaxBytes: new(int64(1))},
	}, 6)
	for _, tc := range []struct {
		rule     string
		a, b     string
		maxBytes int64
		overflow *policy.Overflow
	}{
		{"the smaller bound holds, and no other key", "small", "large", 10, nil},
		{"a filter without a policy changes nothing", "large", "other", 100, nil},
		{"of equal bounds the one that loses nothing holds", "small", "small-blocking", 10, new(policy.Block)},
		{"a policy without a bound has the default one", "large", "rejecting", 0, new(policy.Reject)},
		{"a queue's policy is not the session's", "large", "$queue/queue", 100, nil},
	} {
		want := policy.Rules{MaxBytes: tc.maxBytes, Overflow: tc.overflow, MaxRedeliveries: 6}
		for _, filters := range [][]string{{tc.a, tc.b}, {tc.b, tc.a}} {
			rules := set.Defaults()
			for _, filter := range filters {
				rules = set.ForSession(rules, name.ParseMQTT(filter), defaultBound)
			}
			if !reflect.DeepEqual(*rules, want) {
				t.Errorf("%s: %q give %+v, want %+v", tc.rule, filters, *rules, want)
			}
		}
	}
}

func TestDefaultDeadLetterQueueIsAValidQueue(t *testing.T) {
	long := "x" + strings.Repeat("é", name.MaxLength/2-1)
	for of, want := range map[name.Name]string{
		name.OfQueue("orders"):                    "DLQ/orders",
		name.OfTopic("a/b"):                       "DLQ/a/b",
		name.Temporary(name.Queue, "a", "1", "x"): "DLQ/$temp",
		name.OfQueue(long):                        ("DLQ/" + long)[:name.MaxLength-1], // the cut falls inside a character
	} {
		got := policy.DefaultDeadLetterQueue(of)
		if got != name.OfQueue(want) || got.CheckPublish() != nil || !policy.IsDefaultDeadLetterQueue(got) {
			t.Errorf("%.40s has %.40s, of %d bytes; want %.40s", of, got, len(got.Path), want)
		}
	}
}

func TestDeadLetterQueuesAreRecognised(t *testing.T) {
	set := policy.NewSet([]policy.Policy{{Match: name.OfQueue("a")}, {Match: name.OfQueue("b"), DeadLetter: new(name.OfQueue("dead"))}}, 6)
	for path, want := range map[string]bool{"dead": true, "DLQ/a": true, "a": false, "b": false} {
		if set.IsDeadLetterQueue(name.OfQueue(path)) != want {
			t.Errorf("IsDeadLetterQueue(%q) is not %t", path, want)
		}
	}
}

func TestFeedOf(t *testing.T) {
	virtual := []policy.VirtualTopic{
		{Topic: name.OfTopic("VirtualTopic/#"), Prefix: name.OfQueue("Consumer/+")},
		{Topic: name.OfTopic("orders/+"), Prefix: name.OfQueue("Picky"), SelectorAware: true},
	}
	for path, want := range map[string]*policy.Feed{
		"Consumer/A/VirtualTopic/x/y": {Filter: name.OfTopic("VirtualTopic/x/y")},
		"Consumer/A/VirtualTopic/#":   {Filter: name.OfTopic("VirtualTopic/#")},
		"Picky/orders/eu":             {Filter: name.OfTopic("orders/eu"), SelectorAware: true},
		"$share/group/a/+":            {Filter: name.OfTopic("a/+")},
		"Consumer/+/VirtualTopic/x":   nil,
		"Consumer/A/Other/x":          nil,
		"Picky/orders/#":              nil,
		"Consumer/A/":                 nil,
		"Consumer/VirtualTopic":       nil,
		"VirtualTopic":                nil,
	} {
		if got := policy.FeedOf(virtual, name.OfQueue(path)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s is filled by %+v, want %+v", path, got, want)
		}
	}
}
