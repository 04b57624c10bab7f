package admin

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/storage"
)

type status struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Role    string `json:"role"`
	Store   string `json:"store"`
	Started int64  `json:"started"`
	Now     int64  `json:"now"`
	User    string `json:"user"`
	Admin   bool   `json:"admin"`
	// LoggedIn says that the request belongs to a login session.
	LoggedIn bool `json:"logged_in"`
	// Failover is nil for a gateway with a local store.
	Failover *failover `json:"failover,omitempty"`
	// Alerts is left out on a standby that has none.
	Alerts []alert `json:"troubles,omitzero"`
	// AlertCounts has the number of alerts of each kind that has any, which may be more than Alerts lists.
	AlertCounts map[string]int `json:"trouble_counts,omitzero"`
	*Figures
}

// Figures are the part of the status that a standby lacks.
type Figures struct {
	Listeners   []Listener     `json:"listeners"`
	Connections map[string]int `json:"connections"`
	Queues      int            `json:"queues"`
	Sessions    int            `json:"sessions"`
	Retained    int            `json:"retained"`
	Scheduled   int64          `json:"scheduled"`

	// CountedSince is when the counts below began.
	CountedSince int64            `json:"counted_since"`
	Published    int64            `json:"published"`
	Delivered    int64            `json:"delivered"`
	Expired      int64            `json:"expired"`
	DeadLettered int64            `json:"dead_lettered"`
	Dropped      map[string]int64 `json:"dropped"`
	Refused      map[string]int64 `json:"refused"`

	BacklogMessages int64  `json:"backlog_messages"`
	BacklogBytes    int64  `json:"backlog_bytes"`
	DiskFree        *int64 `json:"disk_free"`
}

// An alert is a problem that needs an operator's attention. The API's name for the list of them is "troubles".
type alert struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

var alertTexts = map[core.AlertKind]string{
	core.Unconsumed:     "It has no consumer. Messages waiting: %d.",
	core.PilingUp:       "It has a consumer that is stuck or too slow, so it is piling up. Messages waiting: %d.",
	core.Unreadable:     "Its next messages cannot be read, and the log says why. Messages waiting: %d.",
	core.DeadLetters:    "It is a dead-letter queue, and is not empty. Messages waiting: %d.",
	core.FullQueue:      "It has reached its policy's max_bytes, so its producers are held back. Messages waiting: %d.",
	core.AbsentBacklog:  "Its client is offline, and its backlog is large. Messages waiting: %d.",
	core.SlowSubscriber: "It cannot keep up, and has lost messages: %d.",
}

func getStatus(r *request) (any, error) {
	about := r.api.About
	s := status{
		Name: about.Name, Version: about.Version, Role: "standby", Store: about.Store, Started: about.Started.UnixMilli(), Now: now(),
		User: r.operator.User, Admin: r.operator.Admin, LoggedIn: r.operator.hasSession, Alerts: r.api.upkeepAlerts(),
	}
	s.Failover = r.failover()
	s.Alerts = append(s.Failover.alerts(), s.Alerts...)
	if r.Active != nil {
		r.describeActive(&s)
	}
	s.countAlerts()
	return s, nil
}

// countAlerts counts the kinds of alert that are listed in full.
func (s *status) countAlerts() {
	if s.Alerts == nil {
		return
	}
	listed := map[string]int{}
	for _, a := range s.Alerts {
		listed[a.Kind]++
	}
	maps.Copy(listed, s.AlertCounts)
	s.AlertCounts = listed
}

func (r *request) describeActive(s *status) {
	stats := r.Broker.Admin().Stats()
	s.Role = "active"
	s.Figures = &Figures{
		Listeners: r.Listeners(), Connections: map[string]int{},
		Queues: stats.Queues, Sessions: stats.Sessions, Retained: stats.Retained, Scheduled: stats.Scheduled,
		CountedSince: stats.Since, Published: stats.Published, Delivered: stats.Delivered, Expired: stats.Expired, DeadLettered: stats.DeadLettered,
		Dropped: stats.Dropped, Refused: map[string]int64{},
		BacklogMessages: stats.BacklogMessages, BacklogBytes: stats.BacklogBytes,
	}
	ofQueues, counts := r.queueAlerts()
	s.Alerts, s.AlertCounts = append(append(r.alerts(stats), ofQueues...), s.Alerts...), counts
	for _, p := range protocols.All {
		s.Connections[p.Name] = stats.Connections[p.Name]
	}
	for key := range limit.Count {
		s.Refused[key.String()] = r.Broker.Refusals[key].Load()
	}
	if stats.DiskFree != storage.Unlimited {
		s.DiskFree = &stats.DiskFree
	}
}

func (r *request) alerts(stats core.Stats) []alert {
	list := []alert{}
	if stats.DiskLow {
		list = append(list, alert{"disk", "disk", "It has less than limits.disk_reserve free, so messages that would be stored are refused."})
	}
	links := r.Links()
	list = append(list, r.unreachableAlerts(links)...)
	for _, l := range links {
		if !l.Up {
			text := fmt.Sprintf("The link to %s is down: %s. Messages waiting: %d.", cmp.Or(l.Peer, "its peer"), l.Reason, l.Backlog)
			list = append(list, alert{"link_down", l.Name, text})
		} else if l.Stalled != "" {
			text := fmt.Sprintf("The link to %s is up, but not all of its messages come in: %s.", l.Peer, l.Stalled)
			list = append(list, alert{"link_stalled", l.Name, text})
		}
	}
	return list
}

// queueAlerts returns the worst alerts about queues and subscribers, and the whole number of each kind that has any.
func (r *request) queueAlerts() (list []alert, counts map[string]int) {
	worst, all := r.Broker.Admin().Alerts()
	for _, a := range worst {
		list = append(list, alert{a.Kind.String(), a.Subject, fmt.Sprintf(alertTexts[a.Kind], a.Messages)})
	}
	counts = map[string]int{}
	for kind, count := range all {
		if count > 0 {
			counts[kind.String()] = count
		}
	}
	return list, counts
}
