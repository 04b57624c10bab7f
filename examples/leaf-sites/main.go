// Leaf-sites shows two factories that use the same names, and that a hub keeps apart.
package main

import (
	"embed"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	const jobs, reports, allReports = "/queue/jobs", "/queue/reports", "/queue/factories.*.reports"
	hub := s.Start("hub", "hub.toml")
	f1, f2 := s.Start("f1", "f1.toml"), s.Start("f2", "f2.toml")

	office := s.Connect(hub)
	office.Send("/queue/factories.f1.jobs", "paint the doors")
	office.Send("/queue/factories.f2.jobs", "weld the frames")
	s.Say("the hub sends a job to each factory")
	s.Say("  f1 took %q from %s", s.Connect(f1).Subscribe(jobs).Take(1), jobs)
	s.Say("  f2 took %q from %s", s.Connect(f2).Subscribe(jobs).Take(1), jobs)

	hub.Kill()
	s.Connect(f1).Send(reports, "doors painted")
	s.Connect(f1).Send("/queue/lights", "off")
	s.Say("the hub is down, and f1 files a report")
	s.Say("  f1 still serves its own clients: the lights took %q", s.Connect(f1).Subscribe("/queue/lights").Take(1))

	hub.Start()
	s.Say("the hub is back")
	s.Say("  the office took %q from %s", s.Connect(hub).Subscribe(allReports).Take(1), allReports)
}
