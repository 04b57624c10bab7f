package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
)

// A forgetting is what forgetting a gateway would do, or has done.
type forgetting struct {
	Gateway      string       `json:"gateway"`
	Returned     int64        `json:"returned"`
	Removed      int64        `json:"removed"`
	DeadLettered int64        `json:"dead_lettered"`
	Groups       []endedGroup `json:"groups"`
	Spreads      bool         `json:"spreads"`
	// CountedAt is the gateway whose messages the counts are of.
	CountedAt string `json:"counted_at"`
	// Caution says what the other gateways delete, which the counts leave out. It is empty if the request stays here.
	Caution string `json:"caution,omitempty"`
	// Notes say in sentences what the counts leave out.
	Notes []string `json:"notes"`
}

type endedGroup struct {
	Queue        string `json:"queue"`
	Messages     int64  `json:"messages"`
	DeadLettered bool   `json:"dead_lettered"`
}

func previewForget(r *request) (any, error) {
	gateway := r.query("gateway")
	if gateway == "" {
		return nil, errors.New("gateway is missing; give the name of the gateway to forget")
	}
	return r.forgetWith((*bridge.Network).PreviewForget, gateway)
}

func forget(r *request) (any, error) {
	var want struct {
		Gateway string `json:"gateway"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	return r.forgetWith((*bridge.Network).Forget, want.Gateway)
}

func (r *request) forgetWith(do func(*bridge.Network, context.Context, string) (bridge.Effects, error), gateway string) (any, error) {
	if isBroker(gateway) {
		return nil, fmt.Errorf("gateway: %w, because that is a broker's URL; to retire a broker, remove its [[bridge]], reload, and delete /queue/$bridge.out.NAME", core.ErrNotFound)
	}
	if r.Network == nil {
		return nil, fmt.Errorf("gateway %.100q: %w, because this gateway has no bridges to gateways", gateway, core.ErrNotFound)
	}
	r.clearWriteDeadline()
	effects, err := do(r.Network, r.Context(), gateway)
	if err != nil {
		return nil, err
	}
	f := forgetting{
		Gateway: gateway, Returned: effects.Returned, Removed: effects.Removed, DeadLettered: effects.InDoubt,
		Groups: []endedGroup{}, Spreads: effects.Spreads, Notes: notesOn(&effects, r.api.About.Name, gateway),
		CountedAt: r.api.About.Name, Caution: cautionOn(effects.Others, gateway),
	}
	for _, g := range effects.Groups {
		f.Groups = append(f.Groups, endedGroup{g.Queue.String(), g.Messages, g.DeadLettered})
	}
	return f, nil
}

// maxNamedGateways bounds the gateways that a caution names.
const maxNamedGateways = 20

func cautionOn(others []string, gateway string) string {
	if len(others) == 0 {
		return ""
	}
	names := strings.Join(others[:min(len(others), maxNamedGateways)], ", ")
	if len(others) > maxNamedGateways {
		names += fmt.Sprintf(" and %d more", len(others)-maxNamedGateways)
	}
	return fmt.Sprintf("The topic messages that wait for %s at %s are deleted too, and are not counted here. "+
		"For those counts, open Forget in the console there, or run trestle forget %[1]s --dry-run there. Afterwards they are in the log there.", gateway, names)
}

func notesOn(effects *bridge.Effects, self, gateway string) []string {
	notes := []string{fmt.Sprintf("These counts are only those of %s.", self)}
	if effects.Spreads {
		notes[0] += fmt.Sprintf(" The other gateways are asked to forget %s too, and do the same with the messages that they hold for it.", gateway)
	}
	if (effects.IsLeaf || effects.Spreads) && len(effects.Groups) > 0 {
		notes = append(notes, "A leaf that is away may have messages for a group that ends. If its link carries the group's topics, "+
			"the group gets them only if it has a subscriber again before that leaf returns.")
	}
	for _, name := range effects.Bridges {
		notes = append(notes, fmt.Sprintf("The bridge %s goes on dialling %s until you remove it from the configuration.", name, gateway))
	}
	return notes
}

// isBroker reports whether a peer is the URL of another maker's broker. No gateway's name can look like one.
func isBroker(peer string) bool { return strings.Contains(peer, "://") }
