package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/storage"
)

const (
	defaultPageSize = 1000
	maxPageSize     = 10_000
	// maxRequestBytes limits the body of every request except one that sends a message.
	maxRequestBytes = 1 << 20
	// writeTimeout is how long a client may take to read a response, or one write of a stream.
	writeTimeout = 30 * time.Second
)

var errBadAfter = errors.New("the after parameter is not valid; give the next field of an earlier page")

// A page is part of a list. Next is the value of ?after= that gets the following part, or empty after the last.
type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// paged builds a page. The caller has looked for limit+1 items, so an extra one shows that another page follows. The
// cursor function returns the value of ?after= that continues behind an item.
func paged[F, T any](found []F, limit int, item func(F) T, cursor func(F) string) page[T] {
	p := page[T]{Items: make([]T, 0, len(found))}
	if len(found) > limit {
		found = found[:limit]
		p.Next = cursor(found[limit-1])
	}
	for _, f := range found {
		p.Items = append(p.Items, item(f))
	}
	return p
}

func (r *request) query(key string) string { return r.URL.Query().Get(key) }

// number reads a numeric query parameter. It returns fallback if the parameter is absent.
func (r *request) number(key string, fallback, minimum, maximum int) (int, error) {
	if !r.URL.Query().Has(key) {
		return fallback, nil
	}
	n, err := strconv.Atoi(r.query(key))
	if err != nil || n < minimum || n > maximum {
		return 0, fmt.Errorf("%s must be a number from %d to %d", key, minimum, maximum)
	}
	return n, nil
}

func (r *request) limit() (int, error) { return r.number("limit", defaultPageSize, 1, maxPageSize) }

// nameAfter returns the first possible name after the one on which a page ended.
// A cursor is not typed by a person, so it is read exactly as it was printed.
func nameAfter(after string) name.Name {
	from := name.Parse(after)
	from.Path += "\x00"
	return from
}

// decode reads the request's body, which must be one JSON object of at most maxBytes.
func (r *request) decode(into any, maxBytes int64) error {
	// Cancelling the request ends the read, so that a slow body cannot delay a stop.
	stop := context.AfterFunc(r.Context(), func() { _ = http.NewResponseController(r.w).SetReadDeadline(time.Now()) })
	defer stop()
	decoder := json.NewDecoder(http.MaxBytesReader(r.w, r.Body, maxBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		// The body is read to its end, because only then does net/http notice when the client goes away.
		if _, end := decoder.Token(); !errors.Is(end, io.EOF) {
			err = cmp.Or(end, errors.New("more data follows the object"))
		}
	}
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return statusError(http.StatusRequestEntityTooLarge, "the request has more than %d bytes", maxBytes)
	}
	if err != nil {
		return fmt.Errorf("the request's body must be one JSON object with this route's fields: %w", err)
	}
	return nil
}

// parseName reads a destination or a filter that a request must name, in either spelling.
//
// A client can make a destination whose name ends in a space, or looks like a mixture of the spellings. Programs hand
// back what a list has shown, so such text means exactly that destination for as long as it exists.
func (r *request) parseName(key, text string) (name.Name, error) {
	if text == "" {
		return name.Name{}, fmt.Errorf("%s is missing; give a destination, such as /queue/jobs, /topic/plant.7 or plant/7", key)
	}
	typed, err := name.ParseTyped(text)
	if listed := name.Parse(text); listed != typed && name.HasPrefix(text) && r.exists(listed) {
		return listed, nil
	}
	if err != nil {
		return typed, fmt.Errorf("%s %.100q %w", key, text, err)
	}
	return typed, nil
}

// exists reports whether n is in the list of destinations, or in that of retained values.
func (r *request) exists(n name.Name) bool {
	if found := r.Broker.Admin().Destinations(n, 1, nil); len(found) == 1 && found[0].Name == n {
		return true
	}
	found := r.Broker.Admin().Retained(n, 1, nil)
	return len(found) == 1 && found[0].Topic == n
}

// mqttTopic returns a topic or a shared subscription in MQTT's spelling, and "" for any other queue.
func mqttTopic(n name.Name) string {
	if n.Kind == name.Queue && !n.IsShare() {
		return ""
	}
	return n.MQTTFilter()
}

// answer writes a JSON response. It ignores errors, which only mean that the client has gone.
func answer(w http.ResponseWriter, code int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	setHeaders(w, "application/json")
	w.WriteHeader(code)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // The wildcard ">" should stay readable.
	_ = encoder.Encode(body)
}

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

// A codedError is an error with the HTTP status that reports it.
type codedError struct {
	code int
	error
}

func statusError(code int, format string, args ...any) error {
	return &codedError{code, fmt.Errorf(format, args...)}
}

// statusOf returns the HTTP status for an error. An error that it does not know counts as a bad request.
func statusOf(err error) int {
	if coded, ok := errors.AsType[*codedError](err); ok {
		return coded.code
	}
	for _, known := range []codedError{
		{http.StatusUnauthorized, access.ErrBadLogin}, {http.StatusNotFound, core.ErrNotFound},
		{http.StatusNotFound, bridge.ErrUnknownGateway}, {http.StatusConflict, bridge.ErrGatewayIsUp},
		{http.StatusNotFound, auth.ErrNoSuchUser}, {http.StatusConflict, auth.ErrUserExists},
		{http.StatusConflict, core.ErrInUse}, {http.StatusConflict, core.ErrChanged}, {http.StatusInsufficientStorage, limit.ErrFull},
		{http.StatusServiceUnavailable, access.ErrBusy}, {http.StatusServiceUnavailable, core.ErrStopped},
		{http.StatusServiceUnavailable, context.Canceled}, {http.StatusInternalServerError, storage.ErrDamaged},
	} {
		if errors.Is(err, known.error) {
			return known.code
		}
	}
	return http.StatusBadRequest
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	code := statusOf(err)
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", challenge(r))
	}
	if partial, ok := errors.AsType[*partialError](err); ok {
		answer(w, code, partial)
		return
	}
	answer(w, code, map[string]string{"error": err.Error()})
}
