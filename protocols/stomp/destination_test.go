package stomp

import (
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

// resolve returns the destinations that a header means.
func resolve(t *testing.T, header string) (destinations []string) {
	t.Helper()
	names, err := new(connection).Resolve(nil, header)
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range names {
		destinations = append(destinations, n.String())
	}
	return destinations
}

func TestDestinationIsReadAsActiveMQDoes(t *testing.T) {
	for header, want := range map[string][]string{
		"/queue/a,b":                       {"/queue/a", "/queue/b"},
		"a, b ,,a,":                        {"/queue/a", "/queue/b"},
		"/topic/a,b":                       {"/topic/a", "/queue/b"},
		" /topic/a ":                       {"/topic/a"},
		"/queue/ a b\t":                    {"/queue/a b"},
		"/queue/a?consumer.prefetchSize=1": {"/queue/a"},
		"/queue/a,b?consumer.priority=1":   {"/queue/a", "/queue/b"},
		"/topic/a ?consumer.selector=k IN ('x','y'), /queue/b": {"/topic/a", "/queue/b"},
	} {
		if got := resolve(t, header); !slices.Equal(got, want) {
			t.Errorf("%q means %q, want %q", header, got, want)
		}
	}
}

func TestDestinationSpellsAnyNameSoThatItIsReadBack(t *testing.T) {
	for text, isEncoded := range map[string]bool{
		"/queue/a.b": false, "/topic/a b": false,
		"/queue/a,b": true, "/topic/what?": true, "/queue/ a": true, "/topic/a ": true,
	} {
		header := Destination(name.Parse(text))
		if (header != text) != isEncoded {
			t.Errorf("%q is spelled %q, want it encoded: %t", text, header, isEncoded)
		}
		if got := resolve(t, header); !slices.Equal(got, []string{text}) {
			t.Errorf("%q is read back as %q", text, got)
		}
	}
}
