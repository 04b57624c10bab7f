// Package admin is the HTTP side of a gateway: health checks, the JSON API, the metrics and the console.
// docs/openapi.json describes every route.
package admin

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// API serves one listener.
type API struct {
	About About
	// Active returns nil while the gateway is a standby.
	Active func() *Active
	// Operator says who has made a request. Its error wraps access.ErrBadLogin or access.ErrBusy.
	Operator func(*http.Request) (Operator, error)
	Origins  func() transport.Origins
	// Profiling says whether profiles are served just now.
	Profiling func() bool
	// Metrics and Console may be nil. They run on a standby too, and have to Enter for themselves.
	Metrics, Console http.Handler
	Log              zerolog.Logger
}

// About is what does not change while a gateway runs.
type About struct {
	Name, Version string
	Store         string // "badger" or "sql"
	Started       time.Time
}

// Active is the parts of a gateway that is serving.
type Active struct {
	Broker  *core.Broker
	Network *bridge.Network // nil if it stands alone
	// Backup streams a copy of the store.
	Backup         func(context.Context, io.Writer) error
	MaxMessageSize int64
	// Enter reports whether it is still serving, and if so keeps the broker open until leave is called. ended is done when it stops.
	Enter func() (ended context.Context, leave func(), ok bool)
}

// An Operator is an admin, or else a monitor, who may read anything but messages and change nothing.
type Operator struct {
	User  string // empty where no users are listed
	Admin bool
}

// A request is one that has passed the guard.
type request struct {
	*http.Request
	*Active  // nil on a standby, for the routes that allow that
	api      *API
	operator Operator
	w        http.ResponseWriter
}

// A route's handler returns what to answer as JSON, or nil if it has written its own answer.
type route struct {
	pattern string
	needs   need
	handle  func(*request) (any, error)
}

type need uint8

const (
	anyRole need = iota // a standby answers too
	monitor
	admin
)

var routes = []route{
	{"GET /api/v1/status", anyRole, getStatus},
	{"GET /api/v1/destinations", monitor, listDestinations},
	{"GET /api/v1/trace", monitor, trace},
	{"GET /api/v1/messages", admin, browse},
	{"POST /api/v1/messages", admin, send},
	{"GET /api/v1/watch", admin, watch},
	{"POST /api/v1/move", admin, move},
	{"POST /api/v1/purge", admin, purge},
	{"POST /api/v1/delete", admin, deleteQueue},
	{"GET /api/v1/clients", monitor, listClients},
	{"POST /api/v1/kick", admin, kick},
	{"GET /api/v1/sessions", monitor, listSessions},
	{"POST /api/v1/sessions/delete", admin, deleteSession},
	{"GET /api/v1/retained", monitor, listRetained},
	{"GET /api/v1/retained/value", admin, getRetained},
	{"POST /api/v1/retained/clear", admin, clearRetained},
	{"GET /api/v1/scheduled", monitor, listScheduled},
	{"POST /api/v1/scheduled/cancel", admin, cancelScheduled},
	{"GET /api/v1/bridges", monitor, listBridges},
	{"GET /api/v1/network", monitor, getNetwork},
	{"POST /api/v1/forget", admin, forget},
	{"GET /api/v1/backup", admin, backup},
}

// Handler returns the routes.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, health{"alive"}) })
	mux.HandleFunc("GET /readyz", a.ready)
	mux.HandleFunc("GET /debug/pprof/{name...}", a.profile)
	for _, r := range routes {
		mux.Handle(r.pattern, a.guard(r))
	}
	for pattern, handler := range map[string]http.Handler{"GET /metrics": a.Metrics, "GET /{$}": a.Console, "GET /console/": a.Console} {
		if handler != nil {
			mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
				if a.admitted(w, r, anyRole) != nil {
					w.Header().Set("X-Frame-Options", "DENY") // or another site could borrow the operator's clicks
					handler.ServeHTTP(w, r)
				}
			})
		}
	}
	return mux
}

type health struct {
	Status string `json:"status"`
}

func (a *API) ready(w http.ResponseWriter, _ *http.Request) {
	switch active := a.Active(); {
	case active == nil:
		answer(w, http.StatusServiceUnavailable, health{"standby"})
	case active.Broker.Err() != nil:
		answer(w, http.StatusServiceUnavailable, health{"the store has failed"})
	default:
		answer(w, http.StatusOK, health{"active"})
	}
}

// admitted returns nil if it has refused the request.
func (a *API) admitted(w http.ResponseWriter, r *http.Request, needs need) *request {
	req := &request{Request: r, Active: a.Active(), api: a, w: w}
	err := req.admit(needs)
	if err == nil {
		return req
	}
	// A browser's first request has no login, as a matter of course.
	if statusOf(err) != http.StatusUnauthorized || r.Header.Get("Authorization") != "" {
		a.Log.Warn().Str("client", r.RemoteAddr).Err(err).Msg("refused a request")
		if req.Active != nil {
			req.Broker.Refusals.Note(err)
		}
	}
	fail(w, err)
	return nil
}

func (a *API) guard(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := a.admitted(w, r, route.needs)
		if req == nil {
			return
		}
		body, err := req.run(route)
		if r.Method == http.MethodPost {
			a.Log.Info().Str("client", r.RemoteAddr).Str("user", req.operator.User).Str("route", route.pattern).Err(err).Msg("an operator asked for a change")
		}
		if err != nil {
			fail(w, err)
		} else if body != nil {
			answer(w, http.StatusOK, body)
		}
	}
}

// run has left the broker by the time that the answer is written, so a client that does not read holds up no stop.
func (r *request) run(route route) (any, error) {
	defer r.enter()()
	if r.Active == nil && route.needs != anyRole {
		return nil, statusError(http.StatusServiceUnavailable, "this gateway is a standby; ask the active member of its group")
	}
	body, err := route.handle(r)
	if err != nil && r.Active != nil {
		if r.Broker.Refusals.Note(err); r.Broker.Err() != nil {
			err = statusError(http.StatusServiceUnavailable, "the store has failed, so a change may or may not have been made: %v", err)
		}
	}
	return body, err
}

// admit keeps the pages of other sites out, and those who may not do this.
func (r *request) admit(needs need) (err error) {
	origins := r.api.Origins()
	if err := errors.Join(origins.CheckHost(r.Request), origins.CheckOrigin(r.Request)); err != nil {
		return statusError(http.StatusForbidden, "%v", err)
	}
	if r.operator, err = r.api.Operator(r.Request); err != nil {
		return limit.Login.Mark(err)
	}
	if needs == admin && !r.operator.Admin {
		return limit.Grant.Mark(statusError(http.StatusForbidden, "user %.100q is a monitor, who reads no message and changes nothing; log in as an admin", r.operator.User))
	}
	// No form can send this type, and no other site's script without a leave that is never given.
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); r.Method == http.MethodPost && kind != "application/json" {
		return statusError(http.StatusUnsupportedMediaType, "a change needs the header Content-Type: application/json")
	}
	return nil
}

// enter keeps the broker open until its result is called. The request is cancelled if the gateway stops serving.
func (r *request) enter() func() {
	if r.Active == nil {
		return func() {}
	}
	ended, leave, ok := r.Enter()
	if !ok {
		r.Active = nil
		return func() {}
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	r.Request = r.WithContext(ctx)
	stop := context.AfterFunc(ended, func() { cancel(core.ErrStopped) })
	return func() {
		stop()
		cancel(nil)
		leave()
	}
}
