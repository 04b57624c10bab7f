//go:build torture && linux

package load

import (
	"fmt"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// visits each make things under a name that is never used again, and leave nothing that the gateway is meant to keep.
var visits = []func(a *attempt, name string){
	func(a *attempt, name string) { // a queue, left empty
		c := a.stomp().Subscribe("s", "/queue/"+name, "ack:client")
		c.Send("/queue/"+name, name)
		c.Ack(c.Expect(name))
		c.Disconnect()
	},
	func(a *attempt, name string) { // a temporary queue, a selector and a transaction, all dropped with the connection
		c := a.stomp().Subscribe("s", "/temp-queue/replies", "ack:client").Subscribe("t", "/topic/"+name+".>", "selector:kind = '"+name+"'")
		c.Send("/temp-queue/replies", name)
		c.Request("BEGIN", "", "transaction:t")
		c.Send("/topic/"+name, name, "transaction:t")
	},
	func(a *attempt, name string) { // a durable subscription, deleted with its backlog
		durably := "activemq.subscriptionName:" + name
		c := a.stomp("client-id:"+name).Subscribe("s", "/topic/"+name, durably)
		c.Unsubscribe("s")
		c.Send("/topic/"+name, name)
		c.Unsubscribe("s", durably)
	},
	func(a *attempt, name string) { // a session with a will and an unacknowledged message, left to expire
		expiry := gatewaytest.Properties{gatewaytest.SessionExpiry.Number(1)}
		c := a.mqtt(gatewaytest.MQTT5, gatewaytest.Hello{ID: name, Properties: expiry, Will: &packet{Topic: name + "/will", Payload: name, QoS: 1}})
		c.Subscribe(name+"/+", 2).Publish(name+"/news", name, 2)
		c.Expect(name)
	},
	func(a *attempt, name string) { // a shared subscription, and a retained value that is cleared
		c := a.mqtt(gatewaytest.MQTT311, gatewaytest.Hello{ID: name}).Subscribe("$share/"+name+"/"+name+"/#", 1)
		c.Retain(name+"/state", name, 1)
		c.Take(name)
		c.Retain(name+"/state", "", 1)
		c.Disconnect()
	},
}

// Churn adds an endless line of short-lived clients, each with its own subscriptions and destinations.
func (l *Load) Churn(site Site, name string) {
	l.add(&l.producers, name, site, func(a *attempt) {
		visits[a.random.IntN(len(visits))](a, fmt.Sprint(name, "-", a.next.Add(1)))
		a.steps.Add(1)
	})
}
