package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/schedule"
)

// This file is ActiveMQ's topic for managing scheduled messages. A publish there is a request, which is carried out at once.

const (
	// One page of a listing has about listingPageBytes, and looks at no more than listingPageJobs jobs.
	// The next is sent once the reply address holds less than listingPageBytes.
	listingPageBytes = 1 << 20
	listingPageJobs  = 10_000
	// maxListings bounds the unfinished listings of one connection.
	maxListings = 8
	// A listing that waits tries again after listingRetry, since not every obstacle says when it is gone.
	listingRetry = time.Second
)

// listings are a client's unfinished listings of scheduled messages.
type listings struct {
	count atomic.Int32
	ended chan struct{} // is closed with the client
}

// isManagement reports whether a publish to the address is a request about scheduled messages.
func (c *Client) isManagement(a *Address) bool {
	return len(a.routes) == 1 && c.broker.reservationOf(a.routes[0].dest).root == name.SchedulerRoot
}

// manageSchedules carries out a request. The topic's mount bounds the jobs that it sees.
func (c *Client) manageSchedules(topic name.Name, m *message.Message) error {
	b := c.broker
	if c.bridge != "" {
		return errManagement
	}
	if err := c.checkPublish(topic); err != nil {
		return err
	}
	request, err := schedule.RequestOf(m)
	if err != nil {
		return err
	}
	// What the client has scheduled just before must be in the store.
	if err := c.Sync(); err != nil {
		return err
	}
	mount := b.reservationOf(topic).mount
	picks := func(j *schedule.Job) bool { return strings.HasPrefix(j.Dest.Path, string(mount)) && request.Picks(j) }
	if request.Action == schedule.Browse {
		l := &listing{client: c, topic: topic, picks: picks, end: request.End}
		l.jobs.Seek(schedule.Position{Due: request.Start})
		return c.listSchedules(m, l)
	}
	count, err := b.cancelSchedules(request.Action, picks)
	b.opts.Log.Info().Stringer("client", c).Int("messages", count).Msg("a client removed scheduled messages")
	return err
}

// cancelSchedules stops looking for one job's id once it has passed that job, so that to remove the next few costs little.
func (b *Broker) cancelSchedules(action schedule.Action, picks func(*schedule.Job) bool) (count int, err error) {
	var foundDue int64
	return b.scheduler.CancelWhile(context.Background(), func(j *schedule.Job) (isPicked, goesOn bool) {
		isPicked = picks(j)
		// A message to several destinations has a job for each. They are due together, unless they repeat.
		if isPicked && action == schedule.Remove && !j.Recurs() {
			foundDue = j.Due
		}
		return isPicked, foundDue == 0 || j.Due == foundDue
	})
}

// A listing sends scheduled messages to a reply address, no faster than they are taken from there.
type listing struct {
	client         *Client
	topic, replyTo name.Name
	picks          func(*schedule.Job) bool
	end            int64

	writer *Writer
	jobs   schedule.Listing
}

// listSchedules sends the first page itself, so that a short listing is complete before the client's next request.
func (c *Client) listSchedules(request *message.Message, l *listing) (err error) {
	b := c.broker
	address := string(request.Headers.Role(message.ReplyTo))
	if address == "" || strings.Contains(address, ",/") {
		return fmt.Errorf("%s needs one reply address; set reply-to, which is JMSReplyTo in JMS", schedule.Browse)
	}
	l.replyTo, l.writer = name.Parse(address), b.newWriter()
	if c.listings == nil {
		c.listings = &listings{ended: make(chan struct{})}
	}
	all := c.listings
	if all.count.Load() >= maxListings {
		return fmt.Errorf("%w for another listing of scheduled messages: this connection has %d unfinished; take their replies first", limit.ErrFull, maxListings)
	}
	isDone, err := l.sendPage()
	if isDone || err != nil {
		return err
	}
	all.count.Add(1)
	b.spawn(func() {
		defer all.count.Add(-1)
		if err := l.sendRest(all.ended); err != nil {
			b.opts.Log.Warn().Stringer("client", c).Err(err).Msg("a listing of scheduled messages is incomplete")
		}
	})
	return nil
}

// endListings is for a client that is closing.
func (c *Client) endListings() {
	if c.listings != nil {
		close(c.listings.ended)
	}
}

func (l *listing) sendRest(ended <-chan struct{}) error {
	changed := make(chan struct{}, 1)
	for {
		targets := l.writer.routeTo(l.replyTo).targets
		for _, t := range targets {
			t.Queue.Notify(changed)
		}
		before := l.jobs.Next()
		isDone, err := l.sendPage()
		if l.jobs.Next() != before {
			signal(changed)
		}
		if !isDone && err == nil {
			err = l.await(changed, ended)
		}
		for _, t := range targets {
			t.Queue.StopNotifying(changed)
		}
		if isDone || err != nil {
			return err
		}
	}
}

func (l *listing) await(changed, ended <-chan struct{}) error {
	select {
	case <-ended:
		return errors.New("its connection has ended")
	case <-l.client.broker.stopping:
		return ErrStopped
	case <-changed:
	case <-time.After(listingRetry):
	}
	return nil
}

// hasRoom reports whether the next page may be sent, or says why none ever may.
func (l *listing) hasRoom() (bool, error) {
	c, b := l.client, l.client.broker
	if err := errors.Join(c.checkPublish(l.topic), c.checkPublish(l.replyTo)); err != nil {
		return false, err
	}
	if l.replyTo.Kind == name.Queue && !b.isElsewhere(l.replyTo) {
		if _, err := b.queueForSending(l.replyTo, true); err != nil {
			return false, err
		}
	}
	r := l.writer.routeTo(l.replyTo)
	for _, t := range r.targets {
		// A consumer that has been sent all of that may be waiting for the rest before it acknowledges.
		status := t.Queue.Status()
		if status.Bytes >= listingPageBytes && status.Depth > status.Unacked {
			return false, nil
		}
	}
	return !b.isOverStorageLimit(c.acl.Load(), c.login.principal), r.err
}

// sendPage sends the next page if there is room for it, and reports whether that was the last.
func (l *listing) sendPage() (isDone bool, err error) {
	hasRoom, err := l.hasRoom()
	if !hasRoom || err != nil {
		return false, err
	}
	isDone = true
	jobs, size := 0, 0
	var refusal error
	err = l.client.broker.scheduler.List(context.Background(), &l.jobs, func(j *schedule.Job) schedule.Verdict {
		switch {
		case j.Due > l.end:
			return schedule.Stopped
		case jobs >= listingPageJobs || size >= listingPageBytes:
			isDone = false
			return schedule.Stopped
		}
		jobs++
		if !l.picks(j) {
			return schedule.Listed // Its repeats must not fill the later pages either.
		}
		size += j.Size()
		refusal = l.send(j)
		if refusal != nil {
			return schedule.Stopped
		}
		return schedule.Listed
	})
	full, isFull := errors.AsType[*queue.FullError](refusal)
	if errors.Is(refusal, limit.ErrFull) && (!isFull || !full.NeverFits()) {
		isDone, refusal = false, nil
	}
	return isDone, errors.Join(err, refusal, l.writer.Sync())
}

func (l *listing) send(j *schedule.Job) error {
	c := l.client
	m := j.Listing()
	m.Dest = l.replyTo
	m.Headers = m.Headers.Without(isDeadLetterHeader).AddText(HeaderOriginalDestination, j.Dest.String())
	if c.share().MaxStoredBytes > 0 {
		m = m.WithAccount(c.login.account.id)
	}
	return l.writer.publishOwn(m, new(queue.Turn))
}
