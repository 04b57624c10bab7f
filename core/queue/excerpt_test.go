package queue_test

import (
	"strconv"
	"testing"

	"github.com/trestle-mq/trestle/core/queue"
)

func TestSlowConsumersOfManyBacklogsDoNotReadAChunkForEachMessage(t *testing.T) {
	const (
		queueCount = 1500 // One chunk of each is more than the cache may hold.
		depth      = 70
		rounds     = 30
		size       = 1000
		hardLimit  = 64 << 20
	)
	run(t, func(h *host) {
		all, labels := numbered(depth, size)
		var queues []*queue.Queue
		for range queueCount {
			q := h.newQueue(named)
			h.publish(q, all...)
			queues = append(queues, q)
		}
		var clients []*client
		for _, q := range queues {
			clients = append(clients, h.consume(q, 1, plain))
		}
		before := h.store.reads.Load()
		for i := range rounds {
			for _, c := range clients {
				label := strconv.Itoa(i)
				c.expect(label)
				if c.last(label).size != len(all[i].Body) {
					h.Fatalf("message %d has %d bytes, want %d", i, c.last(label).size, len(all[i].Body))
				}
				c.ack(label)
			}
			cached, _ := h.env.BytesInMemory()
			if cached > hardLimit {
				h.Fatalf("the cache holds %d bytes", cached)
			}
		}
		reads := h.store.reads.Load() - before
		if reads > queueCount*rounds/10 {
			h.Errorf("%d messages took %d reads of the store", queueCount*rounds, reads)
		}
		for _, c := range clients[1:] {
			c.close()
		}
		clients[0].drain(labels[rounds:]...)
		h.flush()
		cached, _ := h.env.BytesInMemory()
		if cached != 0 {
			h.Errorf("with no consumer left that has a message, the cache holds %d bytes", cached)
		}
	})
}
