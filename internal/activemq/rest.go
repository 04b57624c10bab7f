package activemq

import "strings"

// advice says, by the name of an element or attribute, what to do without it.
var advice = map[string]string{
	"managementContext":           "use the HTTP API and the metrics",
	"useJmx":                      "use the HTTP API and the metrics",
	"advisorySupport":             "use the HTTP API and the metrics",
	"dataDirectory":               "the gateway's folder is storage.dir",
	"systemUsage":                 "bound queues with max_bytes in a [[policy]], and the disk with limits.disk_reserve",
	"memoryLimit":                 "backlogs live on disk, where max_bytes bounds them",
	"producerFlowControl":         "max_bytes and overflow decide what a full queue does",
	"pendingMessageLimitStrategy": "limits.max_subscriber_bytes and limits.max_spill_bytes bound a slow subscriber",
	"networkBridgeFilterFactory":  "a bridge returns stranded messages by itself",
	"gcInactiveDestinations":      "an empty queue goes after limits.idle_queue_timeout",
	"destinations":                "a destination is made when it is first used",
	"compositeQueue":              "use a virtual topic, or send to a list of destinations",
	"compositeTopic":              "use a virtual topic, or send to a list of destinations",
	"redeliveryPolicyEntries":     "set max_redeliveries in a [[policy]]",
	"sslContext":                  "no connector that is carried over uses it",
	"anonymousAccessAllowed":      "with a [[user]] listed, every client must log in",
	"discoveryUri":                "name each peer in a [[bridge]]",
	"import":                      "the file that it names is not read",
	"jaasAuthenticationPlugin":    "its users are not in this file",
}

// noteTheRest names whatever no import method has asked for. It shows no value, since any may be a password.
func (im *importer) noteTheRest(e *element) {
	var plain []string
	for _, a := range e.attributes {
		if mend, ok := advice[a.name]; ok && !a.read {
			im.note(e, "no counterpart for %s of <%s>; %s", a.name, e.name, mend)
		} else if !a.read {
			plain = append(plain, a.name)
		}
	}
	if len(plain) > 0 {
		im.note(e, "no counterpart for %s of <%s>", strings.Join(plain, ", "), e.name)
	}
	for _, child := range e.children {
		mend, advised := advice[child.name]
		switch {
		case child.settled:
		case child.visited, !advised && isWrapper(child):
			im.noteTheRest(child)
		case advised:
			im.note(child, "no counterpart for <%s>; %s", child.name, mend)
		case child.name == "bean":
			im.note(child, "no counterpart for the bean of class %.200q", child.word("class"))
		default:
			im.note(child, "no counterpart for <%s>", child.name)
		}
	}
}

// isWrapper reports whether the elements inside e say more than its own name does.
func isWrapper(e *element) bool { return len(e.attributes) == 0 && len(e.children) > 0 }
