package core

import (
	"testing"
)

func TestAGroupsEndFreesWhatItsOwnersSelectorLeft(t *testing.T) {
	inBubble(t, testConfig(), func(r *rig) {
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
