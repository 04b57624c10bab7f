//go:build clients

package migration_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// many is more than Mosquitto queues for one client by default.
const many = 1500

// A plant is a machine whose Mosquitto has users, rules and many retained values.
type plant struct {
	*machine
	// address is where the clients connect.
	address string
}

func newPlant(t *testing.T) *plant {
	port := gatewaytest.UnassignedPort(t)
	p := &plant{newMachine(t), "127.0.0.1:" + port}
	p.words = append(p.words, "1884", gatewaytest.UnassignedPort(t), "BRIDGE_PASSWORD", password,
		"-h mosquitto.example.com", "-h 127.0.0.1 -p "+port, "mosquitto.example.com", p.address)
	p.write("/etc/mosquitto/mosquitto.conf", "listener "+port+" 127.0.0.1\n"+p.localise(`persistence true
persistence_location /var/lib/mosquitto/
password_file /etc/mosquitto/passwords
acl_file /etc/mosquitto/acl
`))
	p.write("/etc/mosquitto/acl", "user device\ntopic readwrite plant/#\nuser bridge\ntopic readwrite #\n")
	p.write("/etc/mosquitto/passwords", "device:"+password+"\nbridge:"+password+"\n")
	p.run("mosquitto_passwd -U /etc/mosquitto/passwords\nsystemctl start mosquitto")
	sensor := p.connect(p.address, "sensor", false)
	for _, n := range gatewaytest.Numbers(0, many) {
		sensor.Retain("plant/"+n+"/state", "old", 1)
	}
	sensor.Disconnect()
	return p
}

func (p *plant) connect(address, id string, resume bool) *gatewaytest.MQTT {
	p.t.Helper()
	hello := gatewaytest.Hello{ID: id, Resume: resume, User: "device", Password: password}
	return gatewaytest.NewMQTT(p.t, p.dial(address), gatewaytest.MQTT311).Connect(hello)
}

func (p *plant) raiseAlarms(alarms []string) {
	sensor := p.connect(p.address, "sensor", false)
	for _, alarm := range alarms {
		sensor.Publish("plant/alarm", alarm, 1)
	}
	sensor.Disconnect()
}

func TestACutOverFromMosquittoAndBack(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	for _, id := range []string{"dashboard", "archive"} {
		p.connect(p.address, id, true).Subscribe("plant/alarm", 1).Disconnect()
	}
	before, after := gatewaytest.Numbers(0, 10), gatewaytest.Numbers(10, many)
	p.raiseAlarms(before)

	p.follow("1. Import mosquitto.conf")
	p.follow("2. Switch")
	p.follow("3. Count")

	dashboard := p.connect(p.address, "dashboard", true)
	dashboard.Take(before...)
	dashboard.Disconnect()
	sensor := p.connect(p.address, "sensor", false)
	sensor.Retain("plant/7/state", "new", 1)
	sensor.Retain("plant/8/state", "", 1)
	sensor.Disconnect()
	p.raiseAlarms(after)
	gatewaytest.Until(t, "the bridge to have no backlog", func() bool {
		status := p.run("trestle bridges --json")
		return strings.Contains(status, `"state":"up"`) && strings.Contains(status, `"backlog":0,"in_doubt":0`)
	})

	p.follow("4. Go back to Mosquitto, or finish")
	archive := p.connect(p.address, "archive", true)
	archive.Take(before...)
	archive.Take(after...)
	reader := p.connect(p.address, "reader", false)
	reader.Subscribe("plant/8/state", 0).Subscribe("plant/7/state", 0).Expect("new")
}

func TestAMoveFromMosquittoInStages(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	gateway := gatewaytest.UnassignedAddress(t)
	p.listeners = append(p.listeners, p.address, gateway)
	// With MQTT 5 the values would all fit the bridge's window, and so cross whatever Mosquitto's limit is.
	p.words = append(p.words, `user = "bridge"`, "user = 'bridge'\nmqtt_version = '3.1.1'")

	p.follow("1. Import mosquitto.conf")
	p.follow("Moving Mosquitto's clients in stages")

	moved := p.connect(gateway, "moved", false).Subscribe("plant/down", 1)
	stayed := p.connect(p.address, "stayed", false).Subscribe("plant/up", 1)
	moved.Publish("plant/up", "from the gateway", 1)
	stayed.Take("from the gateway")
	stayed.Publish("plant/down", "from Mosquitto", 1)
	moved.Take("from Mosquitto")
}
