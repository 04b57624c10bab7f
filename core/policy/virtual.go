package policy

import (
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// A VirtualTopic says which queues collect the messages of which topics. Such a consumer
// queue's name is a match of Prefix, followed by a topic or a filter that lies inside Topic.
type VirtualTopic struct {
	Topic  name.Name
	Prefix name.Name
	// SelectorAware has a consumer queue collect only what one of its connected consumers selects.
	SelectorAware bool
}

// A Feed is what fills a consumer queue, or the queue of a shared subscription.
type Feed struct {
	Filter        name.Name
	SelectorAware bool
}

// FeedOf returns what a queue of this name collects, or nil if it is an ordinary queue.
func FeedOf(virtualTopics []VirtualTopic, queue name.Name) *Feed {
	if queue.IsShare() {
		_, filter := queue.SplitShare()
		return &Feed{Filter: filter}
	}
	for i := range virtualTopics {
		v := &virtualTopics[i]
		if filter, ok := v.filterOf(queue); ok {
			return &Feed{filter, v.SelectorAware}
		}
	}
	return nil
}

// filterOf returns the topic filter that ends a queue's name, and whether the name is that of one of v's consumer queues.
func (v *VirtualTopic) filterOf(queue name.Name) (filter name.Name, ok bool) {
	prefixLevels := strings.Count(v.Prefix.Path, name.Separator) + 1
	levels := strings.SplitN(queue.Path, name.Separator, prefixLevels+1)
	filter = name.Name{Kind: name.Topic, Path: levels[len(levels)-1]}
	if len(filter.Path) == len(queue.Path) || filter.Path == "" {
		return name.Name{}, false
	}
	prefix := name.Name{Kind: name.Queue, Path: queue.Path[:len(queue.Path)-len(filter.Path)-1]}
	return filter, !prefix.IsFilter() && v.Prefix.Covers(prefix) && v.Topic.Covers(filter)
}
