package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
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
	"github.com/trestle-mq/trestle/protocols/transport"
)

// isNetworked reports whether the gateway dials other gateways, or listens for them.
func isNetworked(cfg config.Config) bool {
	return len(cfg.Bridges) > 0 || slices.ContainsFunc(cfg.Listen, func(l config.Listener) bool { return l.Scheme == protocols.Bridge.Name })
}

func (g *Gateway) newNetwork(s *settings) *bridge.Network {
	return bridge.New(bridge.Options{
		Name: s.Name, Log: rateLimited(g.log), HelloTimeout: s.Limits.ConnectTimeout,
		Bridges: bridges(s.Config), Dial: g.dial, Authority: authority{g},
	})
}

// bridges translates the configured bridges for the bridge package.
func bridges(cfg config.Config) (list []link.Bridge) {
	for _, b := range cfg.Bridges {
		dialled := link.Bridge{User: b.User, Password: b.Password, Settings: wire.Settings{
			Name: b.Name, Duplex: b.Duplex, Timeout: b.Timeout, Options: routing.Options{
				TTL: b.NetworkTTL, Conduit: b.ConduitSubscriptions, DynamicOnly: b.DynamicOnly, PreferLocal: b.PreferLocal,
				Include: b.Include, Exclude: b.Exclude, Static: b.Static,
			},
		}}
		for _, peer := range b.Peers {
			dialled.Peers = append(dialled.Peers, peer.String())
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

// dial connects to a bridge's peer. It reads the current settings, so that a reconnect uses the latest certificates.
func (g *Gateway) dial(ctx context.Context, b *link.Bridge, url string) (net.Conn, error) {
	s := g.settings.Load()
	var peer config.Listener
	for _, configured := range s.Bridges {
		if at := slices.IndexFunc(configured.Peers, func(p config.Listener) bool { return p.String() == url }); at >= 0 && configured.Name == b.Name {
			peer = configured.Peers[at]
		}
	}
	// If a reload has removed the peer, the address is empty and the dial fails. Its bridge is about to be stopped.
	nc, err := new(net.Dialer).DialContext(ctx, "tcp", peer.Address)
	if err != nil || !peer.TLS {
		return nc, err
	}
	settings := s.bridgeTLS[b.Name].Clone()
	host, _, _ := net.SplitHostPort(peer.Address)
	settings.ServerName = cmp.Or(settings.ServerName, host)
	secured := tls.Client(transport.UnderTLS(nc), settings)
	if err := secured.HandshakeContext(ctx); err != nil {
		nc.Close()
		return nil, fmt.Errorf("the TLS handshake failed: %s; check the bridge's ca and server_name, and that the peer listens with bridge+tls", withoutAddresses(err))
	}
	return secured, nil
}

// withoutAddresses returns an error's text without the socket addresses, which differ on each attempt.
func withoutAddresses(err error) string {
	if detail, ok := err.(*net.OpError); ok { //nolint:errorlint // only an outermost one begins with addresses
		return detail.Err.Error()
	}
	return err.Error()
}
