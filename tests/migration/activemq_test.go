//go:build clients

package migration_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/brokertest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestACutOverFromActiveMQAndBack(t *testing.T) {
	t.Parallel()
	const (
		orders  = "/topic/VirtualTopic.Orders"
		billing = "/queue/Consumer.billing.VirtualTopic.Orders"
		jobs    = "/queue/jobs"
	)
	old, err := brokertest.StartManagedActiveMQ()
	check(t, err)
	t.Cleanup(old.Close)
	m := machineBeside(t, old)
	connect := func(address string) *gatewaytest.STOMP {
		return gatewaytest.NewSTOMP(t, m.dial(address)).Connect("login:"+brokertest.Admin, "passcode:"+brokertest.Password)
	}
	connect(old.Addr("stomp")).Subscribe("billing", billing).Disconnect()
	atOld := connect(old.Addr("stomp"))
	atOld.SendAll(jobs, gatewaytest.Numbers(0, 500), "persistent:true")
	atOld.SendAll(orders, gatewaytest.Numbers(0, 20), "persistent:true")
	atOld.SendAll("/queue/ActiveMQ.DLQ", gatewaytest.Numbers(0, 3), "persistent:true")

	m.follow("1. Import activemq.xml")
	m.follow("2. Count what ActiveMQ holds")
	m.follow("3. Drain it")

	// A consumer that has moved hears a producer that has not.
	atNew := connect(m.gateway.Addr("stomp")).Subscribe("prices", "/topic/prices.tea")
	atOld.Send("/topic/prices.tea", "3.20", "persistent:true")
	atNew.Expect("3.20")
	done := m.run("TRESTLE_USER=admin TRESTLE_PASSWORD=ACTIVEMQ_PASSWORD trestle sub stomp://" + m.gateway.Addr("stomp") + " /queue/jobs --count 100")
	if want := strings.Join(gatewaytest.Numbers(0, 100), "\n") + "\n"; done != want {
		t.Fatalf("the worker got\n%s", done)
	}
	atNew.Send(jobs, "500")
	atNew.Send(orders, "20")

	// The imported user keeps what its wildcards gave it at ActiveMQ.
	connect(m.gateway.Addr("stomp")).Subscribe("queues", "/topic/ActiveMQ.Advisory.Queue").Message()
	atNew.Send("/topic/ActiveMQ.Scheduler.Management", "", "AMQ_SCHEDULER_ACTION:REMOVEALL")

	m.follow("5. Go back to ActiveMQ")
	atOld.Subscribe("jobs", jobs).ExpectAll(gatewaytest.Numbers(100, 501)...)
	atOld.Subscribe("billing", billing).ExpectAll(gatewaytest.Numbers(0, 21)...)
}

// machineBeside returns a machine that has a broker's configuration, and whose command activemq asks that broker.
func machineBeside(t *testing.T, old *brokertest.Broker) *machine {
	m := newMachine(t)
	config, err := old.ActiveMQConfig()
	check(t, err)
	m.write("/opt/activemq/conf/activemq.xml", config)
	command, err := old.ActiveMQCommand()
	check(t, err)
	m.prelude += "activemq() { " + strings.Join(command, " ") + ` "$@"; }` + "\n"
	m.words = append(m.words, "activemq.example.com", old.Addr("openwire"), "ACTIVEMQ_PASSWORD", brokertest.Password)
	m.listeners = append(m.listeners, old.Addr("openwire"), "127.0.0.1:0", old.Addr("stomp"), "127.0.0.1:0")
	return m
}
