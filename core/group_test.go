package core

import (
	"slices"
	"strconv"
	"testing"
	"time"
)

func TestPruningForgetsOnlyGroupsThatAreSilent(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		const count = 10
		c := r.connect()
		sendToGroup := func(group int) {
			send(r.t, c, "/queue/q", 1, numberedMessage(group, 0, "JMSXGroupID", strconv.Itoa(group)))
		}
		first := subscribe(r.t, c, "/queue/q", "", 100)
		for group := range count {
			sendToGroup(group)
		}
		pass(time.Second)
		for _, got := range first.take()[1:] { // group 0 is the oldest, and stays unacknowledged
			first.Ack(got.tag, false)
		}
		must(r.t, c.Sync())
		q := r.queue("/queue/q")
		q.update(func() { q.groups.pruneAt = count })
		sendToGroup(count)

		second, source := newInbox(c, 100, 100), sourceOf(r.t, "/queue/q", "")
		source.Priority = 1 // it gets every group that is free
		must(r.t, second.Subscribe(source))
		for group := range count + 2 {
			sendToGroup(group)
		}
		var moved []int
		for _, got := range second.consume(r.t) {
			moved = append(moved, serialOf(&got.Message))
		}
		if want := []int{1, 2, 3, 4, count + 1}; !slices.Equal(moved, want) {
			r.t.Errorf("the new consumer got the groups %v, want %v", moved, want)
		}
	})
}

func TestAGroupsEndFreesWhatItsOwnersSelectorLeft(t *testing.T) {
	inBubble(t, testOptions(), func(r *rig) {
		c := r.connect()
		subscribe(r.t, c, "/queue/q", "colour = 'red'", 10)
		green := subscribe(r.t, c, "/queue/q", "colour = 'green'", 10)
		send(r.t, c, "/queue/q", 1, persistent(nil, "JMSXGroupID", "g", "colour", "red"))
		send(r.t, c, "/queue/q", 1, numberedMessage(0, 0, "JMSXGroupID", "g", "colour", "green"))
		checkSerials(r.t, green.consume(r.t), 0)
		send(r.t, c, "/queue/q", 1, persistent(nil, "JMSXGroupID", "g", "colour", "red", "JMSXGroupSeq", "-1"))
		checkSerials(r.t, green.consume(r.t), 1)
	})
}
