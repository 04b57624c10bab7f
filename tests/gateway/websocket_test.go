package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	asText   = websocket.MessageText
	asBinary = websocket.MessageBinary

	stompConnect = "CONNECT\naccept-version:1.2\n\n\x00"
	mqttAccepted = "\x20\x02\x00\x00"
)

var mqttConnect = gatewaytest.Hello{}.Encode(gatewaytest.MQTT311)

func mqttPublish(payload string) string {
	return gatewaytest.Packet{Type: gatewaytest.Publish, Topic: "a", Payload: payload}.Encode(gatewaytest.MQTT311)
}

func TestWebSocketPathsAndSubprotocols(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	for _, path := range []string{"/", "/ws", "/mqtt", "/any//other?x=1"} {
		for offered, want := range map[string]string{"": "", "v10.stomp v11.stomp v12.stomp": "v12.stomp", "chat v10.stomp": "v10.stomp", "chat": ""} {
			ws := g.WebSocket(path, strings.Fields(offered)...)
			equal(t, "the answer to "+offered, ws.Subprotocol(), want)
			ws.Send(asText, "", stompConnect)
			contains(t, ws.Next(asText), "CONNECTED\n")
			_ = ws.CloseNow()
		}
		for offered, want := range map[string]string{"": "", "mqtt": "mqtt", "mqttv3.1": "mqttv3.1", "mqttv3.1 mqtt": "mqtt"} { // MQTT-6.0.0-4
			ws := g.WebSocket(path, strings.Fields(offered)...)
			equal(t, "the answer to "+offered, ws.Subprotocol(), want)
			ws.Send(asBinary, "", mqttConnect)
			equal(t, "the CONNACK", ws.Next(asBinary), mqttAccepted)
			_ = ws.CloseNow()
		}
	}
}

// cuts gives ways to spread bytes over messages.
func cuts(wire string) map[string][]string {
	var bytes []string
	for i := range len(wire) {
		bytes = append(bytes, wire[i:i+1], "")
	}
	return map[string][]string{"whole": {wire}, "a byte at a time": bytes, "across frames": {wire[:3], wire[3 : len(wire)-3], wire[len(wire)-3:]}}
}

func TestWebSocketInputIsAStream(t *testing.T) { // MQTT-6.0.0-2
	t.Parallel()
	g := gatewaytest.Start(t, "")
	for how, pieces := range cuts(stompConnect + "SUBSCRIBE\nid:1\ndestination:/topic/s\n\n\x00\nSEND\ndestination:/topic/s\n\nbody\x00") {
		ws := g.WebSocket("/", "v12.stomp")
		ws.Send(asText, pieces...)
		contains(t, ws.Next(asText), "CONNECTED\n")
		equal(t, "the body sent "+how, strings.SplitN(ws.Next(asText), "\n\n", 2)[1], "body\x00")
	}
	subscribe := gatewaytest.Packet{Type: gatewaytest.Subscribe, ID: 1, Filters: []gatewaytest.Filter{{Filter: "a"}}}
	for how, pieces := range cuts(mqttConnect + subscribe.Encode(gatewaytest.MQTT311) + mqttPublish("body")) {
		ws := g.WebSocket("/", "mqtt")
		ws.Send(asBinary, pieces...)
		for _, want := range []string{mqttAccepted, "\x90\x03\x00\x01\x00", mqttPublish("body")} {
			equal(t, "the answer to packets sent "+how, ws.Next(asBinary), want)
		}
	}
}

func TestWebSocketOutputIsOneFramePerMessage(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	page := g.WebSocket("/", "v12.stomp")
	page.Send(asText, stompConnect, "SUBSCRIBE\nid:1\ndestination:/topic/a\nreceipt:r\n\n\x00")
	page.Next(asText)
	equal(t, "the receipt", page.Next(asText), "RECEIPT\nreceipt-id:r\n\n\x00")
	device := g.WebSocket("/", "mqtt")
	device.Send(asBinary, mqttConnect, gatewaytest.MQTTFrame(0x82, "\x00\x01", gatewaytest.MQTTString("a"), "\x00"))
	device.Next(asBinary)
	device.Next(asBinary)

	bodies := []string{"plain", "", "héllo", "a\x00\n\nb", "\xff\xfe", strings.Repeat("long", 100_000), "last"}
	for i := range 300 {
		bodies = append(bodies, fmt.Sprint(i))
	}
	var burst string
	for _, body := range bodies {
		burst += mqttPublish(body)
	}
	device.Send(asBinary, burst)
	for _, body := range bodies {
		kind := asText
		if body == "\xff\xfe" {
			kind = asBinary
		}
		if head, rest, _ := strings.Cut(page.Next(kind), "\n\n"); !strings.HasPrefix(head, "MESSAGE\n") || rest != body+"\x00" {
			t.Fatalf("got %q with %.100q, want one MESSAGE with %.100q", head, rest, body)
		}
		if got := device.Next(asBinary); got != mqttPublish(body) { // MQTT-6.0.0-1
			t.Fatalf("got %.100q, want one PUBLISH of %.100q", got, body)
		}
	}
}

