package name

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// anyText is made mostly of what means something in one spelling or the other.
var anyText = rapid.Custom(func(t *rapid.T) string {
	piece := rapid.OneOf(
		rapid.SampledFrom([]string{".", "/", "*", "+", ">", "#", " ", ",", "$", "a", "é", "$queue", "$share", "/queue/", "/topic/", ".queue."}),
		rapid.StringN(0, 3, -1),
	)
	return strings.Join(rapid.SliceOfN(piece, 0, 8).Draw(t, "pieces"), "")
})

func TestSpellings(t *testing.T) {
	t.Parallel()
	for stomp, mqtt := range map[string]string{
		"/topic/plant.7.temp":                   "plant/7/temp",
		"/queue/jobs.eu":                        "$queue/jobs/eu",
		"/queue/Consumer.A.VirtualTopic.Orders": "$queue/Consumer/A/VirtualTopic/Orders",
		"/topic/plant.*.>":                      "plant/+/#",
		"/topic/fw.v1/2":                        "fw/v1.2",
		"/topic/a+b.c#":                         "a*b/c>",
		"/topic/.living room..":                 "/living room//",
		"/topic/.queue.x":                       "/queue/x",
	} {
		if got := Parse(stomp).MQTT(); got != mqtt {
			t.Errorf("%q is %q in MQTT, want %q", stomp, got, mqtt)
		}
		if got := ParseMQTT(mqtt).String(); got != stomp {
			t.Errorf("%q is %q in STOMP, want %q", mqtt, got, stomp)
		}
	}
	if got := Parse("jobs.eu").String(); got != "/queue/jobs.eu" {
		t.Errorf("a name without a prefix is %q, want a queue", got)
	}
}

func TestMQTTNameSurvivesSTOMP(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		topic := rapid.SampledFrom([]string{"", "$queue/", "$temp/", "$queue/$temp/"}).Draw(t, "prefix") + anyText.Draw(t, "text")
		stomp := ParseMQTT(topic).String()
		if back := Parse(stomp).MQTT(); back != topic {
			t.Fatalf("%q became %q and then %q", topic, stomp, back)
		}
	})
}

func TestPublishableSTOMPNameSurvivesMQTT(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		destination := rapid.SampledFrom([]string{"/topic/", "/queue/", "/topic/$queue.", "/remote-temp-queue/", "/remote-temp-topic/"}).Draw(t, "prefix") + anyText.Draw(t, "text")
		n := Parse(destination)
		if got := string(n.Append([]byte("a.b "))); got != "a.b "+destination {
			t.Fatalf("%q was appended as %q", destination, got)
		}
		back := ParseMQTT(n.MQTT()).String()
		if n.CheckPublish() == nil && back != destination {
			t.Fatalf("%q became %q and then %q", destination, n.MQTT(), back)
		}
	})
}

func TestNoTwoNamesCollide(t *testing.T) {
	t.Parallel()
	seen := map[string]Name{}
	for _, path := range sequences([]string{".", "/", "*", "+", ">", "#", "a", "$queue", "$temp/"}, "", 5) {
		for _, n := range []Name{{Topic, path}, {Queue, path}} {
			spellings := []string{"STOMP " + n.String()}
			if n.CheckPublish() == nil {
				spellings = append(spellings, "MQTT "+n.MQTT())
			}
			for _, spelling := range spellings {
				if other, taken := seen[spelling]; taken {
					t.Fatalf("%#v and %#v are both %s", n, other, spelling)
				}
				seen[spelling] = n
			}
		}
	}
}

// sequences returns every way to join from one to longest of the parts.
func sequences(parts []string, separator string, longest int) (all []string) {
	all = append(all, parts...)
	if longest > 1 {
		for _, rest := range sequences(parts, separator, longest-1) {
			for _, first := range parts {
				all = append(all, first+separator+rest)
			}
		}
	}
	return all
}
