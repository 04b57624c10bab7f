// Secured shows a gateway with TLS, roles, a login by certificate, a stored user, and a reload.
package main

import (
	"crypto/rand"
	"embed"
	"net/url"

	"github.com/trestle-mq/trestle/examples/internal/stage"
)

//go:embed *.toml
var files embed.FS

func main() { stage.Main(files, play) }

func play(s *stage.Stage) {
	s.Certify()
	password, opsPassword := rand.Text(), rand.Text()
	gateway := s.Start("gateway", "trestle.toml", "DASHBOARD_PASSWORD="+password, "OPS_PASSWORD="+opsPassword)

	_, refusal := s.LogIn(gateway, "")
	s.Say("a stranger connects\n  %s", refusal)

	dashboard, _ := s.LogIn(gateway, "", "login:dashboard", "passcode:"+password)
	dashboard.Subscribe("/topic/plant.>")
	pump, _ := s.LogIn(gateway, "pump-7")
	pump.Send("/topic/plant.pump-7.pressure", "4.2 bar")
	s.Say("pump-7 shows its certificate, and publishes\n  the dashboard took %s", dashboard.Take(1))

	s.Say("pump-7 publishes as another pump\n  %s", stage.Refusal(func() { pump.Send("/topic/plant.pump-8.pressure", "0 bar") }))

	ops := url.UserPassword("ops", opsPassword)
	var added struct{ Items []struct{ Password string } }
	gateway.Post(ops, "/api/v1/users", `{"items": [{"name": "pump-8", "roles": ["pump"]}]}`, &added)
	storedLogin := []string{"login:pump-8", "passcode:" + added.Items[0].Password}
	pump, _ = s.LogIn(gateway, "", storedLogin...)
	pump.Send("/topic/plant.pump-8.secret", "a key")
	pump.Send("/topic/plant.pump-8.pressure", "4.0 bar")
	s.Say("ops adds pump-8, which logs in with its generated password, and publishes a secret and a reading")
	s.Say("  the dashboard took %s", dashboard.Take(1))

	gateway.Post(ops, "/api/v1/users/delete", `{"name": "pump-8"}`, new(any))
	_, refusal = s.LogIn(gateway, "", storedLogin...)
	s.Say("ops deletes pump-8\n  %s", refusal)

	gateway.Edit(`name = "pump-7"`, `name = "pump-9"`)
	_, refusal = s.LogIn(gateway, "pump-7")
	s.Say("pump-9 replaces pump-7 in the file, and the gateway gets SIGHUP\n  %s", refusal)
	pump, _ = s.LogIn(gateway, "pump-9")
	pump.Send("/topic/plant.pump-9.pressure", "3.9 bar")
	s.Say("  the dashboard, still connected, took %s", dashboard.Take(1))
}
