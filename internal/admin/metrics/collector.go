package metrics

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/protocols"
	"github.com/trestle-mq/trestle/storage"
)

// Only this many queues and links get series of their own. The totals include all of them.
const (
	maxQueueSeries = 200
	maxLinkSeries  = 100
)

// A collector reads the gateway's counters for each scrape. It implements prometheus.Collector.
type collector struct {
	about  admin.About
	active func() *admin.Active
}

// Describe sends nothing, since a standby and an active gateway have different series.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// A scrape emits series that share a set of labels. A series whose name ends in _total is a counter, and any other is
// a gauge.
type scrape struct {
	out          chan<- prometheus.Metric
	keys, values []string
}

func (s scrape) with(key, value string) scrape {
	return scrape{s.out, append(slices.Clip(s.keys), key), append(slices.Clip(s.values), label(value))}
}

func (s scrape) add(name string, value int64, help string) { s.addFloat(name, float64(value), help) }

func (s scrape) addFloat(name string, value float64, help string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, s.keys, nil), kind, value, s.values...)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s, serving := scrape{out: out}, false
	if active := c.active(); active != nil {
		if ended, leave, ok := active.Enter(); ok {
			defer leave()
			s.broker(active.Broker)
			s.add("stored_users", int64(active.Users.Stored.Count()), "Users in the store, without those of the configuration file.")
			s.queues(ended, active.Broker)
			s.links(active.Links())
			s.gateways(active.Topology().Gateways)
			serving = true
		}
	}
	s.with("gateway", c.about.Name).with("version", c.about.Version).with("store", c.about.Store).add("info", 1, "Always 1.")
	s.add("active", oneIf(serving), "1 on an active gateway, and 0 on a standby.")
}

func (s scrape) broker(b *core.Broker) {
	stats := b.Admin().Stats()
	for _, p := range protocols.All {
		s.with("protocol", p.Name).add("connections", int64(stats.Connections[p.Name]), "Clients that are logged in.")
	}
	s.add("queues", int64(stats.Queues), "Named queues.")
	s.add("sessions", int64(stats.Sessions), "Persistent MQTT sessions and durable subscriptions.")
	s.add("retained_values", int64(stats.Retained), "Topics that have a retained value.")
	s.add("scheduled_messages", stats.Scheduled, "Delayed and repeating messages that wait to be published.")
	s.add("messages_published_total", stats.Published, "Messages that clients have published.")
	s.add("messages_delivered_total", stats.Delivered, "Deliveries to clients, repeated ones included.")
	s.add("messages_expired_total", stats.Expired, "Messages that expired in a backlog.")
	s.add("messages_dead_lettered_total", stats.DeadLettered, "Messages moved to a dead-letter queue.")
	for where, count := range stats.Dropped {
		s.with("where", where).add("messages_dropped_total", count, "Messages dropped because a backlog was full, their only subscriber could not take them, or their destination no longer existed.")
	}
	for key := range limit.Count {
		s.with("reason", key.String()).add("refusals_total", b.Refusals[key].Load(), "Requests and connections refused, by the limit or check that refused them.")
	}
	s.add("backlog_messages", stats.BacklogMessages, "Messages in the store's queues, sessions and outboxes.")
	s.add("backlog_bytes", stats.BacklogBytes, "The size of the messages in the store's queues, sessions and outboxes.")
	s.add("disk_low", oneIf(stats.DiskLow), "1 while the disk is below limits.disk_reserve.")
	if stats.DiskFree != storage.Unlimited {
		s.add("disk_free_bytes", stats.DiskFree, "Free space where the store lives.")
	}
	_, alerts := b.Admin().Alerts()
	for kind, count := range alerts {
		s.with("kind", kind.String()).add("troubles", int64(count), "Queues and subscribers that have an alert.")
	}
}

