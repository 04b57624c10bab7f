package gatewaytest

import "net/url"

// A Destination is an item of /api/v1/destinations.
type Destination struct {
	Name                                                          string
	Depth, Bytes, Enqueued, Dequeued, Expired, Dropped, Consumers int
}

// Destination returns what the API says of one destination. Its Name is empty if that is not listed.
func (g *Gateway) Destination(name string) Destination {
	g.t.Helper()
	var page struct{ Items []Destination }
	if g.Get("/api/v1/destinations?name="+url.QueryEscape(name), &page); len(page.Items) == 0 {
		return Destination{}
	}
	return page.Items[0]
}
