package mqtt_test

import (
	"context"
	"testing"

	"github.com/coder/websocket"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func dialWebSocket(t *testing.T, g *gt.Gateway) *websocket.Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), gt.Timeout)
	defer cancel()
	options := &websocket.DialOptions{Subprotocols: []string{"mqtt"}}
	ws, _, err := websocket.Dial(ctx, "ws://"+g.Addr("ws")+"/mqtt", options) //nolint:bodyclose // the connection owns the body
	if err != nil {
		t.Fatal(err)
	}
	return ws
}

// The client's reader fails on any message that is not binary.
// Both: [MQTT-6.0.0-1], [MQTT-6.0.0-2], [MQTT-6.0.0-4].
func TestPacketsNeedNotAlignWithWebSocketMessages(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		ws := dialWebSocket(t, g)
		equal(t, "subprotocol", ws.Subprotocol(), "mqtt")
		c := gt.NewMQTT(t, websocket.NetConn(context.Background(), ws, websocket.MessageBinary), v)
		wire := gt.Hello{}.Encode(v) + subscribePacket("a", 2).Encode(v)
		for _, piece := range []string{wire[:1], "", wire[1 : len(wire)-2], wire[len(wire)-2:]} {
			c.Write(piece)
		}
		c.AwaitConnack(0)
		c.Await(gt.Suback, 1)
		g.MQTT(v, "device").Publish("a", "hello", 2)
		c.Take("hello")
	})
}

// Both: [MQTT-6.0.0-1].
func TestTextMessageClosesAWebSocket(t *testing.T) {
	g := start(t, "")
	ws := dialWebSocket(t, g)
	c := gt.NewMQTT(t, websocket.NetConn(context.Background(), ws, websocket.MessageBinary), gt.MQTT311).Connect(gt.Hello{})
	if err := ws.Write(t.Context(), websocket.MessageText, []byte(publishPacket(1, "a", "x", 1).Encode(gt.MQTT311))); err != nil {
		t.Fatal(err)
	}
	c.AwaitClose()
}
