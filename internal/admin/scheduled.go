package admin

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/schedule"
	"github.com/trestle-mq/trestle/core/selector"
)

// A scheduled message is listed without its headers and body, so that a monitor may see the list.
type scheduled struct {
	ID          string `json:"id"`
	Destination string `json:"destination"`
	MQTTTopic   string `json:"mqtt_topic,omitempty"`
	Due         int64  `json:"due"`
	Period      int64  `json:"period"`
	Repeats     int64  `json:"repeats"`
	Cron        string `json:"cron,omitempty"`
	Size        int    `json:"size"`
	User        string `json:"user"`
}

// A scheduledKey names one row of the list. An ID is not enough, because a JMS message that was sent to several
// destinations has the same ID at each.
type scheduledKey struct {
	id          message.ID
	destination name.Name
}

// A scheduledItem is a scheduledKey as a request gives it.
type scheduledItem struct {
	ID          string `json:"id"`
	Destination string `json:"destination"`
}

func (item scheduledItem) key(r *request) (key scheduledKey, err error) {
	key.id, err = parseScheduledID(item.ID)
	if err != nil {
		return key, err
	}
	// What the list has shown is read exactly, since its destination need not exist yet.
	if name.HasPrefix(item.Destination) {
		key.destination = name.Parse(item.Destination)
		return key, nil
	}
	key.destination, err = r.parseName("an item's destination", item.Destination)
	return key, err
}

func parseScheduledID(text string) (message.ID, error) {
	id, ok := message.ParseID(text)
	if !ok {
		return id, fmt.Errorf("%.100q is not the ID of a scheduled message; copy one from the list of scheduled messages, or from a scheduledJobId header", text)
	}
	return id, nil
}

// A scheduleFilter selects the scheduled messages that meet all of its conditions. The zero value selects every
// message.
type scheduleFilter struct {
	ids         map[message.ID]bool
	items       map[scheduledKey]bool
	destination name.Name
	selector    *selector.Selector
}

func (r *request) parseScheduleFilter(ids []string, destination, condition string) (f scheduleFilter, err error) {
	if len(ids) > 0 {
		f.ids = map[message.ID]bool{}
	}
	for _, text := range ids {
		id, err := parseScheduledID(text)
		if err != nil {
			return f, err
		}
		f.ids[id] = true
	}
	if destination != "" {
		f.destination, err = r.parseName("destination", destination)
		if err != nil {
			return f, err
		}
		if err := f.destination.CheckFilter(); err != nil {
			return f, fmt.Errorf("%w; give a destination or a filter, such as /queue/jobs or /topic/plant.>", err)
		}
	}
	f.selector, err = selector.Parse(condition)
	if err != nil {
		return f, fmt.Errorf("selector: %w", err)
	}
	return f, nil
}

// matches reports whether the filter selects a job. As in a policy, a leading wildcard also covers names that start
// with $, so that /topic/> selects every topic.
func (f scheduleFilter) matches(s *schedule.Job) bool {
	return (f.ids == nil || f.ids[s.ID]) &&
		(f.items == nil || f.items[scheduledKey{s.ID, s.Dest}]) &&
		(f.destination.Path == "" || f.destination.Covers(s.Dest.Unhidden(f.destination))) &&
		s.Matches(f.selector)
}

func listScheduled(r *request) (any, error) {
	filter, filterErr := r.parseScheduleFilter(r.URL.Query()["id"], r.query("destination"), r.query("selector"))
	cursor, cursorErr := parseScheduleCursor(r.query("after"))
	pageSize, limitErr := r.limit()
	if err := errors.Join(filterErr, cursorErr, limitErr); err != nil {
		return nil, err
	}
	if filter.selector != nil && !r.operator.Admin {
		return nil, limit.Grant.Mark(statusError(http.StatusForbidden,
			"user %.100q is a monitor, and may not use a selector, because that reads message headers; leave the selector out, or log in as an admin", r.operator.User))
	}
	result, wanted := page[scheduled]{Items: []scheduled{}}, r.search()
	listing := r.api.listings.resume(cursor)
	isFull := false
	r.clearWriteDeadline()
	err := r.Broker.Admin().Scheduled(r.Context(), listing, func(s *schedule.Job) schedule.Verdict {
		if !filter.matches(s) {
			return schedule.Skipped
		}
		item := scheduled{s.ID.String(), s.Dest.String(), mqttTopic(s.Dest), s.Due, s.Period, s.Repeats, s.Cron, len(s.Body), s.User}
		if !wanted.matchesText(item.ID, item.User) && !wanted.matchesName(s.Dest) {
			return schedule.Skipped
		}
		isFull = len(result.Items) == pageSize
		if isFull {
			return schedule.Stopped
		}
		result.Items = append(result.Items, item)
		return schedule.Listed
	})
	if isFull {
		result.Next = r.api.listings.keep(cursor.token, listing).String()
	} else if cursor.token != "" {
		r.api.listings.keep(cursor.token, listing) // The console asks for its last page again and again.
	}
	return result, err
}

// A cancellation is a request to cancel scheduled messages. Its fields are pointers, to tell an empty value from an
// absent one.
type cancellation struct {
	ID          *string         `json:"id"`
	IDs         []string        `json:"ids"`
	Destination *string         `json:"destination"`
	Selector    string          `json:"selector"`
	Items       []scheduledItem `json:"items"`
}

// filter validates the request. It refuses empty values, because an unset variable in a script must not widen the
// selection.
func (c cancellation) filter(r *request) (scheduleFilter, error) {
	ids, destination := c.IDs, ""
	if c.ID != nil {
		ids = append(ids, *c.ID)
	}
	if c.Destination != nil {
		destination = *c.Destination
	}
	switch {
	case len(c.Items) == 0 && c.Items != nil:
		return scheduleFilter{}, errors.New("items is empty; list the messages to cancel, or leave it out")
	case len(ids) == 0 && destination == "" && c.Items == nil:
		return scheduleFilter{}, errors.New("the request names nothing to cancel; give id, ids, items, or a destination such as /queue/jobs or /queue/>")
	case len(ids) == 0 && c.IDs != nil:
		return scheduleFilter{}, errors.New("ids is empty; leave it out to cancel by destination alone")
	case destination == "" && c.Destination != nil:
		return scheduleFilter{}, errors.New("destination is empty; leave it out to cancel by id alone")
	}
	filter, err := r.parseScheduleFilter(ids, destination, c.Selector)
	if err != nil || c.Items == nil {
		return filter, err
	}
	filter.items = map[scheduledKey]bool{}
	for _, item := range c.Items {
		key, err := item.key(r)
		if err != nil {
			return filter, err
		}
		filter.items[key] = true
	}
	return filter, nil
}

func cancelScheduled(r *request) (any, error) {
	var want cancellation
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	filter, err := want.filter(r)
	if err != nil {
		return nil, err
	}
	r.clearWriteDeadline()
	count, err := r.Broker.Admin().CancelScheduled(r.Context(), filter.matches)
	switch {
	case err != nil && count > 0:
		err = fmt.Errorf("stopped after %d messages: %w", count, err)
	case err == nil && count == 0 && (filter.ids != nil || filter.items != nil):
		err = statusError(http.StatusNotFound, "no such message is scheduled; it may have been published or cancelled already")
	}
	return map[string]int{"count": count}, err
}
