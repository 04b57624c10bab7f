package admin_test

import (
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestStatusListsTheListenersForClients(t *testing.T) {
	t.Parallel()
	g := gatewaytest.StartIn(t, t.TempDir(), `
		listen = ["http://127.0.0.1:0", "bridge://127.0.0.1:0", "stomp://127.0.0.1:0?proxy_protocol=true", "mqtt://127.0.0.1:0?mount=site/"]
		[[user]]
		name = "boss"
		password = "b"
		admin = true`)
	listeners := get[struct{ Listeners []admin.Listener }](operate(t, g).as("boss:b"), "status").Listeners
	if len(listeners) != 2 {
		t.Fatalf("the listeners are %v, want those for STOMP and MQTT", listeners)
	}
	for _, l := range listeners {
		same(t, "the address", fmt.Sprintf("%s:%d", l.Host, l.Port), g.AddrOf(l.Scheme))
		isSTOMP := l.Scheme == "stomp"
		same(t, "the listener", l, admin.Listener{
			Scheme: l.Scheme, Host: l.Host, Port: l.Port, Loopback: true, NeedsLogin: true, NeedsProxy: isSTOMP, Mounted: !isSTOMP,
		})
	}
}
