// Package demand describes what a gateway's own consumers want from other gateways.
//
// It holds values only, so that the core, the bridges' routing and their wire format can share them without importing each other.
package demand

import (
	"hash/fnv"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
)

// A Kind says what a Demand is for.
type Kind uint8

// The values are stored and sent to other gateways, so they never change.
const (
	Topic    Kind = 1 // the messages of the topics that Name matches
	Queue    Kind = 2 // the messages of the queues that Name matches
	Group    Kind = 3 // Name is a consumer queue or a shared subscription that exists at the gateway
	Retained Kind = 4 // the retained values of the topics that Name matches
	Orphaned Kind = 5 // Name is a Group that a hub has withdrawn because the gateway that had it was forgotten, or is out of reach
)

// A Demand is something that one or more of a gateway's consumers want. Equal demands are counted together.
type Demand struct {
	Kind     Kind
	Name     name.Name
	Selector string
	// MaxSize is the longest packet that a queue's consumer takes, or 0 for any.
	MaxSize int
	// Durable demand holds while its gateway cannot be reached.
	Durable bool
	// Exact says that Name is the name of one queue, even if it has wildcards.
	Exact bool
	// Feed is set for a Group, and for one that is Orphaned.
	Feed policy.Feed
}

// Criteria returns a number, never 0, that is the same for all queue demands that accept the same messages.
func (d *Demand) Criteria() uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write(field.Writer{}.Text(d.Selector).Int(int64(d.MaxSize))) // a hash never fails
	return hash.Sum64() | 1
}
