// Mqtt-bridge shows a gateway that keeps a factory's readings for another maker's MQTT broker, and takes commands from it.
package main

import (
	"embed"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	factory := s.Start("f1", "factory.toml")
	s.Connect(factory).Send("/topic/plant.7", "4.2 bar", "4.3 bar")
	s.Say("the cloud is down, and a machine sends two readings")

	factory.Kill()
	factory.Start()
	const backlog = "/queue/$bridge.out.cloud"
	s.Say("the gateway is killed, and starts again\n  %d messages wait in %s", factory.Destination(backlog).Depth, backlog)

	cloud := s.MQTTBroker("cloud", "factories/+/plant/#")
	s.Say("the cloud comes up\n  it took %s", cloud.Take(2))

	machine := s.Connect(factory).Subscribe("/topic/commands.7")
	cloud.Publish("factories/f2/commands/7", "stop the pump")
	cloud.Publish("factories/f1/commands/7", "open the valve")
	s.Say("the cloud sends a command to f2, and one to f1\n  the machine at f1 took %s", machine.Take(1))
}
