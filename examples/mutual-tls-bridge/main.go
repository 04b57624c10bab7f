// Mutual-tls-bridge shows two gateways that prove to each other who they are, and grants that bound what crosses.
package main

import (
	"embed"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	s.Certify()
	hub, plant := s.Start("hub", "hub.toml"), s.Start("plant", "plant.toml")
	office, _ := s.LogIn(hub, "office")
	machine, _ := s.LogIn(plant, "")

	office.Subscribe("/queue/readings")
	machine.Send("/queue/readings", "4.2 bar")
	s.Say("the plant sends a reading\n  the office took %s", office.Take(1))

	machine.Subscribe("/queue/payroll").Subscribe("/queue/commands")
	office.Send("/queue/payroll", "the salaries")
	office.Send("/queue/commands", "open the valve")
	s.Say("the plant asks for the payroll and for commands\n  it took %s", machine.Take(1))
	s.Say("  the hub still has %s", office.Subscribe("/queue/payroll").Take(1))

	const why = "no user is named"
	s.Start("impostor", "plant.toml").AwaitLog(why)
	s.Say("a gateway with the plant's file and another certificate dials\n  the hub says that %s impostor", why)
}
