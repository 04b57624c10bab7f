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
	"strings"
	"time"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

const (
	defaultPage = 1000
	longestPage = 10_000
	// longestRequest is for all but a message.
	longestRequest = 1 << 20
	// readerPatience is how long a client may take over an answer, or over one write of a stream.
	readerPatience = 30 * time.Second
)

// A page is part of a list. Next is the value of ?after= that gets the following part, or empty after the last.
type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next"`
}

// paged makes a page of what was found by asking for one more than limit.
func paged[F, T any](found []F, limit int, item func(F) T, place func(F) string) page[T] {
	p := page[T]{Items: make([]T, 0, len(found))}
	if len(found) > limit {
		found = found[:limit]
		p.Next = place(found[limit-1])
	}
	for _, f := range found {
		p.Items = append(p.Items, item(f))
	}
	return p
}

func (r *request) query(key string) string { return r.URL.Query().Get(key) }

// number reads a query parameter, which is otherwise if it is absent.
func (r *request) number(key string, otherwise, least, most int) (int, error) {
	if !r.URL.Query().Has(key) {
		return otherwise, nil
	}
	n, err := strconv.Atoi(r.query(key))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s must be a number from %d to %d", key, least, most)
	}
	return n, nil
}

func (r *request) limit() (int, error) { return r.number("limit", defaultPage, 1, longestPage) }

// searcher returns whether any of some texts holds ?search=, whatever the case.
func (r *request) searcher() func(texts ...string) bool {
	want := strings.ToLower(r.query("search"))
	return func(texts ...string) bool {
		for _, text := range texts {
			if strings.Contains(strings.ToLower(text), want) {
				return true
			}
		}
		return false
	}
}

// nameSearcher is searcher for either spelling of a name. It is nil if there is no search.
func (r *request) nameSearcher() func(name.Name) bool {
	if r.query("search") == "" {
		return nil
	}
	holds := r.searcher()
	return func(n name.Name) bool { return holds(n.String(), n.Path) }
}

// behind returns the first name after one that a page ended on.
func behind(after string) name.Name {
	from := name.Parse(after)
	from.Path += "\x00"
	return from
}

func (r *request) decode(into any, most int64) error {
	// A body that is slow in coming holds up no stop.
	defer context.AfterFunc(r.Context(), func() { _ = http.NewResponseController(r.w).SetReadDeadline(time.Now()) })()
	decoder := json.NewDecoder(http.MaxBytesReader(r.w, r.Body, most))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		// Only once the body is read to its end does net/http notice a client that goes away.
		if _, end := decoder.Token(); !errors.Is(end, io.EOF) {
			err = cmp.Or(end, errors.New("something follows it"))
		}
	}
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return statusError(http.StatusRequestEntityTooLarge, "the request has more than %d bytes", most)
	} else if err != nil {
		return fmt.Errorf("the request's body must be one JSON object with this route's fields: %w", err)
	}
	return nil
}

// required reads a destination that a request must name.
func required(key, text string) (name.Name, error) {
	if text == "" {
		return name.Name{}, fmt.Errorf("%s is missing; give a destination, such as /queue/jobs or /topic/plant.7", key)
	}
	return name.Parse(text), nil
}

func answer(w http.ResponseWriter, code int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readerPatience)) // a connection that has gone fails the write
	setHeaders(w, "application/json")
	w.WriteHeader(code)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false) // ">" is a wildcard
	_ = encoder.Encode(body)     // it fails only if the client has gone
}

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

type codedError struct {
	code int
	error
}

func statusError(code int, format string, args ...any) error {
	return &codedError{code, fmt.Errorf(format, args...)}
}

// statusOf takes any error that it does not know for a fault in the request.
func statusOf(err error) int {
	if coded, ok := errors.AsType[*codedError](err); ok {
		return coded.code
	}
	for _, known := range []codedError{
		{http.StatusUnauthorized, access.ErrBadLogin}, {http.StatusNotFound, core.ErrNotFound},
		{http.StatusNotFound, bridge.ErrUnknownGateway}, {http.StatusConflict, bridge.ErrGatewayIsUp},
		{http.StatusConflict, core.ErrInUse}, {http.StatusInsufficientStorage, limit.ErrFull},
		{http.StatusServiceUnavailable, access.ErrBusy}, {http.StatusServiceUnavailable, core.ErrStopped},
		{http.StatusServiceUnavailable, context.Canceled}, {http.StatusInternalServerError, storage.ErrDamaged},
	} {
		if errors.Is(err, known.error) {
			return known.code
		}
	}
	return http.StatusBadRequest
}

func fail(w http.ResponseWriter, err error) {
	code := statusOf(err)
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="Trestle", charset="UTF-8"`)
	}
	answer(w, code, map[string]string{"error": err.Error()})
}
