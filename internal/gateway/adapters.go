package gateway

import (
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/protocols/mqtt"
	"github.com/trestle-mq/trestle/protocols/openwire"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
	"github.com/trestle-mq/trestle/protocols/stomp"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// An adapter is the server of one protocol for one term's broker.
type adapter struct {
	serve     func(*transport.Conn)
	setLimits func(config.Limits)
}

// newAdapters returns an adapter for each of protocols.All, by the protocol's name.
func (g *Gateway) newAdapters(broker *core.Broker) map[string]adapter {
	return map[string]adapter{
		protocols.STOMP.Name:    g.newSTOMP(broker),
		protocols.MQTT.Name:     g.newMQTT(broker),
		protocols.OpenWire.Name: g.newOpenWire(broker),
	}
}

func (g *Gateway) newSTOMP(broker *core.Broker) adapter {
	server := &stomp.Server{Broker: broker, Log: g.clientLog, Product: "Trestle/" + g.about.Version}
	return adapter{serve: server.Serve, setLimits: func(limits config.Limits) {
		server.Limits.Store(&stomp.Limits{
			Limits:         frame.Limits{MaxBody: int(limits.MaxMessageSize), MaxHeaders: limits.MaxHeaders, MaxHeaderBytes: int(limits.MaxHeaderSize)},
			MaxConnectSize: int(limits.MaxConnectSize), ConnectTimeout: limits.ConnectTimeout,
		})
	}}
}

func (g *Gateway) newMQTT(broker *core.Broker) adapter {
	server := &mqtt.Server{Broker: broker, Log: g.clientLog}
	return adapter{serve: server.Serve, setLimits: func(limits config.Limits) {
		server.Limits.Store(&mqtt.Limits{
			MaxConnectSize: int(limits.MaxConnectSize), ConnectTimeout: limits.ConnectTimeout, SessionExpiry: limits.SessionExpiry,
			MaxMessageSize: int(limits.MaxMessageSize), MaxHeaderSize: int(limits.MaxHeaderSize), MaxInflight: limits.MaxInflight,
			MaxKeepalive: limits.MaxKeepalive, ReceiveMaximum: limits.ReceiveMaximum, MaxTopicAliases: limits.MaxTopicAliases,
		})
	}}
}

func (g *Gateway) newOpenWire(broker *core.Broker) adapter {
	server := &openwire.Server{Broker: broker, Log: g.clientLog, Gateway: g.about.Name, Version: g.about.Version}
	return adapter{serve: server.Serve, setLimits: func(limits config.Limits) {
		server.Limits.Store(&openwire.Limits{
			Limits:         command.Limits{MaxBody: int(limits.MaxMessageSize), MaxProperties: limits.MaxHeaders, MaxHeaderBytes: int(limits.MaxHeaderSize)},
			MaxConnectSize: int(limits.MaxConnectSize), ConnectTimeout: limits.ConnectTimeout, MaxWaitingBytes: limits.MaxIncompleteBytes,
		})
	}}
}

func (t *term) setLimits(limits config.Limits) {
	for _, a := range t.adapters {
		a.setLimits(limits)
	}
}
