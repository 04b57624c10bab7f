package admin

import (
	"errors"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

type retained struct {
	Topic     string `json:"topic"`
	Bytes     int    `json:"bytes"`
	Timestamp int64  `json:"timestamp"`
	Expires   int64  `json:"expires"`
	Copy      bool   `json:"copy"`
}

func listRetained(r *request) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	return paged(r.Broker.Admin().Retained(behind(r.query("after")), limit+1, r.nameSearcher()), limit,
		func(v core.RetainedInfo) retained {
			return retained{v.Topic.String(), v.Size, v.Timestamp, v.Expires, v.Copy}
		},
		func(v core.RetainedInfo) string { return v.Topic.String() }), nil
}

func getRetained(r *request) (any, error) {
	topic, err := required("topic", r.query("topic"))
	bodyLimit, bodyErr := r.bodyLimit()
	if err := errors.Join(err, bodyErr); err != nil {
		return nil, err
	}
	m, err := r.Broker.Admin().RetainedValue(topic)
	if err != nil {
		return nil, err
	}
	return show(m, bodyLimit), nil
}

// clearRetained does what a client would: it publishes an empty value.
func clearRetained(r *request) (any, error) {
	var want struct {
		Topic string `json:"topic"`
	}
	if err := r.decode(&want, longestRequest); err != nil {
		return nil, err
	} else if name.Parse(want.Topic).Kind != name.Topic {
		return nil, errors.New("topic must start with /topic/")
	}
	return r.publish(&outgoing{Destination: want.Topic, Retain: true, Persistent: new(false)})
}
