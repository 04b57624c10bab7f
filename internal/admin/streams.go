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
	watchBeat = 5 * time.Second
	// A watcher is shown at most watchBacklog messages in each watchInterval, and told how many it missed.
	watchBacklog  = 50
	watchInterval = 100 * time.Millisecond
)

// A stream is an answer that is written as it comes.
type stream struct {
	w           http.ResponseWriter
	ctx         context.Context
	controller  *http.ResponseController
	contentType string
	begun       bool
}

// stream returns one that a write stops waiting for when the request is cancelled.
func (r *request) stream(contentType string) (s *stream, end func() bool) {
	r.takeTime()
	s = &stream{w: r.w, ctx: r.Context(), controller: http.NewResponseController(r.w), contentType: contentType}
	return s, context.AfterFunc(r.Context(), func() { _ = s.controller.SetWriteDeadline(time.Now()) })
}

func (s *stream) Write(b []byte) (int, error) {
	if !s.begun {
		s.begun = true
		setHeaders(s.w, s.contentType)
	}
	_ = s.controller.SetWriteDeadline(time.Now().Add(readerPatience)) // a connection that has gone fails the write
	if err := s.ctx.Err(); err != nil {
		return 0, err // the new deadline may have replaced the cancellation's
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
		_ = s.controller.Flush()    // so that the client can tell this from a listener that is not the API
		panic(http.ErrAbortHandler) // how net/http is told to break the answer off
	} else if err != nil {
		r.w.Header().Del("Content-Disposition")
		if errors.Is(err, storebackup.ErrBusy) {
			return nil, statusError(http.StatusConflict, "%v", err)
		}
		return nil, statusError(http.StatusServiceUnavailable, "%v", err)
	}
	return nil, nil
}

// A watcher is a subscriber that never holds a publisher back: what it has no room for is only counted.
type watcher struct {
	bodyLimit int
	messages  chan shown
	missed    atomic.Int64
}

func (w *watcher) Offer(d *queue.Delivery) queue.Outcome {
	if len(w.messages) < cap(w.messages) {
		item := show(d.Message, w.bodyLimit)
		item.Retain = d.Retained
		select {
		case w.messages <- item:
			return queue.Accepted
		default:
		}
	}
	w.missed.Add(1)
	return queue.Accepted
}

func (*watcher) Flush()   {}
func (*watcher) Lagging() {}

// A watchEvent is one line of a watch. One with no message only shows that the watch is alive.
type watchEvent struct {
	Message *shown `json:"message,omitempty"`
	Missed  int64  `json:"missed"`
}

func watch(r *request) (any, error) {
	topic, err := required("topic", r.query("topic"))
	if err == nil && topic.Kind != name.Topic {
		err = errors.New("only a topic can be watched; start its name with /topic/, or browse the queue")
	}
	picks, selectorErr := selector.Parse(r.query("selector"))
	bodyLimit, bodyErr := r.number("body_bytes", defaultBodyBytes, 0, longestRequest)
	if err := errors.Join(err, selectorErr, bodyErr); err != nil {
		return nil, err
	}
	client, w := r.Broker.Connect(peer{r.RemoteAddr}), &watcher{bodyLimit: bodyLimit, messages: make(chan shown, watchBacklog)}
	defer client.Close()
	source := &core.Subscription{ConsumerOptions: queue.ConsumerOptions{Name: topic, MaxQoS: 2, Selector: picks}, Retained: r.query("retained") == "true"}
	if err := errors.Join(client.NewChannel(w, queue.AckNone, 0).Subscribe(source), client.Flush()); err != nil {
		return nil, err
	}
	s, end := r.stream("application/x-ndjson")
	defer end()
	r.relay(w, s)
	return nil, nil
}

// relay goes on until the reader or the gateway has gone, or the operator may no longer watch.
func (r *request) relay(w *watcher, s *stream) {
	encoder, tick := json.NewEncoder(s), time.NewTicker(watchInterval)
	defer tick.Stop()
	encoder.SetEscapeHTML(false)
	for beaten, err := (time.Time{}), error(nil); err == nil; {
		if time.Since(beaten) >= watchBeat {
			beaten, err = time.Now(), errors.Join(r.admit(admin), encoder.Encode(watchEvent{Missed: w.missed.Load()}))
		}
		for count := len(w.messages); count > 0 && err == nil; count-- {
			err = encoder.Encode(watchEvent{new(<-w.messages), w.missed.Load()})
		}
		if err = errors.Join(err, s.controller.Flush()); r.Method == http.MethodHead {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-tick.C:
		}
	}
}
