package config

import (
	"errors"
	"fmt"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Forward is a composite destination: what is sent to From goes to each of To.
type Forward struct {
	// From is a queue, a topic or a filter.
	From name.Name
	// To has no wildcards.
	To []name.Name
	// Selector is the text of a valid JMS selector, or empty to forward every message.
	Selector string
	// Keep leaves a copy at From.
	Keep bool
}

func forwardKeys(f *Forward) []key {
	return []key{
		required(scalar("from", &f.From, text(parseForwardSource))),
		required(list("to", &f.To, text(parseForwardTarget))),
		multiline(verbatim(scalar("selector", &f.Selector, text(parseSelector)))),
		scalar("keep", &f.Keep, boolean),
	}
}

func parseForwardSource(s string) (name.Name, error) {
	n, err := parseFilter(s)
	if err != nil {
		return n, err
	}
	return n, checkUnreserved(n)
}

func parseForwardTarget(s string) (name.Name, error) {
	n, err := parseForwardSource(s)
	if err == nil && n.IsFilter() {
		err = errors.New(`has a wildcard; write each target in full, such as "/queue/billing"`)
	}
	return n, err
}

func parseSelector(s string) (string, error) {
	if _, err := selector.Parse(s); err != nil {
		return "", fmt.Errorf(`is not a valid selector (%w); write a condition such as "region = 'eu' AND amount > 100"`, err)
	}
	return s, nil
}