func (s scrape) queues(ended context.Context, b *core.Broker) {
	for _, d := range b.Admin().Deepest(maxQueueSeries) {
		if ended.Err() != nil {
			return
		}
		q, age := s.with("queue", d.Name.String()), time.Duration(0)
		if oldest := b.Admin().Oldest(d.Name); oldest != 0 {
			age = max(time.Since(time.UnixMilli(oldest)), 0)
		}
		q.addFloat("queue_oldest_message_age_seconds", age.Seconds(), "The age of the queue's oldest message, or 0.")
		q.add("queue_messages", d.Depth, "Messages in the queue, unacknowledged ones included.")
		q.add("queue_unacknowledged_messages", d.Unacknowledged, "Messages that the queue's consumers hold.")
		q.add("queue_bytes", d.Bytes, "The size of the queue's messages.")
		q.add("queue_consumers", int64(d.Consumers), "The queue's consumers, remote ones included.")
		q.add("queue_enqueued_total", d.Enqueued, "Messages that came into the queue.")
		q.add("queue_dequeued_total", d.Dequeued, "Messages consumed, forwarded, dead-lettered, moved or purged.")
		q.add("queue_expired_total", d.Expired, "Messages that expired in the queue.")
		q.add("queue_dropped_total", d.Dropped, "Messages that the queue dropped at its limit.")
		if d.MaxBytes > 0 {
			q.add("queue_max_bytes", d.MaxBytes, "The max_bytes of the queue's policy.")
		}
	}
}

func (s scrape) links(links []bridge.Status) {
	var up int64
	for _, l := range links {
		up += oneIf(l.Up)
	}
	const help = "Links to other gateways and brokers, dialled or accepted."
	s.with("state", "up").add("links", up, help)
	s.with("state", "down").add("links", int64(len(links))-up, help)

	// The links that this gateway dials come first, so that other gateways cannot crowd them out by connecting.
	slices.SortStableFunc(links, func(a, b bridge.Status) int {
		return cmp.Or(cmp.Compare(oneIf(b.Dialled), oneIf(a.Dialled)), cmp.Compare(b.Backlog, a.Backlog))
	})
	for _, status := range links[:min(len(links), maxLinkSeries)] {
		side := "accepted"
		if status.Dialled {
			side = "dialled"
		}
		l := s.with("bridge", status.Name).with("peer", status.Peer).with("side", side)
		l.add("link_up", oneIf(status.Up), "1 once the link has exchanged demand.")
		l.add("link_messages_out_total", status.MessagesOut, "Messages sent over the link.")
		l.add("link_messages_in_total", status.MessagesIn, "Messages received over the link.")
		l.add("link_backlog_messages", status.Backlog, "Messages that wait for the link.")
		l.add("link_in_doubt_messages", status.InDoubt, "Messages assigned to the link that the peer has not yet acknowledged.")
		if status.Protocol != "" {
			l.add("link_stalled", oneIf(status.Stalled != ""), "1 while not all of the messages of another maker's broker come in.")
			l.add("link_refused_total", status.Refused, "Messages dead-lettered because another maker's broker does not take them.")
		}
	}
}

// maxLabelBytes is the length at which a label is truncated. A digest of the whole text is then appended.
const maxLabelBytes = 160

// label turns a user's text into a short, printable label. Different texts give different labels: unprintable
// characters and the percent sign are percent-encoded, and only a truncated label is longer than maxLabelBytes.
func label(text string) string {
	var out strings.Builder
	for rest := text; rest != "" && out.Len() <= maxLabelBytes; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == '%' || r == utf8.RuneError || !unicode.IsPrint(r) {
			out.WriteString(url.PathEscape(rest[:size]))
		} else {
			out.WriteRune(r)
		}
		rest = rest[size:]
	}
	if out.Len() <= maxLabelBytes {
		return out.String()
	}
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s...%x", strings.ToValidUTF8(out.String()[:maxLabelBytes], ""), digest[:16])
}
