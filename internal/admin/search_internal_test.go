package admin

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/trestle-mq/trestle/core/name"
)

func TestSearchAllocatesNothingForAnEntry(t *testing.T) {
	for _, text := range []string{"other", "oth*r", "other.*", "mqtt:other"} {
		r := request{Request: httptest.NewRequest(http.MethodGet, "/?search="+text, nil)}
		s, queue := r.search(), name.Parse("/queue/Orders.EU")
		for _, s.wants = range []matchKind{exactMatch, inexactMatch} {
			allocations := testing.AllocsPerRun(100, func() {
				if s.matchesName(queue) || s.matchesText("Device-7", "Änne") {
					t.Errorf("%s has matched", text)
				}
			})
			if allocations > 0 {
				t.Errorf("a search for %s allocates %v times for each entry", text, allocations)
			}
		}
	}
}
