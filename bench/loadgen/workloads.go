//go:build linux

package main

import "fmt"

// A workload says who publishes where and who must receive it.
type workload struct {
	pub, sub protocol
	dests    []string // one publisher each
	groups   []groupSpec
	dealt    bool // the publishers are dealt over the groups; otherwise each group receives from all
	asFleet  bool // each publisher has one message at a time
	window   int  // unconfirmed messages per publisher; 0 means fire and forget
	rate     int  // messages a second per publisher; 0 means as fast as possible
}

// A groupSpec is a set of consumers that between them must receive each
// message of their publishers exactly once.
type groupSpec struct {
	dest      string
	consumers int
	filters   []string // MQTT 3.1.1 subscriptions at QoS 0, besides dest
}

// durable reports whether messages are persistent, confirmed and acknowledged.
func (w workload) durable() bool { return w.window > 0 }

// spread distributes the publishers among topics that have one subscriber each.
func spread(p protocol, prefix string, publishers, topics int) workload {
	w := workload{pub: p, sub: p, dealt: true}
	for i := range publishers {
		w.dests = append(w.dests, fmt.Sprint(prefix, i%topics))
	}
	for _, d := range w.dests[:topics] {
		w.groups = append(w.groups, groupSpec{dest: d, consumers: 1})
	}
	return w
}

func mqttQoS0() workload { return spread(mqtt{}, "bench/pair/", 4, 4) }

func stompTopic() workload { return spread(stomp{}, "/topic/bench.pair.", 4, 4) }

func mqttFanout() workload {
	w := spread(mqtt{}, "bench/fanout/", 1, 1)
	w.dealt = false
	for len(w.groups) < 100 {
		w.groups = append(w.groups, w.groups[0])
	}
	return w
}

func mqtt5() workload { return spread(mqtt{v5: true}, "bench/pair/", 4, 4) }

func mqttDurable(m mqtt) workload {
	w := spread(m, "bench/durable/", 16, 4)
	w.window = 16
	return w
}

func latency() workload {
	w := spread(mqtt{}, "bench/latency/", 1, 1)
	w.rate = 5000
	return w
}

func offline() workload {
	w := spread(mqtt{}, "bench/offline/", 1, 1)
	w.window, w.rate = 16, 2000
	return w
}

func stompQueue(queue string, producers, window, consumers int) workload {
	w := workload{pub: stomp{}, sub: stomp{}, window: window}
	for range producers {
		w.dests = append(w.dests, queue)
	}
	w.groups = []groupSpec{{dest: queue, consumers: consumers}}
	return w
}

// stompQueues is a workload with four queues, each with a consumer of its own.
func stompQueues() workload {
	w := spread(stomp{}, "/queue/bench.linked.", 16, 4)
	w.window = 16
	return w
}

func backlogQueue() workload { return stompQueue("/queue/bench.backlog", 16, 16, 4) }

// selectors is a workload with one queue, whose consumers each select one region's messages.
func selectors() workload {
	const queue = "/queue/bench.selected"
	regions := []string{"eu", "us", "asia", "africa"}
	w := workload{pub: stomp{}, sub: stomp{}, window: 16, dealt: true}
	for i := range 16 {
		w.dests = append(w.dests, withHeader(withHeader(queue, "kind", "order"), "region", regions[i%len(regions)]))
	}
	for _, region := range regions {
		selector := "kind IN ('order', 'refund') AND region = '" + region + "'"
		w.groups = append(w.groups, groupSpec{dest: withHeader(queue, "selector", selector), consumers: 1})
	}
	return w
}

func virtualTopic() workload {
	const topic = "VirtualTopic/Orders"
	w := workload{pub: mqtt{}, sub: stomp{}, window: 16}
	for range 16 {
		w.dests = append(w.dests, topic)
	}
	for _, name := range []string{"A", "B", "C"} {
		w.groups = append(w.groups, groupSpec{dest: "/queue/Consumer." + name + ".VirtualTopic.Orders", consumers: 1})
	}
	return w
}
