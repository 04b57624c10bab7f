package admin

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
)

const (
	defaultBrowse = 50
	// A page of messages ends early once it has this many bytes.
	browseBytes = 8 << 20
)

// A choice says which of a queue's messages a request is about.
type choice struct {
	Queue    string   `json:"queue"`
	Selector string   `json:"selector"`
	IDs      []string `json:"ids"`
	Limit    int      `json:"limit"`
}

func (c *choice) selection() (s core.Selection, err error) {
	if s.Queue, err = required("queue", c.Queue); err != nil {
		return s, err
	}
	if s.Selector, err = selector.Parse(c.Selector); err != nil {
		return s, fmt.Errorf("selector: %w", err)
	}
	if s.Limit = c.Limit; c.Limit < 0 {
		return s, errors.New("limit must not be negative; leave it out for none")
	}
	if c.IDs != nil {
		s.IDs = map[message.ID]bool{} // so that an empty list picks nothing
	}
	for _, text := range c.IDs {
		id, ok := message.ParseID(text)
		if !ok {
			return s, fmt.Errorf("%.100q is no message id; copy one from a browsed message", text)
		}
		s.IDs[id] = true
	}
	return s, nil
}

var errPageFull = errors.New("the page is full")

func browse(r *request) (any, error) {
	s, err := (&choice{Queue: r.query("queue"), Selector: r.query("selector"), IDs: r.URL.Query()["id"]}).selection()
	limit, limitErr := r.number("limit", defaultBrowse, 1, defaultPage)
	bodyLimit, bodyErr := r.bodyLimit()
	if err := errors.Join(err, limitErr, bodyErr); err != nil {
		return nil, err
	}
	if after := r.query("after"); after != "" {
		if _, err := fmt.Sscanf(after, "%d-%d", &s.After.Priority, &s.After.Position); err != nil {
			return nil, errors.New("after must be the next of an earlier page")
		}
	}
	result, size := page[shown]{Items: []shown{}}, 0
	s.Limit = limit + 1
	r.takeTime()
	err = r.Broker.Admin().Browse(r.Context(), s, func(h *core.BrowsedMessage) error {
		if len(result.Items) == limit || size >= browseBytes {
			result.Next = fmt.Sprintf("%d-%d", s.After.Priority, s.After.Position)
			return errPageFull
		}
		item := show(&h.Message, bodyLimit)
		item.Deliveries, item.Taken = h.Deliveries, h.Acquired
		result.Items, size, s.After = append(result.Items, item), size+len(item.Body)+len(h.Headers), h.Bookmark
		return nil
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return result, err
}

// An outcome is how many messages a change affected, and how many its queue still holds.
type outcome struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"`
}

func (r *request) outcome(queue name.Name, count int, err error) (any, error) {
	if err != nil && count > 0 {
		err = fmt.Errorf("stopped after %d messages: %w", count, err)
	}
	o := outcome{Count: int64(count)}
	if found := r.Broker.Admin().Destinations(queue, 1, nil); len(found) == 1 && found[0].Name == queue {
		o.Left = found[0].Depth
	}
	return o, err
}

// takeTime lifts the server's deadline, for an answer that may be long in coming.
func (r *request) takeTime() {
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Time{}) // without, it is only cut short
}

func move(r *request) (any, error) {
	var want struct {
		choice
		To string `json:"to"`
	}
	if err := r.decode(&want, longestRequest); err != nil {
		return nil, err
	}
	s, err := want.selection()
	var to name.Name
	if want.To != "" && err == nil {
		to = name.Parse(want.To)
		err = to.CheckPublish()
	}
	if err != nil {
		return nil, err
	} else if to == s.Queue {
		return nil, errors.New("to is the queue itself; name another destination")
	}
	r.takeTime()
	count, err := r.Broker.Admin().Move(r.Context(), s, to)
	return r.outcome(s.Queue, count, err)
}

func purge(r *request) (any, error) {
	var want choice
	if err := r.decode(&want, longestRequest); err != nil {
		return nil, err
	}
	s, err := want.selection()
	if err != nil {
		return nil, err
	}
	r.takeTime()
	count, err := r.Broker.Admin().Purge(r.Context(), s)
	return r.outcome(s.Queue, count, err)
}

func deleteQueue(r *request) (any, error) {
	var want struct {
		Queue string `json:"queue"`
	}
	if err := r.decode(&want, longestRequest); err != nil {
		return nil, err
	}
	queue, err := required("queue", want.Queue)
	if err != nil {
		return nil, err
	}
	held, err := r.Broker.Admin().DeleteQueue(queue)
	return outcome{Count: held}, err
}
