// Two-datacenters shows a virtual topic whose orders reach a group of workers at each of two sites, once.
package main

import (
	"embed"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	const (
		orders        = "/topic/VirtualTopic.Orders"
		billingQueue  = "/queue/Consumer.Billing.VirtualTopic.Orders"
		shippingQueue = "/queue/Consumer.Shipping.VirtualTopic.Orders"
	)
	east, west := s.Start("east", "east.toml"), s.Start("west", "west.toml")
	billing, shipping := s.Connect(east).Subscribe(billingQueue), s.Connect(west).Subscribe(shippingQueue)
	east.AwaitConsumers(shippingQueue, 1)
	west.AwaitConsumers(billingQueue, 1)

	for _, order := range []struct {
		at   *stage.Gateway
		body string
	}{{east, "order 1"}, {west, "order 2"}} {
		s.Connect(order.at).Send(orders, order.body)
		s.Say("%s is published in the %s", order.body, order.at.Host)
		s.Say("  billing, in the east, took %s", billing.Take(1))
		s.Say("  shipping, in the west, took %s", shipping.Take(1))
	}

	east.Sent("west") // This waits until no message is in transit.
	west.Kill()
	east.AwaitConsumers(shippingQueue, 0)
	s.Connect(east).Send(orders, "order 3", "order 4")
	s.Say("the west is down, and two more orders are published in the east")
	s.Say("  billing took %s", billing.Take(2))
	s.Say("  %d orders wait in the east for shipping", east.Destination(shippingQueue).Depth)

	west.Start()
	s.Say("the west is back")
	s.Say("  shipping took %s", s.Connect(west).Subscribe(shippingQueue).Take(2))
}
