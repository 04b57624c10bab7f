package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

const (
	defaultBrowseSize = 50
	// maxBrowseBytes is the size at which a page of messages ends early.
	maxBrowseBytes = 8 << 20
	// A search of bodies looks at defaultScan messages in one request, unless that asks for up to maxScan.
	defaultScan = 10_000
	maxScan     = 100_000
	// maxSearchBytes bounds the text that bodies are searched for.
	maxSearchBytes = 4096
)

// A messageFilter says which of a queue's messages a request applies to.
type messageFilter struct {
	Queue    string     `json:"queue"`
	Selector string     `json:"selector"`
	Body     string     `json:"body"`
	IDs      []string   `json:"ids"`
	Copies   []string   `json:"copies"`
	Mark     *core.Mark `json:"mark"`
	Limit    int        `json:"limit"`
	After    string     `json:"after"`
	Scan     int        `json:"scan"`
}

// queryFilter reads a messageFilter, without its Limit, from the parameters of a GET request.
func (r *request) queryFilter() (messageFilter, error) {
	all := r.URL.Query()
	f := messageFilter{
		Queue: all.Get("queue"), Selector: all.Get("selector"), Body: all.Get("body"), IDs: all["id"], Copies: all["copy"], After: all.Get("after"),
	}
	var markErr, scanErr error
	if all.Get("mark") != "" {
		f.Mark = new(core.Mark)
		markErr = f.Mark.UnmarshalText([]byte(all.Get("mark")))
	}
	f.Scan, scanErr = r.number("scan", 0, 1, maxScan)
	return f, errors.Join(markErr, scanErr)
}

func (c *messageFilter) selection(r *request) (s core.Selection, err error) {
	s.Queue, err = r.parseName("queue", c.Queue)
	if err != nil {
		return s, err
	}
	s.Selector, err = selector.Parse(c.Selector)
	if err != nil {
		return s, fmt.Errorf("selector: %w", err)
	}
	s.Body, s.Limit, s.MaxScanned, s.Counted, s.Progress = c.Body, c.Limit, c.Scan, c.Mark, new(core.Progress)
	switch {
	case c.Limit < 0:
		return s, errors.New("limit must not be negative; leave it out for no limit")
	case c.Scan < 0 || c.Scan > maxScan:
		return s, fmt.Errorf("scan must be a number from 1 to %d", maxScan)
	case len(c.Body) > maxSearchBytes:
		return s, fmt.Errorf("body has %d bytes; search for at most %d", len(c.Body), maxSearchBytes)
	case !utf8.ValidString(c.Body):
		return s, errors.New("body is not UTF-8; search for text")
	}
	if c.After != "" {
		if _, err := fmt.Sscanf(c.After, bookmarkFormat, &s.After.Priority, &s.After.Position); err != nil {
			return s, errBadAfter
		}
	}
	if c.IDs != nil {
		// The map is not nil even if the list is empty, so that an empty list selects nothing.
		s.IDs = map[message.ID]bool{}
	}
	for _, text := range c.IDs {
		id, ok := message.ParseID(text)
		if !ok {
			return s, fmt.Errorf("%.100q is not a message id; copy one from a browsed message", text)
		}
		s.IDs[id] = true
	}
	if c.Copies != nil {
		s.Copies = map[core.Copy]bool{}
	}
	for _, text := range c.Copies {
		stored, ok := core.ParseCopy(text)
		if !ok {
			return s, fmt.Errorf("%.100q does not name a copy; use the copy field of a browsed message", text)
		}
		s.Copies[stored] = true
	}
	return s, nil
}

const bookmarkFormat = "%d-%d"

// cursorOf returns the value of after that continues behind a message, or "" for the zero Bookmark.
func cursorOf(b queue.Bookmark) string {
	if b == (queue.Bookmark{}) {
		return ""
	}
	return fmt.Sprintf(bookmarkFormat, b.Priority, b.Position)
}

// progress says how far a request has got through a queue.
type progress struct {
	Scanned int    `json:"scanned,omitempty"`
	Next    string `json:"next,omitempty"`
	Hint    string `json:"hint,omitempty"`
	// IDsLeft are the ids to ask for together with Next.
	IDsLeft []string `json:"ids_left,omitempty"`
}

func progressOf(s core.Selection) progress {
	p := progress{Scanned: s.Progress.Scanned, Next: cursorOf(s.Progress.Next), Hint: selector.Hint(s.Selector.String())}
	for _, id := range s.Progress.IDsLeft {
		p.IDsLeft = append(p.IDsLeft, id.String())
	}
	slices.Sort(p.IDsLeft)
	return p
}

type messagePage struct {
	page[shownMessage]
	Scanned int    `json:"scanned"`
	Hint    string `json:"hint,omitempty"`
}

var errPageFull = errors.New("the page is full")

func browse(r *request) (any, error) {
	filter, filterErr := r.queryFilter()
	s, err := filter.selection(r)
	limit, limitErr := r.number("limit", defaultBrowseSize, 1, defaultPageSize)
	bodyLimit, bodyErr := r.bodyLimit()
	if err := errors.Join(cmp.Or(filterErr, err), limitErr, bodyErr); err != nil {
		return nil, err
	}
	if s.Body != "" {
		s.MaxScanned = cmp.Or(s.MaxScanned, defaultScan)
	}
	s.Limit = limit + 1
	items, size := []shownMessage{}, 0
	var atLastItem core.Progress
	r.clearWriteDeadline()
	err = r.Broker.Admin().Browse(r.Context(), s, func(h *core.BrowsedMessage) error {
		if len(items) == limit || size >= maxBrowseBytes {
			return errPageFull
		}
		item := show(&h.Message, bodyLimit)
		item.Copy = h.Copy().String()
		item.Deliveries, item.Unacknowledged = h.Deliveries, h.Acquired
		items = append(items, item)
		size += len(item.Body) + len(h.Headers)
		atLastItem = core.Progress{Scanned: h.Scanned, Next: h.Bookmark}
		return nil
	})
	if errors.Is(err, errPageFull) {
		*s.Progress, err = atLastItem, nil
	}
	reached := progressOf(s)
	return messagePage{page[shownMessage]{items, reached.Next}, reached.Scanned, reached.Hint}, err
}
