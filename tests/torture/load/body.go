//go:build torture && linux

package load

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"

	"github.com/trestle-mq/trestle/tests/torture/history"
)

const (
	largestBulk = 80 << 10
	// A body of largestPadding is too long to be stored among its queue's other messages.
	largestPadding = 1<<20 + 1
	paddingStarts  = 4096
)

var letters = func() string {
	random, text := rand.New(rand.NewPCG(0, 0)), make([]byte, paddingStarts+largestPadding)
	for i := range text {
		text[i] = byte('a' + random.IntN(26))
	}
	return string(text)
}()

// body names a message and pads it with letters that follow from that, so a consumer can check every byte.
func body(producer string, number, padding int) string {
	head := fmt.Sprintf("%s %d %d\n", producer, number, padding)
	start := int(crc32.ChecksumIEEE([]byte(head)) % paddingStarts)
	return head + letters[start:start+padding]
}

// compose makes a producer's next message.
func (c *client) compose(to Target, padding int) (text string, copies []history.Copy) {
	number := int(c.next.Add(1) - 1)
	for _, queue := range to.Queues {
		copies = append(copies, history.Copy{Producer: c.name, Queue: queue, Number: number})
	}
	return body(c.name, number, padding), copies
}

// anyPadding is mostly small, and now and then large, since large bodies are stored apart.
func (c *client) anyPadding() int {
	n := c.random.IntN(4000)
	switch {
	case n == 0:
		return largestPadding
	case n <= 20:
		return c.bulkPadding()
	}
	return c.random.IntN(300)
}

func (c *client) bulkPadding() int { return c.random.IntN(largestBulk) }

// identify returns which message a body is. If it is none, that goes into the history.
func (c *client) identify(queue, text string) (found history.Copy, whole bool) {
	head, padding, _ := strings.Cut(text, "\n")
	found.Queue = queue
	_, err := fmt.Sscan(head, &found.Producer, &found.Number)
	whole = err == nil && found.Number >= 0 && len(padding) <= largestPadding && text == body(found.Producer, found.Number, len(padding))
	if !whole {
		c.load.History.Garble(queue, text)
	}
	return found, whole
}
