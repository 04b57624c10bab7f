package stomp

import (
	"errors"
	"fmt"
	"math"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// How many messages a subscription may leave unacknowledged, unless it says. These are ActiveMQ's.
const (
	queuePrefetch   = 1000
	durablePrefetch = 100
	topicPrefetch   = 32767
)

// options are what a SUBSCRIBE asks for.
type options struct {
	source     core.Subscription // but for its name
	durable    string
	mode       queue.AckMode
	cumulative bool
	window     int64
}

func readOptions(f *frame.Frame, kind name.Kind) (*options, error) {
	o := &options{durable: durableName(f), window: queuePrefetch, source: core.Subscription{
		ConsumerOptions: queue.ConsumerOptions{MaxQoS: 2, Exclusive: isTrue(f.Get("activemq.exclusive"))},
		Retained:        isTrue(f.Get("activemq.retroactive")), NoLocal: isTrue(f.Get("activemq.noLocal")),
	}}
	if isTrue(f.Get("browser")) {
		o.source.Browse = new(queue.BrowseOptions)
	}
	switch ack := f.Get("ack"); string(ack) {
	case "", "auto":
	case "client", "client-individual":
		o.mode, o.cumulative = queue.AckAll, string(ack) == "client"
	default:
		return nil, fmt.Errorf("header ack is %.40q; it must be auto, client or client-individual", ack)
	}
	if o.durable != "" {
		o.window = durablePrefetch
	} else if kind == name.Topic {
		o.window = topicPrefetch
	}
	if o.durable != "" && o.source.Browse != nil {
		return nil, errors.New("a durable subscription cannot browse; leave out one of the two headers")
	}
	var priority int64
	if err := errors.Join(
		optionalNumber(f, "activemq.prefetchSize", 0, math.MaxInt32, &o.window),
		optionalNumber(f, "activemq.priority", math.MinInt16, math.MaxInt16, &priority),
	); err != nil {
		return nil, err
	}
	o.source.Priority = int(priority)
	var err error
	if o.source.Selector, err = selector.Parse(string(f.Get("selector"))); err != nil {
		return nil, fmt.Errorf("header selector: %w", err)
	}
	return o, nil
}

// durableName knows the spellings of ActiveMQ, its old misspelling included, and of Artemis.
func durableName(f *frame.Frame) string {
	for _, key := range [...]string{"activemq.subscriptionName", "activemq.subcriptionName", "durable-subscription-name", "durable-subscriber-name"} {
		if value := f.Get(key); len(value) > 0 {
			return string(value)
		}
	}
	return ""
}
