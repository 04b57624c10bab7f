package name

import "strings"

// Only the gateway publishes to the topics under the first two of these levels, and the third takes requests to it.
// A filter or a grant reaches such a topic only if it spells those levels out.
const (
	SystemRoot    = "$SYS"
	AdvisoryRoot  = "ActiveMQ/Advisory"
	SchedulerRoot = "ActiveMQ/Scheduler"
)

var (
	// SchedulerManagement is the topic at which ActiveMQ's clients list and remove scheduled messages.
	SchedulerManagement = OfTopic(SchedulerRoot + "/Management")
	// bridgeStates are where other brokers' bridges say whether they are connected. They are ordinary topics.
	bridgeStates = OfTopic(SystemRoot + "/broker/connection/+/state")
)

func (n Name) isTopicUnder(root string) bool {
	rest, hasRoot := strings.CutPrefix(n.Path, root)
	return hasRoot && n.Kind == Topic && (rest == "" || strings.HasPrefix(rest, Separator))
}

// IsSystem reports whether n is a topic of the gateway's own under SystemRoot, or a filter over those.
func (n Name) IsSystem() bool { return n.isTopicUnder(SystemRoot) && !bridgeStates.Covers(n) }

// IsAdvisory reports whether n is a topic of ActiveMQ's advisories, or a filter over those.
func (n Name) IsAdvisory() bool { return n.isTopicUnder(AdvisoryRoot) }

// IsEvent reports whether n is a topic of the gateway's events, or a filter over those.
func (n Name) IsEvent() bool { return n.IsSystem() || n.IsAdvisory() }

// Admits is Covers for a filter that lets messages through, which covers events only if it names them.
func (n Name) Admits(other Name) bool { return n.Covers(other) && (!other.IsEvent() || n.IsEvent()) }
