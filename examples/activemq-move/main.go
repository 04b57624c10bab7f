// Activemq-move shows a site that leaves ActiveMQ one program at a time, and takes its backlog along.
package main

import (
	"embed"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	shop, password := s.ActiveMQ("activemq")
	shop.Send("/queue/orders", "order 1", "order 2")
	shop.Send("/queue/ActiveMQ.DLQ", "order 0")
	s.Say("ActiveMQ has two orders and a dead letter")

	gateway := s.Start("new", "trestle.toml", password)
	worker := s.Connect(gateway).Subscribe("/queue/orders")
	s.Say("the gateway starts, and the worker moves to it\n  the worker took %s", worker.Take(2))
	s.Say("  the gateway's ActiveMQ.DLQ has %s", s.Connect(gateway).Subscribe("/queue/ActiveMQ.DLQ").Take(1))

	shop.Send("/queue/orders", "order 3")
	s.Say("the shop still sends to ActiveMQ\n  the worker took %s", worker.Take(1))

	shop = s.Connect(gateway)
	shop.Send("/queue/orders", "order 4")
	s.Say("the shop moves too\n  the worker took %s", worker.Take(1))
}
