//go:build torture && linux

package torture_test

import (
	"fmt"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/load"
)

// A body begins with its producer's name, by which a fault can aim at that producer's commit.
// The names of the JMS producers end in these, so such a fault hits their commits too.
const (
	transactor  = "transactor"
	broadcaster = "broadcaster"
)

// backlogDepth is about 12 MiB, and the backlog's producer adds about 6 MiB a second.
const backlogDepth = 300

// mixedConfig returns the TOML that the mixed clients need, after some keys. A limit changes with each reload.
func mixedConfig(keys string, reloads int) string {
	return fmt.Sprintf(`%s
limits.max_subscriber_bytes = "%dKiB"

[[policy]]
match = "/queue/failing.>"
dead_letter = "/queue/failed"
dead_letter_expired = true
max_redeliveries = 0
`, keys, 32<<(reloads%2))
}

// addMixedClients gives one gateway every kind of durable state.
func addMixedClients(l *load.Load, site load.Site) {
	orders := []string{
		l.Worker(site, "/queue/Consumer.A.VirtualTopic.Orders"),
		l.Worker(site, "/queue/Consumer.B.VirtualTopic.Orders"),
		l.Worker(site, "/queue/Consumer.C.VirtualTopic.>"),
		l.JMSWorker(site, "/queue/Consumer.J.VirtualTopic.Orders"),
		l.Session(site, "display", gatewaytest.MQTT311, 1, "VirtualTopic/Orders"),
		l.Listener(site, "ticker", "VirtualTopic/Orders"),
	}
	meters := []string{
		l.Session(site, "billing", gatewaytest.MQTT311, 2, "meters/#"),
		l.Session(site, "audit", gatewaytest.MQTT5, 2, "meters/+"),
		l.Worker(site, "/topic/meters.>", "activemq.subscriptionName:archive"),
		l.JMSTransactedWorker(site, "/topic/meters.>", "ledger"),
	}
	jobs := load.To("/queue/jobs", l.Worker(site, "/queue/jobs"))
	relayed := load.To("/queue/inbox", l.Worker(site, "/queue/outbox"))
	l.Mover(site, "/queue/inbox", "/queue/outbox")
	invoices := load.To("/queue/invoices", l.JMSTransactedWorker(site, "/queue/payments", ""))
	l.JMSMover(site, "/queue/invoices", "/queue/payments")
	tasks, reminders := l.Pool(site, "/queue/tasks"), l.Delayed(site, "/queue/reminders")
	refused, expired := l.DeadLetters(site, "/queue/failing.refused", "/queue/failing.expired", "/queue/failed")

	l.Sender(site, "service", jobs, relayed, invoices)
	l.Sender(site, "planner", tasks, tasks, reminders, refused, expired)
	l.Sender(site, broadcaster, load.To("/topic/VirtualTopic.Orders", orders...))
	l.Transactor(site, transactor, jobs, relayed, tasks, reminders, load.To("/topic/VirtualTopic.Orders", orders...))
	l.JMSSender(site, "jms-"+broadcaster, load.To("/topic/VirtualTopic.Orders", orders...))
	l.JMSTransactor(site, "jms-"+transactor, jobs, invoices, load.To("/topic/VirtualTopic.Orders", orders...))
	l.Publisher(site, "device", 1, load.To("VirtualTopic/Orders", orders...))
	l.Publisher(site, "meter", 2, load.To("meters/7", meters...))
	l.Retainer(site, "state")
	l.Backlog(site, "backlog", backlogDepth)
}
