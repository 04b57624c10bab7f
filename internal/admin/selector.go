package admin

import (
	"fmt"

	"github.com/trestle-mq/trestle/core/selector"
)

// checkSelector gives the hint for a selector before it is used, such as in a stream, whose lines have no place for one.
func checkSelector(r *request) (any, error) {
	text := r.query("selector")
	if _, err := selector.Parse(text); err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	return map[string]string{"hint": selector.Hint(text)}, nil
}
