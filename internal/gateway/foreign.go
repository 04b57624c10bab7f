package gateway

import (
	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/mqtt"
	"github.com/trestle-mq/trestle/bridge/foreign/openwire"
	"github.com/trestle-mq/trestle/bridge/foreign/stomp"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
)

// drivers are keyed by the name of the protocol.
var drivers = map[string]foreign.Driver{
	protocols.MQTT.Name: mqtt.Connect, protocols.STOMP.Name: stomp.Connect, protocols.OpenWire.Name: openwire.Connect,
}

func (g *Gateway) newForeignSet(broker *core.Broker) *foreign.Set {
	return foreign.NewSet(foreign.Options{Broker: broker, Log: rateLimited(g.log), Drivers: drivers, Dial: g.dial})
}

// foreignBridges translates the configured bridges to other makers' brokers.
func foreignBridges(cfg config.Config) (list []foreign.Bridge) {
	for _, b := range cfg.Bridges {
		if !b.IsForeign() {
			continue
		}
		translated := foreign.Bridge{
			Name: b.Name, Protocol: b.Protocol(), Peers: peerURLs(b), User: b.User, Password: b.Password, ClientID: b.ClientID,
			Timeout: b.Timeout, KeepAlive: b.KeepAlive, PublishRate: b.PublishRate, MaxInFlight: b.MaxInFlight,
			MaxMessageBytes: int(cfg.Limits.MaxMessageSize), MaxSendBytes: int(b.MaxMessageBytes), PreferLocal: b.PreferLocal,
			VirtualHost: b.VirtualHost, MQTTVersion: b.MQTTVersion, CleanSession: b.CleanSession, TryPrivate: b.TryPrivate,
			StateTopic: b.StateTopic, LocalStateOnly: b.LocalStateOnly,
		}
		for _, r := range b.Routes {
			translated.Routes = append(translated.Routes, foreign.Route(r))
		}
		list = append(list, translated)
	}
	return list
}
