package topicstats_test

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/topicstats"
)

const recentAge = int64(10 * time.Minute / time.Millisecond)

func expectTopics(t *testing.T, table *topicstats.Table, want ...string) {
	t.Helper()
	var got []string
	for path := range table.From("") {
		got = append(got, path)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the table has %d topics, %.20q; want %.20q", len(got), got[:min(len(got), 5)], want)
	}
}

func TestPublishersAddToTheSameCounters(t *testing.T) {
	var table topicstats.Table
	var publishers sync.WaitGroup
	for range 4 {
		publishers.Go(func() {
			var cached *topicstats.Topic
			for range 100 {
				cached = table.Count(0, cached, "a", 2, 3, 0)
			}
		})
	}
	publishers.Wait()
	topic := table.Count(0, nil, "a", 0, 0, 0)
	if topic.Published.Load() != 800 || topic.Delivered.Load() != 1200 {
		t.Errorf("counted %d messages and %d copies, want 800 and 1200", topic.Published.Load(), topic.Delivered.Load())
	}
}

func TestTopicIsKeptWhileItIsSubscribedToOrRecent(t *testing.T) {
	var table topicstats.Table
	now := message.Now()
	table.Subscribe(name.OfTopic("wild/#"), 1)
	table.Subscribe(name.OfTopic("silent"), 2)
	table.Subscribe(name.OfTopic("both"), 1)
	table.Count(0, nil, "both", 1, 1, now)
	table.Count(0, nil, "recent", 1, 0, now)
	table.Subscribe(name.OfTopic("silent"), -1)
	table.Sweep(now + recentAge)
	expectTopics(t, &table, "both", "recent", "silent")
	table.Sweep(now + recentAge + 1)
	expectTopics(t, &table, "both", "silent")
	table.Subscribe(name.OfTopic("silent"), -1)
	table.Subscribe(name.OfTopic("both"), -1)
	expectTopics(t, &table, "both")
	table.Sweep(now + recentAge + 1)
	expectTopics(t, &table)
}

func TestPublisherWhoseTopicWasForgottenCountsAfresh(t *testing.T) {
	var table topicstats.Table
	cached := table.Count(0, nil, "a", 5, 0, 0)
	table.Sweep(recentAge + 1)
	cached = table.Count(0, cached, "a", 1, 0, 0)
	expectTopics(t, &table, "a")
	if cached.Published.Load() != 1 {
		t.Errorf("counted %d messages, want 1", cached.Published.Load())
	}
}

func TestTopicsWithoutASubscriptionAreBounded(t *testing.T) {
	var table topicstats.Table
	if table.Count(0, nil, strings.Repeat("x", 1025), 1, 0, 0) != nil {
		t.Error("a very long topic was kept")
	}
	kept := 0
	for i := range 10_100 {
		if table.Count(0, nil, strconv.Itoa(i), 1, 0, 0) != nil {
			kept++
		}
	}
	table.Subscribe(name.OfTopic("wanted"), 1)
	if kept != 10_000 || table.Count(0, nil, "wanted", 1, 0, 0) == nil {
		t.Errorf("kept %d topics, want 10000 and the one that is subscribed to", kept)
	}
	table.Sweep(10_001) // a full table makes room after ten seconds
	expectTopics(t, &table, "wanted")
}