func TestWebSocketHeartBeatIsAMessageOfItsOwn(t *testing.T) {
	t.Parallel()
	ws := gatewaytest.Start(t, "").WebSocket("/", "v12.stomp")
	ws.Send(asText, "CONNECT\naccept-version:1.2\nheart-beat:0,100\n\n\x00")
	ws.Next(asText)
	equal(t, "the beat", ws.Next(asText), "\n")
}

func awaitEnd(t *testing.T, ws *gatewaytest.WebSocket) websocket.StatusCode {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), gatewaytest.Timeout)
	defer cancel()
	_, data, err := ws.Read(ctx)
	if err == nil || ctx.Err() != nil {
		t.Fatalf("got %q and error %v, want the WebSocket closed", data, err)
	}
	return websocket.CloseStatus(err)
}

func TestWebSocketErrorComesBeforeTheClose(t *testing.T) {
	t.Parallel()
	ws := gatewaytest.Start(t, "limits.max_message_size = 1000").WebSocket("/", "v12.stomp")
	ws.Send(asText, stompConnect, "SEND\ndestination:a\ncontent-length:100000\n\n"+strings.Repeat("x", 100_000)+"\x00")
	ws.Next(asText)
	contains(t, ws.Next(asText), "ERROR\n", "max_message_size")
	equal(t, "the close status", awaitEnd(t, ws), websocket.StatusNormalClosure)
}

func TestMQTTAsTextClosesTheWebSocket(t *testing.T) { // MQTT-6.0.0-1
	t.Parallel()
	g := gatewaytest.Start(t, "")
	ws := g.WebSocket("/", "mqtt")
	ws.Send(asBinary, mqttConnect)
	ws.Next(asBinary)
	ws.Send(asText, mqttPublish("as text"))
	awaitEnd(t, ws)
	g.AwaitLog("closed a connection", "binary")
}

func TestSilentWebSocketIsClosed(t *testing.T) {
	t.Parallel()
	awaitEnd(t, gatewaytest.Start(t, "limits.connect_timeout = '1s'").WebSocket("/"))
}

func TestLostWebSocketPublishesTheWill(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	watcher := gatewaytest.NewSTOMP(t, g.WebSocket("/").Stream()).Connect().Subscribe("1", "/topic/gone")
	device := gatewaytest.NewMQTT(t, g.WebSocket("/").Stream(), gatewaytest.MQTT311)
	device.Connect(gatewaytest.Hello{Will: &gatewaytest.Packet{Topic: "gone", Payload: "offline"}}).Close()
	watcher.Expect("offline")
}

func TestWebSocketOrigins(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "allowed_origins = ['https://app.example.com']")
	for origin, want := range map[string]int{
		"http://" + g.Addr("ws"):    http.StatusSwitchingProtocols,
		"http://localhost:5173":     http.StatusSwitchingProtocols,
		"https://app.example.com":   http.StatusSwitchingProtocols,
		"http://app.example.com":    http.StatusForbidden,
		"https://other.example.com": http.StatusForbidden,
		"null":                      http.StatusForbidden,
	} {
		//nolint:bodyclose // the library closes it
		conn, response, err := websocket.Dial(t.Context(), "ws://"+g.Addr("ws"), &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		if response == nil {
			t.Fatal(err)
		}
		equal(t, "the answer to "+origin, response.StatusCode, want)
		if err == nil {
			_ = conn.CloseNow()
		}
	}
	g.AwaitLog("https://other.example.com", "allowed_origins")
}
