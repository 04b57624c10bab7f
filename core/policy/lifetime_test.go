package policy_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

func TestLifetimes(t *testing.T) {
	set := policy.NewSet([]policy.Policy{
		{Match: name.Parse("/queue/>"), Regex: regexp.MustCompile(`^/queue/a\.brief$`), MaxTTL: new(time.Second)},
		{Match: name.Parse("/queue/>"), MaxTTL: new(time.Minute)},
		{Match: name.Parse("ceiling"), DefaultTTL: new(time.Duration(0))},
		{Match: name.Parse("clamped"), DefaultTTL: new(time.Hour)},
		{Match: name.Parse("free"), MaxTTL: new(time.Duration(0))},
		{Match: name.OfTopic("#"), DefaultTTL: new(time.Second)},
		{Match: name.OfTopic("$SYS/own"), DefaultTTL: new(time.Minute)},
	}, 0)
	const now, late = 1, 1_000_000
	for _, test := range []struct {
		dest        string
		asked, want int64
	}{
		{"a", 0, 60_001}, {"a", late, 60_001}, {"a", 5, 5}, {"a.brief", 0, 1001},
		{"ceiling", 0, 0}, {"ceiling", late, 60_001}, {"clamped", 0, 60_001}, {"free", 0, 0}, {"free", late, late},
		{"/topic/a", late, late}, {"/topic/$other", 0, 1001}, {"/topic/$SYS.uptime", 0, 0}, {"/topic/$SYS.own", 0, 60_001},
	} {
		if got := set.Lifetime(name.Parse(test.dest)).Expiry(test.asked, now); got != test.want {
			t.Errorf("a message to %s that asks for %d expires at %d, want %d", test.dest, test.asked, got, test.want)
		}
	}
}

func TestBackoffs(t *testing.T) {
	set := policy.NewSet([]policy.Policy{
		{Match: name.Parse("slow"), RedeliveryDelay: new(time.Minute)},
		{Match: name.Parse("capped.>"), MaxRedeliveryDelay: new(time.Millisecond)},
		{Match: name.Parse("capped.slow"), RedeliveryDelay: new(time.Minute)},
		{Match: name.Parse("eager"), RedeliveryDelay: new(time.Duration(0))},
		{Match: name.Parse("steady"), RedeliveryMultiplier: new(1.0)},
	}, 0)
	for _, test := range []struct {
		queue string
		nacks int
		want  time.Duration
	}{
		{"plain", 1, time.Second}, {"plain", 3, 4 * time.Second}, {"plain", 65000, 5 * time.Second}, {"steady", 9, time.Second},
		{"slow", 2, time.Minute}, {"capped", 1, time.Millisecond}, {"capped.slow", 2, time.Minute}, {"eager", 65000, 0},
	} {
		if got := set.For(name.Parse(test.queue)).Backoff.Delay(test.nacks, time.Second, 5*time.Second); got != test.want {
			t.Errorf("%s waits %s after %d nacks, want %s", test.queue, got, test.nacks, test.want)
		}
	}
}
