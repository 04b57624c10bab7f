package stomp_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 1.2 "Header content-type". MQTT allows any text there, and Spring's decoder throws on one that is no MIME type.
func TestOnlyAMIMETypeFromMQTTBecomesContentType(t *testing.T) {
	g := start(t)
	c, device := g.STOMP().Subscribe("0", "/topic/a"), g.MQTT(gatewaytest.MQTT5, "device")
	for _, valid := range []string{"application/json", "text/plain; charset=utf-8", `application/vnd.a+json;v="1 2"`} {
		device.Publish("a", "body", 1, gatewaytest.ContentType.Text(valid))
		wantHeaders(t, c.Expect("body"), "content-type:"+valid)
	}
	for _, malformed := range []string{"", "json", "text/", "/plain", "my type/x", "a/b/c", "*/json", "text/plain;a b=c"} {
		device.Publish("a", "body", 1, gatewaytest.ContentType.Text(malformed))
		wantNoHeaders(t, c.Expect("body"), "content-type")
	}
}

// 1.2 "Repeated Header Entries" and "Header content-length".
func TestUserPropertiesDoNotPassForTheGatewaysHeaders(t *testing.T) {
	g := start(t)
	c, device := g.STOMP().Subscribe("0", "/topic/a"), g.MQTT(gatewaytest.MQTT5, "device")
	properties := []gatewaytest.Property{gatewaytest.User("", "nameless"), gatewaytest.User("k", "a:\nb")}
	for _, name := range []string{"destination", "subscription", "message-id", "content-length", "content-type", "ack", "redelivered"} {
		properties = append(properties, gatewaytest.User(name, "forged"))
	}
	device.Publish("a", "body", 1, properties...)
	m := c.Expect("body")
	wantHeaders(t, m, "k:a:\nb", "destination:/topic/a", "subscription:0", "content-length:4")
	wantNoHeaders(t, m, "content-type", "ack", "redelivered")
}
