package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
	storebackup "github.com/trestle-mq/trestle/storage/backup"
)

const (
	watchHeartbeat = 5 * time.Second
	// A watcher is sent at most watchBatch messages in each watchInterval, which bounds what a busy topic's publishers
	// spend on it.
	watchBatch    = 500
	watchInterval = 100 * time.Millisecond
	// A burst waits for its turn within these bounds. The watcher is told how many messages did not fit.
	watchBacklog      = 10_000
	watchBacklogBytes = 16 << 20
)

// A stream is a response that is written piece by piece.
type stream struct {
	w           http.ResponseWriter
	ctx         context.Context
	controller  *http.ResponseController
	contentType string
	begun       bool
}

// stream starts a streamed response. Until end is called, cancelling the request interrupts a blocked write.
func (r *request) stream(contentType string) (s *stream, end func() bool) {
	r.clearWriteDeadline()
	s = &stream{w: r.w, ctx: r.Context(), controller: http.NewResponseController(r.w), contentType: contentType}
	return s, context.AfterFunc(r.Context(), func() { _ = s.controller.SetWriteDeadline(time.Now()) })
}

func (s *stream) Write(b []byte) (int, error) {
	if !s.begun {
		s.begun = true
		setHeaders(s.w, s.contentType)
	}
	// If the connection has gone, the write below reports it.
	_ = s.controller.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err := s.ctx.Err(); err != nil {
		// The new deadline may have replaced the one that the cancellation set.
		return 0, err
	}
	return s.w.Write(b)
}

func backup(r *request) (any, error) {
	s, end := r.stream("application/octet-stream")
	defer end()
	r.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="%s.trestle-backup"`, r.api.About.Name))
	if r.Method == http.MethodHead {
		setHeaders(r.w, s.contentType)
		return nil, nil
	}
	err := r.Backup(r.Context(), s)
	if err != nil && s.begun {
		r.api.Log.Warn().Str("client", r.RemoteAddr).Err(err).Msg("a backup failed")
		// Sending the headers lets the client tell a failed backup from a listener that is not the API.
		_ = s.controller.Flush()
		// This panic is how a handler tells net/http to abort the response.
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		r.w.Header().Del("Content-Disposition")
		if errors.Is(err, storebackup.ErrBusy) {
			return nil, statusError(http.StatusConflict, "%v", err)
		}
		return nil, statusError(http.StatusServiceUnavailable, "%v", err)
	}
	return nil, nil
}

// A watcher is a subscriber that never blocks a publisher. It drops and counts the messages that it has no room for.
type watcher struct {
	bodyLimit int
	messages  chan *watchedMessage
	// bytes is the sum of the waiting messages' weights.
	bytes  atomic.Int64
	missed atomic.Int64
}

type watchedMessage struct {
	shownMessage
	weight int64
}

func (w *watcher) Offer(d *queue.Delivery) queue.Outcome {
	if len(w.messages) < cap(w.messages) && w.bytes.Load() < watchBacklogBytes {
		item := &watchedMessage{shownMessage: show(d.Message, w.bodyLimit)}
		item.Retain = d.Retained
		item.weight = weigh(&item.shownMessage)
		select {
		case w.messages <- item:
			w.bytes.Add(item.weight)
			return queue.Accepted
		default:
		}
	}
	w.missed.Add(1)
	return queue.Accepted
}

// weigh estimates the memory that the parts of a message take whose size its sender has chosen.
func weigh(m *shownMessage) int64 {
	const perHeader = 32
	weight := len(m.ID) + len(m.Destination) + len(m.MQTTTopic) + len(m.Body)
	for _, header := range m.Headers {
		weight += perHeader + len(header[0]) + len(header[1])
	}
	return int64(weight)
}

func (*watcher) Flush()   {}
func (*watcher) Lagging() {}

// A watchEvent is one line of a watch's response. An event without a message is a heartbeat.
type watchEvent struct {
	Message *shownMessage `json:"message,omitempty"`
	Missed  int64         `json:"missed"`
}

func watch(r *request) (any, error) {
	topic, err := r.parseName("topic", r.query("topic"))
	if err == nil && topic.Kind != name.Topic {
		err = errors.New("only a topic can be watched; start its name with /topic/ or mqtt:, or browse the queue")
	}
	condition, selectorErr := selector.Parse(r.query("selector"))
	bodyLimit, bodyErr := r.number("body_bytes", defaultBodyBytes, 0, maxRequestBytes)
	if err := errors.Join(err, selectorErr, bodyErr); err != nil {
		return nil, err
	}
	w := &watcher{bodyLimit: bodyLimit, messages: make(chan *watchedMessage, watchBacklog)}
	client := r.Broker.Connect(httpConnection{r.RemoteAddr})
	defer client.Close()
	sub := &core.Subscription{ConsumerOptions: queue.ConsumerOptions{Name: topic, MaxQoS: 2, Selector: condition}, Retained: r.query("retained") == "true"}
	if err := errors.Join(client.NewChannel(w, queue.AckNone, 0).Subscribe(sub), client.Flush()); err != nil {
		return nil, err
	}
	s, end := r.stream("application/x-ndjson")
	defer end()
	r.relay(w, s)
	return nil, nil
}

// relay streams a watcher's messages until the client goes away, the gateway stops, or the operator may no longer watch.
func (r *request) relay(w *watcher, s *stream) {
	encoder := json.NewEncoder(s)
	encoder.SetEscapeHTML(false)
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	var lastHeartbeat time.Time
	var err error
	for err == nil {
		if time.Since(lastHeartbeat) >= watchHeartbeat {
			lastHeartbeat = time.Now()
			// The login is checked again, since a reload may have removed the user.
			err = errors.Join(r.admit(admin), encoder.Encode(watchEvent{Missed: w.missed.Load()}))
		}
		for count := min(len(w.messages), watchBatch); count > 0 && err == nil; count-- {
			m := <-w.messages
			w.bytes.Add(-m.weight)
			err = encoder.Encode(watchEvent{&m.shownMessage, w.missed.Load()})
		}
		err = errors.Join(err, s.controller.Flush())
		if r.Method == http.MethodHead {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-tick.C:
		}
	}
}
