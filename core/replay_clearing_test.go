package core

import (
	"encoding/binary"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A fetchingNetwork is one whose fetch of retained values lasts until a channel is closed.
type fetchingNetwork struct {
	*fakeNetwork
	fetched chan struct{}
}

func (n fetchingNetwork) Awaited(demand.Demand) <-chan struct{} { return n.fetched }

// A remoteWrite is a retained value from another gateway, or with no body a clearing.
type remoteWrite struct {
	topic     string
	time      uint64
	body      string
	isFetched bool
}

// bodiesAfterFetch returns what a new subscriber is sent, if some writes arrive while it waits for the fetch.
func bodiesAfterFetch(t *testing.T, writes []remoteWrite) (bodies []string) {
	inBubble(t, testConfig(), func(r *rig) {
		network := fetchingNetwork{newFakeNetwork(), make(chan struct{})}
		must(r.t, r.Join(network))
		in, sub := newInbox(r.connect(), 1000, 1000), subscriptionTo(r.t, "/topic/r.>", "")
		sub.Retained = true
		must(r.t, in.Subscribe(sub))
		must(r.t, in.client.Flush())
		w := r.Federation().NewWriter()
		for _, write := range writes {
			m := persistent([]byte(write.body))
			m.Retain, m.Dest, m.ID = true, name.OfTopic("r/"+write.topic), message.ID{Origin: 1, Seq: write.time}
			m.Headers = m.Headers.AddRole(message.WriteTime, binary.LittleEndian.AppendUint64(nil, write.time))
			w.Receive(&InboundRoute{Dest: m.Dest, Here: true, Replay: write.isFetched}, m, message.History{})
			must(r.t, w.Sync())
		}
		close(network.fetched)
		pass(time.Second)
		for _, m := range in.take() {
			bodies = append(bodies, string(m.Body))
		}
	})
	return bodies
}

func TestAFetchedClearingIsSentOnlyAfterAValue(t *testing.T) {
	fetched := func(time uint64, body string) remoteWrite { return remoteWrite{"a", time, body, true} }
	live := func(time uint64, body string) remoteWrite { return remoteWrite{"a", time, body, false} }
	for title, tc := range map[string]struct {
		writes []remoteWrite
		want   []string
	}{
		"a fetched value":             {[]remoteWrite{fetched(1, "x"), fetched(2, "")}, nil},
		"between other values":        {[]remoteWrite{fetched(1, "x"), fetched(2, ""), {"b", 3, "y", true}}, []string{"y"}},
		"a live value":                {[]remoteWrite{live(1, "x"), fetched(2, "")}, []string{"x", ""}},
		"a live and a fetched value":  {[]remoteWrite{live(1, "x"), fetched(2, "y"), fetched(3, "")}, []string{"x", ""}},
		"one value by both ways":      {[]remoteWrite{fetched(1, "x"), live(1, "x"), fetched(2, "")}, []string{"x", ""}},
		"a value that was overtaken":  {[]remoteWrite{fetched(2, ""), live(1, "x")}, []string{"x", ""}},
		"a clearing that is replaced": {[]remoteWrite{live(1, "x"), fetched(2, ""), fetched(3, "")}, []string{"x", ""}},
	} {
		t.Run(title, func(t *testing.T) {
			got := bodiesAfterFetch(t, tc.writes)
			if !slices.Equal(got, tc.want) {
				t.Errorf("the subscriber got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestNoClearingIsMissedAmongManyOutdatedTopics(t *testing.T) {
	const topics = 100
	var values, clearings []remoteWrite
	for i := range topics {
		values = append(values, remoteWrite{strconv.Itoa(i), 1, "x", false})
		clearings = append(clearings, remoteWrite{strconv.Itoa(i), 2, "", true})
	}
	got := bodiesAfterFetch(t, slices.Concat(values, clearings))
	want := slices.Concat(slices.Repeat([]string{"x"}, topics), slices.Repeat([]string{""}, topics))
	if !slices.Equal(got, want) {
		t.Errorf("the subscriber got %q, want %d values and as many clearings", got, topics)
	}
}
