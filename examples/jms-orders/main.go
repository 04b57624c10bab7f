// Jms-orders shows a Java program that uses ActiveMQ's JMS client, and carries on after its gateway is killed.
package main

import (
	"embed"
	"strings"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml *.java
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	g := s.Start("gateway", "trestle.toml")
	program := s.Java("Orders.java", "failover:(tcp://"+g.OpenWireAddress()+")?maxReconnectDelay=200")
	for line := range program.Lines() {
		if !strings.HasSuffix(line, "press Enter") {
			s.Say("%s", line)
			continue
		}
		g.Kill()
		g.Start()
		s.Say("the gateway is killed, and starts again")
		program.PressEnter()
	}
}
