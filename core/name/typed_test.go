package name

import (
	"slices"
	"strings"
	"testing"
)

func TestParseTyped(t *testing.T) {
	for text, want := range map[string]Name{
		"jobs":                     OfQueue("jobs"),
		" jobs.>\t\r\n":            OfQueue("jobs/#"),
		"\u00a0/queue/a b ":        OfQueue("a b"),
		"/queue/a/b":               OfQueue("a.b"),
		"/queue/c++":               OfQueue("c**"),
		"/topic/plant.*.temp":      OfTopic("plant/+/temp"),
		"/topic/spBv1/0.x":         OfTopic("spBv1.0/x"),
		"/remote-temp-queue/g.1.r": OfQueue("$temp/g/1/r"),
		"zigbee2mqtt/bridge/state": OfTopic("zigbee2mqtt/bridge/state"),
		"spBv1.0/+/NDATA/%u":       OfTopic("spBv1.0/+/NDATA/%u"),
		"plant/dev-%u.%c/#":        OfTopic("plant/dev-%u.%c/#"),
		"#":                        OfTopic("#"),
		"+":                        OfTopic("+"),
		"/a/b":                     OfTopic("/a/b"),
		"topic/test":               OfTopic("topic/test"),
		"$SYS/#":                   OfTopic("$SYS/#"),
		"$queue/jobs":              OfQueue("jobs"),
		"$share/g/x":               OfQueue("$share/g/x"),
		"mqtt:status":              OfTopic("status"),
		"mqtt:/topic/a":            OfTopic("/topic/a"),
		"mqtt:plant/*":             OfTopic("plant/*"),
		"mqtt:$queue/jobs":         OfQueue("jobs"),
	} {
		if got, err := ParseTyped(text); got != want || err != nil {
			t.Errorf("ParseTyped(%q) = %#v, %v; want %#v", text, got, err, want)
		}
	}
}

func TestParseTypedRefusesWithAFix(t *testing.T) {
	for text, want := range map[string]string{
		"/topic/plant/#":     `"/topic/plant.>" or "plant/#"`,
		"/topic/plant.#":     `"/topic/plant.>" or "plant/#"`,
		"/topic/#":           `"/topic/>" or "#"`,
		"/topic/a.+.+.+.b":   `"/topic/a.*.*.*.b" or "a/+/+/+/b"`,
		"/topic/a.*.#":       `"/topic/a.*.>" or "a/+/#"`,
		"/topic/spBv1.0/+/x": `"/topic/spBv1/0.*.x" or "spBv1.0/+/x"`,
		"/topic/spBv1/0.#":   `"/topic/spBv1/0.>" or "spBv1.0/#"`,
		"/queue/jobs/#":      `"/queue/jobs.>" or "$queue/jobs/#"`,
		"$queue/jobs.>":      `"/queue/jobs.>" or "$queue/jobs/#"`,
		"plant/*/temp":       `"/topic/plant.*.temp" or "plant/+/temp"`,
		"plant.#":            `"/topic/plant.>" or "plant/#"`,
		"plant/7#":           "inside a level",
		"c++":                "start with /queue/",
		"/Topic/a":           "unknown prefix",
		"/queues/a":          "unknown prefix",
		"/temp-queue/a":      "unknown prefix",
		"queue://a":          "unknown prefix",
		" ":                  "name is empty",
		"/topic/":            "name is empty",
		"mqtt:":              "name is empty",
		"$queue/":            "name is empty",
	} {
		if _, err := ParseTyped(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseTyped(%q) fails with %v; want %s", text, err, want)
		}
	}
}

// Every name of up to five of the pieces that mean something to a spelling is tried.
func TestPrintedNamesAreNeverReadAsOthers(t *testing.T) {
	check := func(n Name) {
		if n.CheckFilter() != nil || strings.HasSuffix(n.Path, " ") {
			return
		}
		for _, text := range []string{n.Typed(), MQTTPrefix + n.MQTTFilter()} {
			if got, err := ParseTyped(text); got != n || err != nil {
				t.Fatalf("ParseTyped(%q) = %#v, %v; want %#v", text, got, err, n)
			}
		}
		parts := strings.FieldsFunc(n.Path, func(r rune) bool { return r == '.' || r == '/' })
		looksMixed := slices.Contains(parts, "*") || slices.Contains(parts, ">")
		got, err := ParseTyped(n.String())
		if looksMixed != (err != nil) || err == nil && got != n {
			t.Fatalf("ParseTyped(%q) = %#v, %v; want %#v", n, got, err, n)
		}
	}
	var extend func(path string, left int)
	extend = func(path string, left int) {
		check(OfTopic(path))
		check(OfQueue(path))
		if left == 0 {
			return
		}
		for _, piece := range []string{"a", ".", "/", "+", "#", "*", ">", " "} {
			extend(path+piece, left-1)
		}
	}
	extend("", 5)
	for _, start := range []string{TemporaryPrefix + "g/", MQTTPrefix, "/topic/", "$SYS/"} {
		extend(start, 3)
	}
}
