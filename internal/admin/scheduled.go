package admin

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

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
	Due         int64  `json:"due"`
	Period      int64  `json:"period"`
	Repeats     int64  `json:"repeats"`
	Size        int    `json:"size"`
	User        string `json:"user"`
}

// A scheduleFilter picks the scheduled messages that meet all of its conditions. The zero value picks every one.
type scheduleFilter struct {
	ids         map[message.ID]bool
	destination name.Name
	selector    *selector.Selector
}

func parseScheduleFilter(ids []string, destination, condition string) (f scheduleFilter, err error) {
	if len(ids) > 0 {
		f.ids = map[message.ID]bool{}
	}
	for _, text := range ids {
		id, ok := message.ParseID(text)
		if !ok {
			return f, fmt.Errorf("%.100q is no scheduled message's id; copy one from the list of scheduled messages, or from a scheduledJobId header", text)
		}
		f.ids[id] = true
	}
	if destination != "" {
		f.destination = name.Parse(strings.TrimSpace(destination))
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

// picks lets a leading wildcard cover the names that start with $, as a policy's does, so that /topic/> leaves none out.
func (f scheduleFilter) picks(s *schedule.Job) bool {
	return (f.ids == nil || f.ids[s.ID]) &&
		(f.destination.Path == "" || f.destination.Covers(s.Dest.Unhidden(f.destination))) &&
		s.Matches(f.selector)
}

// parseSchedulePlace reads the next of a page, which is the due time and the serial of the first message behind it.
func parseSchedulePlace(after string) (due int64, serial uint64, err error) {
	if after == "" {
		return 0, 0, nil
	}
	dueText, serialText, _ := strings.Cut(after, "-")
	due, dueErr := strconv.ParseInt(dueText, 10, 64)
	serial, serialErr := strconv.ParseUint(serialText, 10, 64)
	if dueErr != nil || serialErr != nil {
		return 0, 0, errors.New("after must be the next of an earlier page")
	}
	return due, serial, nil
}

func listScheduled(r *request) (any, error) {
	filter, filterErr := parseScheduleFilter(r.URL.Query()["id"], r.query("destination"), r.query("selector"))
	due, serial, placeErr := parseSchedulePlace(r.query("after"))
	most, limitErr := r.limit()
	if err := errors.Join(filterErr, placeErr, limitErr); err != nil {
		return nil, err
	}
	if filter.selector != nil && !r.operator.Admin {
		return nil, limit.Grant.Mark(statusError(http.StatusForbidden,
			"user %.100q is a monitor, who reads no message, and a selector reads their headers; leave it out, or log in as an admin", r.operator.User))
	}
	result, holds := page[scheduled]{Items: []scheduled{}}, r.searcher()
	// A message that repeats during the walk comes up again under its next due time.
	listed := map[[2]string]bool{}
	r.takeTime()
	err := r.Broker.Admin().Scheduled(r.Context(), due, serial, func(s *schedule.Job) bool {
		if !filter.picks(s) {
			return true
		}
		item := scheduled{s.ID.String(), s.Dest.String(), s.Due, s.Period, s.Repeats, len(s.Body), s.User}
		key := [2]string{item.ID, item.Destination}
		if listed[key] || !holds(item.ID, item.Destination, s.Dest.Path, item.User) {
			return true
		}
		if len(result.Items) == most {
			result.Next = fmt.Sprintf("%d-%d", s.Due, s.Serial)
			return false
		}
		listed[key] = true
		result.Items = append(result.Items, item)
		return true
	})
	return result, err
}

// A cancellation is a request to cancel scheduled messages. Its pointers tell an empty value from an absent one.
type cancellation struct {
	ID          *string  `json:"id"`
	IDs         []string `json:"ids"`
	Destination *string  `json:"destination"`
	Selector    string   `json:"selector"`
}

// filter refuses a request that names nothing, and an empty value, since a script's unset variable must not widen the choice.
func (c cancellation) filter() (scheduleFilter, error) {
	ids, destination := c.IDs, ""
	if c.ID != nil {
		ids = append(ids, *c.ID)
	}
	if c.Destination != nil {
		destination = *c.Destination
	}
	switch {
	case len(ids) == 0 && destination == "":
		return scheduleFilter{}, errors.New("the request names nothing to cancel; give id, ids, or a destination such as /queue/jobs or /queue/>")
	case len(ids) == 0 && c.IDs != nil:
		return scheduleFilter{}, errors.New("ids is empty; leave it out to cancel by destination alone")
	case destination == "" && c.Destination != nil:
		return scheduleFilter{}, errors.New("destination is empty; leave it out to cancel by id alone")
	}
	return parseScheduleFilter(ids, destination, c.Selector)
}

func cancelScheduled(r *request) (any, error) {
	var want cancellation
	if err := r.decode(&want, longestRequest); err != nil {
		return nil, err
	}
	filter, err := want.filter()
	if err != nil {
		return nil, err
	}
	r.takeTime()
	count, err := r.Broker.Admin().CancelScheduled(r.Context(), filter.picks)
	switch {
	case err != nil && count > 0:
		err = fmt.Errorf("stopped after %d messages: %w", count, err)
	case err == nil && count == 0 && filter.ids != nil:
		err = statusError(http.StatusNotFound, "no such message is scheduled; it may have been published or cancelled already")
	}
	return map[string]int{"count": count}, err
}
