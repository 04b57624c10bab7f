package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/schedule"
)

// A traceItem is a subscriber, queue or gateway that a traced message would reach, or would miss.
type traceItem struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Queue  string `json:"queue,omitempty"`
	Gets   bool   `json:"gets"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

type traceResult struct {
	Destination string      `json:"destination"`
	Items       []traceItem `json:"items"`
	More        int         `json:"more"`
	// Refusal says why the whole publish would wait or fail.
	Refusal string       `json:"refusal,omitempty"`
	Access  *traceAccess `json:"access,omitempty"`
}

// maxTraceItems bounds the response for a topic with very many subscribers.
const maxTraceItems = 1000

func trace(r *request) (any, error) {
	out := outgoing{Destination: r.query("destination"), Headers: map[string]string{}}
	if r.query("persistent") == "false" {
		out.Persistent = new(false)
	}
	for _, header := range r.URL.Query()["header"] {
		key, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, errors.New("the header parameter must have the form NAME:VALUE")
		}
		out.Headers[key] = value
	}
	var m message.Message
	if err := out.fill(r, &m); err != nil {
		return nil, err
	}
	rights, err := r.traceAccess(m.Dest)
	if err != nil {
		return nil, err
	}
	var sender *core.Sender
	if r.query("sender") != "" {
		sender, err = r.Broker.Admin().FindSender(r.query("sender"))
		if err != nil {
			return nil, err
		}
	}
	result := traceResult{Destination: m.Dest.String(), Items: []traceItem{}, Access: rights}
	if err := r.traceLegs(&result, &m, sender); err != nil {
		return nil, err
	}
	return result, nil
}

// traceLegs adds the stops of a message and of its copies.
func (r *request) traceLegs(result *traceResult, m *message.Message, sender *core.Sender) error {
	plan, err := schedule.PlanOf(m)
	if err != nil {
		return err
	}
	room, refusal := maxTraceItems, sender.CheckPublish(m.Dest)
	if !plan.IsImmediate() {
		refusal = cmp.Or(refusal, r.Broker.Admin().TraceScheduling(m))
		// The gateway publishes a scheduled message itself, so no-local subscriptions get it too.
		m, sender = schedule.AsPublished(m), nil
	}
	for _, leg := range r.Broker.Admin().TraceForwards(m) {
		result.add(leg.Stops)
		if leg.Message == nil {
			continue
		}
		local, err := r.Broker.Admin().Trace(leg.Message, sender)
		if err != nil {
			return err
		}
		if plan.IsImmediate() {
			refusal = cmp.Or(refusal, local.Refusal)
		}
		shown := min(len(local.Stops), room)
		stops := local.Stops[:shown]
		room -= shown
		result.More += len(local.Stops) - shown
		if r.Network != nil {
			stops = append(stops, r.Network.Trace(leg.Message, local)...)
		}
		stops = append(stops, r.Foreign.Trace(leg.Message)...)
		for i := range stops {
			noteExpiry(&stops[i], leg.Message)
			noteSchedule(&stops[i], plan)
		}
		result.add(stops)
	}
	if refusal != nil {
		result.refuse(refusal)
	}
	return nil
}

// noteExpiry qualifies a stop at which a message would wait, since a trace cannot know for how long.
func noteExpiry(stop *core.Stop, m *message.Message) {
	if m.Expires == 0 || stop.Reason != "waits" {
		return
	}
	const longest = 100 * 365 * 24 * time.Hour // A Duration holds only some centuries.
	lifetime := time.Duration(min(m.Expires-m.Timestamp, longest.Milliseconds())) * time.Millisecond
	stop.Qualify("waits", fmt.Sprintf("the message would expire after %s if it still waited", lifetime))
}

// noteSchedule qualifies a stop of a message that is published later. Such a message waits for room, and holds up no sender.
func noteSchedule(stop *core.Stop, plan schedule.Plan) {
	if !plan.IsImmediate() && stop.Reason == "full" {
		stop.Gets, stop.Reason, stop.Detail = true, "waits", "it is at its policy's max_bytes, and must have room first"
	}
	if plan.Delay > 0 || plan.Cron != "" {
		stop.Qualify("waits", "the message is scheduled for later, and this holds only if nothing has changed by then")
	}
}

func (t *traceResult) add(stops []core.Stop) {
	for _, stop := range stops {
		t.Items = append(t.Items, traceItem(stop))
	}
}

// refuse takes the message from every stop, since a publish reaches all of them or none.
func (t *traceResult) refuse(refusal error) {
	t.Refusal = refusal.Error()
	reason := "grant"
	if errors.Is(refusal, limit.ErrFull) {
		reason = "full"
	}
	for i := range t.Items {
		item := &t.Items[i]
		if item.Gets {
			item.Gets, item.Reason, item.Detail = false, reason, "the whole publish would wait or fail"
		}
	}
}

// A traceAccess says what the client that a trace names may do at the destination.
type traceAccess struct {
	Publish   permission `json:"publish"`
	Subscribe permission `json:"subscribe"`
}

type permission struct {
	Allowed bool `json:"allowed"`
	// Reason names the rule that refuses.
	Reason string `json:"reason"`
}

// traceAccess returns nil if the request names no client.
func (r *request) traceAccess(destination name.Name) (*traceAccess, error) {
	userName, clientID, roles := r.query("user"), r.query("client_id"), r.URL.Query()["role"]
	if userName == "" && len(roles) == 0 {
		if clientID != "" {
			return nil, errors.New("a client id alone has no rights; also give a user or a role")
		}
		return nil, nil
	}
	who, err := r.principal(userName, roles)
	if err != nil {
		return nil, err
	}
	check := func(action access.Action) permission {
		if err := r.Broker.Admin().CheckAccess(who, clientID, action, destination); err != nil {
			return permission{Reason: err.Error()}
		}
		return permission{Allowed: true}
	}
	return &traceAccess{check(access.Publish), check(access.Subscribe)}, nil
}

// principal returns who a client would be if it had this name, and these roles from its token or its listener.
func (r *request) principal(userName string, roles []string) (*access.Principal, error) {
	directory := r.Users.Directory()
	if directory.Open() {
		return access.Anyone, nil
	}
	for _, role := range roles {
		if !directory.HasRole(role) {
			return nil, statusError(http.StatusNotFound, "the configuration has no role %.100q", role)
		}
	}
	if userName == "" {
		return &access.Principal{Source: access.Anonymous, Roles: roles}, nil
	}
	if listed := directory.Lookup(userName); listed != nil {
		listed.Roles = roles
		return listed, nil
	}
	if len(roles) == 0 {
		return nil, statusError(http.StatusNotFound, "no user is named %.100q; if it logs in with a token or a certificate, also give its role", userName)
	}
	// A token with these roles has the same rights as a certificate with them.
	return &access.Principal{User: userName, Source: access.CertificateOnly, Roles: roles}, nil
}
