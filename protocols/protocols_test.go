package protocols_test

import (
	"testing"

	"github.com/trestle-mq/trestle/protocols"
)

func TestNoTwoSchemesShareANameOrAPort(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range protocols.Schemes() {
		for _, word := range []string{s.Name, s.Port, s.TLSName, s.TLSPort} {
			isShared := s == protocols.Bridge && (word == s.Port || word == s.TLSPort)
			if word == "" || seen[word] && !isShared {
				t.Errorf("scheme %s has %q, which is empty or taken", s.Name, word)
			}
			seen[word] = true
		}
		if protocols.DefaultPort(s.Name) != s.Port || protocols.DefaultPort(s.TLSName) != s.TLSPort {
			t.Errorf("the default ports of %s are not its own", s.Name)
		}
	}
}

func TestEachSubprotocolLeadsToItsProtocol(t *testing.T) {
	for _, p := range protocols.All {
		for _, name := range p.Subprotocols {
			if protocols.ForSubprotocol(name) != p {
				t.Errorf("subprotocol %s does not lead to %s", name, p.Name)
			}
		}
	}
	if p := protocols.ForSubprotocol(""); p != nil {
		t.Errorf("no subprotocol leads to %s", p.Name)
	}
}
