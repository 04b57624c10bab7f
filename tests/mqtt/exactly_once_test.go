package mqtt_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A sender keeps what the specification asks of a QoS 2 publisher: the last packet of each unfinished handshake.
type sender struct {
	*gt.MQTT
	unfinished []gt.Packet
	sent       int
}

// step publishes the next payload, or else handles one answer. It uses few ids, so that each is soon used again.
func (s *sender) step(total int) {
	const window = 8
	if s.sent < total && len(s.unfinished) < window {
		p := publishPacket(uint16(s.sent%window+1), "a", strconv.Itoa(s.sent), 2)
		s.Post(p)
		p.Dup = true
		s.unfinished, s.sent = append(s.unfinished, p), s.sent+1
		return
	}
	answer := s.Next()
	at := slices.IndexFunc(s.unfinished, func(p gt.Packet) bool { return p.ID == answer.ID })
	if answer.Type == gt.Pubcomp {
		s.unfinished = slices.Delete(s.unfinished, at, at+1)
		return
	}
	s.unfinished[at] = gt.Packet{Type: gt.Pubrel, ID: answer.ID}
	s.Post(s.unfinished[at])
}

// A receiver keeps what the specification asks of a QoS 2 subscriber: the ids that are not yet released.
type receiver struct {
	*gt.MQTT
	unreleased map[uint16]bool
	got        []string
}

func (r *receiver) step() {
	p := r.Next()
	if p.Type == gt.Pubrel {
		delete(r.unreleased, p.ID)
		r.Post(gt.Packet{Type: gt.Pubcomp, ID: p.ID})
		return
	}
	if !r.unreleased[p.ID] {
		r.unreleased[p.ID], r.got = true, append(r.got, p.Payload)
	}
	r.Post(gt.Packet{Type: gt.Pubrec, ID: p.ID})
}

// 3.1.1: [MQTT-4.3.3-1], [MQTT-4.3.3-2]. 5: [MQTT-4.3.3-6], [MQTT-4.3.3-10]. Both: [MQTT-4.4.0-1], [MQTT-4.6.0-5].
func TestQoS2IsExactlyOnceThroughCrashesAndTakeovers(t *testing.T) {
	forVersions(t, standards, "[limits]\nmax_inflight = 8", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		total := sized(60, 150)
		random := rand.New(rand.NewPCG(2, uint64(v)))
		r := &receiver{MQTT: g.MQTTSession(v, "receiver").Subscribe("a", 2), unreleased: map[uint16]bool{}}
		s := &sender{MQTT: g.MQTTSession(v, "sender")}
		for len(r.got) < total || len(s.unfinished) > 0 {
			roll := random.IntN(150)
			switch {
			case roll < 5:
				if roll == 0 {
					g.Crash()
				}
				r.MQTT, s.MQTT = g.MQTTSession(v, "receiver"), g.MQTTSession(v, "sender")
				s.Post(s.unfinished...)
			case roll < 75 && len(r.got) < s.sent-len(s.unfinished):
				r.step()
			case s.sent < total || len(s.unfinished) > 0:
				s.step(total)
			}
		}
		if !slices.Equal(r.got, numbers(0, total)) {
			t.Fatalf("got %v, want each number once and in order", r.got)
		}
	})
}
