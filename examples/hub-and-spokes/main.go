// Hub-and-spokes shows what conduit_subscriptions changes, and what it does not.
package main

import (
	"embed"
	"slices"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	show(s, "on", 2)
	s.Clear()
	show(s, "off", 4)
}

func show(s *stage.Stage, conduit string, counted int) {
	const news, jobs = "/topic/news", "/queue/jobs"
	hub, file := s.Start("hub", "hub.toml"), "spoke-conduit-"+conduit+".toml"
	north, south := s.Start("north", file, "TRESTLE_NAME=north"), s.Start("south", file, "TRESTLE_NAME=south")
	var consumers []*stage.Client
	for _, spoke := range []*stage.Gateway{north, south, south, south} {
		consumers = append(consumers, s.Connect(spoke).Subscribe(news).Subscribe(jobs))
	}
	hub.AwaitConsumers(jobs, counted)
	s.Say("conduit %s: the hub counts %d consumers", conduit, hub.Destination(jobs).Consumers)

	producer := s.Connect(hub)
	producer.Send(news, "headline")
	for _, c := range consumers {
		c.Take(1)
	}
	hub.AwaitSent(2)
	toNorth, toSouth := hub.Sent("north"), hub.Sent("south")
	s.Say("  1 headline reached all %d: %d went north and %d south", len(consumers), toNorth, toSouth)

	producer.Send(jobs, slices.Repeat([]string{"job"}, 12)...)
	hub.AwaitSent(toNorth + toSouth + 12)
	s.Say("  12 jobs were shared out: %d went north and %d south", hub.Sent("north")-toNorth, hub.Sent("south")-toSouth)
}
