package admin

import (
	"fmt"

	"github.com/trestle-mq/trestle/storage/sql"
)

// A failover is the part of the status that says which member of a group is active.
type failover struct {
	State   string `json:"state"`
	Member  string `json:"active_member,omitempty"`
	Console string `json:"active_console,omitempty"`
	Error   string `json:"error,omitempty"`
	// Text says all that in a sentence.
	Text string `json:"text"`
}

// failover returns nil for a gateway with a local store.
func (r *request) failover() *failover {
	if r.api.Group == nil {
		return nil
	}
	s := r.api.Group.Leadership()
	switch {
	case s.State == sql.Self && r.Active != nil:
		return &failover{State: "active", Member: s.Member, Console: s.Console, Text: "This member is active."}
	case s.State == sql.Self:
		return &failover{State: "taking_over", Text: "No member is active yet. This one is taking over."}
	case s.State == sql.Other:
		return &failover{State: "standing_by", Member: s.Member, Console: s.Console, Text: fmt.Sprintf("The active member is %.300s.", s.Member)}
	case s.State == sql.Vacant:
		return &failover{State: "none_active", Text: "No member is active, so the group takes no clients."}
	case s.State == sql.Unreachable:
		text := "This member cannot reach the database, so it cannot take over, or tell whether another is active."
		return &failover{State: "database_unreachable", Error: fmt.Sprintf("%.1000s", s.Err), Text: text}
	default:
		return &failover{State: "unknown", Text: "This member has yet to ask the database who is active."}
	}
}

// alerts may be called on nil.
func (f *failover) alerts() []alert {
	if f == nil || f.Error == "" {
		return nil
	}
	return []alert{{Kind: "database_unreachable", Subject: "database", Text: "This member cannot use it: " + f.Error}}
}
