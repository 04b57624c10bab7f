package core

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/event"
)

func (r *rig) welcome(id string) *Client {
	c := r.connect()
	must(r.t, c.Login(Identity{ID: id}, access.Credentials{}))
	c.Welcome()
	return c
}

// takeEvents returns the kinds of all events that wait.
func takeEvents(o *Observer) (kinds []event.Kind) {
	for e, ok := o.Next(); ok; e, ok = o.Next() {
		kinds = append(kinds, e.Kind)
	}
	return kinds
}

func TestThereAreEventsOnlyWhileSomethingSubscribesToThem(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		o := r.Observe()
		visit := func(queue string, want ...event.Kind) {
			c := r.welcome("visitor")
			subscribe(r.t, c, queue, "", 1)
			c.Close()
			if got := takeEvents(o); !slices.Equal(got, want) {
				r.t.Fatalf("got the events %v, want %v", got, want)
			}
		}
		subscribe(r.t, r.connect(), "/topic/>", "", 1)
		visit("/queue/a")
		watcher := subscribe(r.t, r.connect(), "/topic/$SYS.>", "", 1)
		visit("/queue/b", event.Watched, event.Connected, event.ConsumerAdded, event.QueueMade, event.ConsumerRemoved, event.Disconnected)
		watcher.Close()
		visit("/queue/c")
	})
}

func TestAnObserverThatIsBehindStillListsWhatThereWas(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		o := r.Observe()
		r.welcome("stays")
		r.welcome("left before").Close()
		leaves := r.welcome("leaves")
		subscribe(r.t, r.connect(), "/topic/ActiveMQ.Advisory.Connection", "", 1)
		leaves.Close()
		r.welcome("comes later")
		r.welcome("passes by").Close()

		watched, _ := o.Next()
		var got []string
		for e := range o.Existing(event.Connected, watched.Serial) {
			got = append(got, e.Client.ID)
		}
		if want := []string{"stays", "leaves"}; !slices.Equal(got, want) {
			r.t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestEventsThatNobodyTakesAreBounded(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		o, id := r.Observe(), strings.Repeat("x", maxPendingEventBytes/10)
		subscribe(r.t, r.connect(), "/topic/$SYS.>", "", 1)
		for range 15 {
			r.welcome(id)
		}
		if dropped, kept := o.Dropped(), len(takeEvents(o))-1; dropped != 6 || kept != 9 {
			r.t.Fatalf("%d events were dropped and %d kept, want 6 and 9", dropped, kept)
		}
	})
}

func TestABridgeToAnotherBrokerMayReportOnlyItsState(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
		carrier, c := r.connect(), r.connect()
		carrier.bridge, c.bridge = "cloud", "cloud"
		c.AllowBridgeState()
		request := persistent(nil, "AMQ_SCHEDULER_ACTION", "REMOVEALL")
		if err := carrier.Publish(addressOf(r.t, carrier, "/topic/$SYS.cloud.up"), request); !errors.Is(err, access.ErrDenied) {
			r.t.Errorf("a peer's message under $SYS gave %v", err)
		}
		for topic, want := range map[string]error{
			"/topic/$SYS.cloud.up": nil, "/topic/ActiveMQ.Advisory.Queue": access.ErrDenied, "/topic/ActiveMQ.Scheduler.Management": errManagement,
		} {
			if err := c.Publish(addressOf(r.t, c, topic), request); !errors.Is(err, want) {
				r.t.Errorf("a publish to %s gave %v, want %v", topic, err, want)
			}
		}
	})
}
