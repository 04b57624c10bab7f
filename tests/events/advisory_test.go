package events_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const consumed = "ConsumerInfo.destination.string"

func TestConsumerAdvisoriesCountTheConsumers(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	early := g.STOMP("client-id:early").Subscribe("1", "/queue/jobs", "selector:n > 1")
	c := g.STOMP().Subscribe("1", advisories+"Consumer.Queue.jobs")
	listed := next(t, c, "ConsumerInfo.selector", "n > 1")
	equal(t, "the headers", []string{listed.Get("type"), listed.Get("originBrokerName"), listed.Get("consumerCount")}, []string{"Advisory", "trestle", "1"})

	g.STOMP().Subscribe("1", "/queue/other").Subscribe("2", "/topic/jobs")
	g.MQTT(gt.MQTT311, "device").Subscribe("$queue/jobs", 1)
	equal(t, "the count", next(t, c, "ConsumerInfo.clientId", "device").Get("consumerCount"), "2")
	early.Disconnect()
	removal := next(t, c, "RemoveInfo.objectId.value", field(t, listed.Body, "ConsumerInfo.consumerId.value"))
	equal(t, "the count", removal.Get("consumerCount"), "1")
}

func TestASessionsSubscriptionsAreConsumersWhileItIsConnected(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	c := g.STOMP().Subscribe("1", advisories+"Consumer.>")
	device := g.MQTTSession(gt.MQTT311, "device").Subscribe("plant/+/temp", 1)
	equal(t, "the topic", next(t, c, consumed, "plant.*.temp").Get("destination"), advisories+"Consumer.Topic.plant.%2A.temp")
	device.Disconnect()
	equal(t, "the count", c.Message().Get("consumerCount"), "0")
	device = g.MQTTSession(gt.MQTT311, "device")
	equal(t, "the count", next(t, c, consumed, "plant.*.temp").Get("consumerCount"), "1")
	device.Unsubscribe("plant/+/temp")
	equal(t, "the count", c.Message().Get("consumerCount"), "0")

	g.STOMP("client-id:c").Subscribe("1", "/temp-queue/secret").Subscribe("2", "/topic/news", "activemq.subscriptionName:daily")
	next(t, c, "ConsumerInfo.subscriptionName", "daily")
}

func TestQueueAdvisories(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	sender := g.STOMP()
	sender.Send("/queue/old", "x")
	c := g.STOMP().Subscribe("1", advisories+"Queue")
	next(t, c, "DestinationInfo.destination.string", "old")
	sender.Send("/temp-queue/secret", "x")
	sender.Send("/queue/new.one", "x")
	equal(t, "the operation", field(t, next(t, c, "DestinationInfo.destination.string", "new.one").Body, "DestinationInfo.operationType"), "0")
	g.Operate("delete", map[string]any{"queue": "/queue/old"})
	equal(t, "the operation", field(t, next(t, c, "DestinationInfo.destination.string", "old").Body, "DestinationInfo.operationType"), "1")
}

func TestASelectorPicksAmongAdvisories(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	c := g.STOMP().Subscribe("1", advisories+"Consumer.Queue.jobs", "selector:consumerCount = 0")
	g.STOMP().Subscribe("1", "/queue/jobs").Disconnect()
	next(t, c, "RemoveInfo.objectId.@class", "org.apache.activemq.command.ConsumerId")
}

// Subscribers begin while connections come and go. Each must see every connection begin once, and end once.
func TestTheListAndTheEventsHaveNoGapAndNoDouble(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	var watchers []*gt.STOMP
	for range 10 {
		watchers = append(watchers, g.STOMP())
	}
	var churn sync.WaitGroup
	for i := range 3 {
		churn.Go(func() {
			for range 30 {
				g.MQTT(gt.MQTT311, strconv.Itoa(i)).Subscribe("a", 0).Disconnect()
			}
		})
	}
	for _, c := range watchers {
		c.Subscribe("1", advisories+">")
		g.STOMP().Disconnect()
	}
	churn.Wait()
	g.STOMP("client-id:last")

	for _, c := range watchers {
		open := map[string]bool{}
		for isLast := false; !isLast; {
			body := decode(t, c.Message().Body)
			for kind, idKey := range map[string]string{"ConnectionInfo": "connectionId", "ConsumerInfo": "consumerId", "RemoveInfo": "objectId"} {
				info, ok := body[kind].(map[string]any)
				if !ok {
					continue
				}
				id := fmt.Sprint(info[idKey].(map[string]any)["value"])
				equal(t, kind+" comes for "+id+", which is open", open[id], kind == "RemoveInfo")
				open[id] = kind != "RemoveInfo"
				isLast = info["clientId"] == "last"
			}
		}
		count := 0
		for _, isOpen := range open {
			if isOpen {
				count++
			}
		}
		equal(t, "the number of open connections and consumers", count, len(watchers)+1)
	}
}
