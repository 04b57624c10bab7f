package gateway

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols"
)

// isNetworked reports whether the gateway dials other gateways, or listens for them.
func isNetworked(cfg config.Config) bool {
	return len(bridges(cfg)) > 0 || slices.ContainsFunc(cfg.Listen, func(l config.Listener) bool { return l.Scheme == protocols.Bridge.Name })
}

func (g *Gateway) newNetwork(s *settings) *bridge.Network {
	return bridge.New(bridge.Options{
		Name: s.Name, Log: rateLimited(g.log), HelloTimeout: s.Limits.ConnectTimeout,
		Bridges: bridges(s.Config), Authority: authority{g},
		Dial: func(ctx context.Context, b *link.Bridge, peer string) (net.Conn, error) {
			return g.dial(ctx, b.Name, peer)
		},
	})
}

// bridges translates the configured bridges to other gateways.
func bridges(cfg config.Config) (list []link.Bridge) {
	for _, b := range cfg.Bridges {
		if b.IsForeign() {
			continue
		}
		dialled := link.Bridge{Peers: peerURLs(b), User: b.User, Password: b.Password, Settings: wire.Settings{
			Name: b.Name, Duplex: b.Duplex, Timeout: b.Timeout, Options: routing.Options{
				TTL: b.NetworkTTL, Conduit: b.ConduitSubscriptions, DynamicOnly: b.DynamicOnly, PreferLocal: b.PreferLocal,
				Include: b.Include, Exclude: b.Exclude, Static: b.Static,
			},
		}}
		if b.Leaf {
			dialled.Leaf, dialled.Prefix, dialled.TTL = true, b.RemotePrefix, 1
		}
		list = append(list, dialled)
	}
	return list
}

// consumerQueuesOf returns filters for the consumer queues that the topics among denied can fill.
// A bridge judges a queue by its name alone, so it would otherwise carry a denied topic's messages in such a queue.
func consumerQueuesOf(denied []name.Name, cfg config.Config) (queues []name.Name) {
	for _, mount := range append(mounts(cfg), "") {
		for _, v := range virtualTopics(cfg) {
			topics, prefix := mount.Add(v.Topic), strings.TrimSuffix(mount.Add(v.Prefix).Path, name.Separator)+name.Separator
			for _, rule := range denied {
				switch {
				case rule.Covers(topics):
					queues = append(queues, name.OfQueue(prefix+topics.Path))
				case rule.Overlaps(topics):
					queues = append(queues, name.OfQueue(prefix+rule.Path))
				}
			}
		}
	}
	return queues
}
