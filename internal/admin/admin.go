// Package admin is the HTTP side of a gateway: health checks, the JSON API, the metrics and the console. It owns the
// routes and their JSON, which docs/openapi.json describes, and leaves the work to core.Admin and the bridges.
//
// Every request except a health check is checked for cross-site use before its handler runs. It is also authenticated,
// unless it logs in or out, or fetches one of the console's files.
// A monitor reads no message and changes nothing. No request, however slow its client, delays a gateway's stop.
package admin

import (
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/protocols/transport"
	"github.com/trestle-mq/trestle/storage/sql"
)

// API serves one listener.
type API struct {
	About About
	// Active returns nil while the gateway is a standby.
	Active func() *Active
	// Group is nil for a gateway with a local store.
	Group *sql.Group
	// Operator authenticates a request. Its error wraps access.ErrBadLogin or access.ErrBusy.
	Operator func(*http.Request) (Operator, error)
	// Sessions may be nil, and then there is no route to log in.
	Sessions LoginSessions
	Origins  func() transport.Origins
	// Profiling reports whether the configuration currently allows profiles to be served.
	Profiling func() bool
	// Reload reads the configuration again, and returns the changed keys that need a restart.
	Reload func() (needRestart []string, err error)
	// Upkeep may be nil.
	Upkeep func() Upkeep
	// Metrics and Console may be nil. They run on a standby too, and must call Active.Enter themselves.
	Metrics, Console http.Handler
	Log              zerolog.Logger

	listings scheduleListings
}

// About has the facts that do not change while a gateway runs.
type About struct {
	Name, Version string
	Store         string // Store is "badger" or "sql".
	Started       time.Time
}

// Active has the parts of a gateway that exist only while it is active.
type Active struct {
	Broker *core.Broker
	// Network is nil if the gateway has no bridges.
	Network *bridge.Network
	// Foreign has the bridges to other makers' brokers.
	Foreign *foreign.Set
	Users   *auth.Manager
	// Listeners returns the open listeners for clients.
	Listeners func() []Listener
	// Backup streams a copy of the store.
	Backup         func(context.Context, io.Writer) error
	MaxMessageSize int64
	// Enter reports whether the gateway is still active, and if so keeps the broker open until leave is called. The
	// context ended is cancelled when the gateway stops being active.
	Enter func() (ended context.Context, leave func(), ok bool)
}

// An Operator is the user behind a request. One that is not an admin is a monitor, who may read everything except
// messages, and may change nothing.
type Operator struct {
	// User is empty if it has not logged in.
	User  string
	Admin bool
	// Recheck says why the operator has lost these rights since, or returns nil. It may be nil.
	Recheck func() error

	hasSession bool
}

// A request is an HTTP request, with the operator who made it and the gateway that it is for.
type request struct {
	*http.Request
	// Active is nil on a standby. Only the routes that need anyRole or adminInAnyRole run then.
	*Active
	api      *API
	operator Operator
	w        http.ResponseWriter
}

// A route is one endpoint of the API. Its handler returns the value to send as JSON, or nil if it has written the
// response itself.
type route struct {
	pattern string
	needs   need
	handle  func(*request) (any, error)
}

// A need says what a route requires of the gateway and of the operator.
type need uint8

const (
	// A standby also answers the routes that need anyRole.
	anyRole need = iota
	// The other routes need an active gateway, and at least this role.
	monitor
	admin
	// A route that needs adminInAnyRole is for admins, also on a standby. It runs without keeping the broker open, so it
	// may wait for the end of a term.
	adminInAnyRole
)

var routes = []route{
	{"GET /api/v1/status", anyRole, getStatus},
	{"GET /api/v1/destinations", monitor, listDestinations},
	{"GET /api/v1/trace", monitor, trace},
	{"GET /api/v1/messages", admin, browse},
	{"POST /api/v1/messages", admin, send},
	{"GET /api/v1/messages/count", admin, countMessages},
	{"GET /api/v1/selector", monitor, checkSelector},
	{"GET /api/v1/watch", admin, watch},
	{"GET /api/v1/preview", monitor, getPreview},
	{"POST /api/v1/move", admin, move},
	{"POST /api/v1/purge", admin, purge},
	{"POST /api/v1/delete", admin, deleteQueue},
	{"GET /api/v1/clients", monitor, listClients},
	{"POST /api/v1/kick", admin, kick},
	{"GET /api/v1/sessions", monitor, listSessions},
	{"POST /api/v1/sessions/delete", admin, deleteSession},
	{"GET /api/v1/users", monitor, listUsers},
	{"POST /api/v1/users", admin, putUsers},
	{"POST /api/v1/users/delete", admin, deleteUsers},
	{"GET /api/v1/retained", monitor, listRetained},
	{"GET /api/v1/retained/value", admin, getRetained},
	{"POST /api/v1/retained/clear", admin, clearRetained},
	{"GET /api/v1/scheduled", monitor, listScheduled},
	{"POST /api/v1/scheduled/cancel", admin, cancelScheduled},
	{"GET /api/v1/bridges", monitor, listBridges},
	{"GET /api/v1/network", monitor, getNetwork},
	{"GET /api/v1/forget/preview", admin, previewForget},
	{"POST /api/v1/forget", admin, forget},
	{"POST /api/v1/reload", adminInAnyRole, reload},
	{"GET /api/v1/backup", admin, backup},
}

// Handler returns the handler of all routes.
func (a *API) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, health{Status: "alive"}) })
	mux.HandleFunc("GET /readyz", a.ready)
	mux.HandleFunc("GET /debug/pprof/{name...}", a.profile)
	for _, r := range routes {
		mux.Handle(r.pattern, a.guard(r))
	}
	if a.Sessions != nil {
		mux.Handle("POST /api/v1/login", a.withoutLogin(logIn))
		mux.Handle("POST /api/v1/logout", a.withoutLogin(logOut))
	}
	if a.Console != nil {
		mux.Handle("GET /{$}", a.withoutLogin(serveConsole))
		mux.Handle("GET /console/", a.withoutLogin(serveConsole))
	}
	if a.Metrics != nil {
		mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
			if a.admitted(w, r, anyRole) != nil {
				w.Header().Set("X-Frame-Options", "DENY")
				a.Metrics.ServeHTTP(w, r)
			}
		})
	}
	return mux
}

type health struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`
}

func (a *API) ready(w http.ResponseWriter, r *http.Request) {
	active := a.Active()
	acceptsStandby := active == nil && a.Group != nil && r.URL.Query().Get("standby") == "true"
	switch {
	case acceptsStandby && a.Group.CanTakeOver():
		answer(w, http.StatusOK, health{Status: "standby"})
	case acceptsStandby:
		answer(w, http.StatusServiceUnavailable, health{Status: "standby", Reason: "it is not in touch with its database"})
	case active == nil:
		answer(w, http.StatusServiceUnavailable, health{Status: "standby"})
	case active.Broker.Err() != nil:
		answer(w, http.StatusServiceUnavailable, health{Status: "the store has failed"})
	default:
		answer(w, http.StatusOK, health{Status: "active"})
	}
}

// admitted checks a request. If the check fails, it writes the refusal and returns nil.
func (a *API) admitted(w http.ResponseWriter, r *http.Request, needs need) *request {
	req := &request{Request: r, Active: a.Active(), api: a, w: w}
	err := req.admit(needs)
	if err == nil {
		return req
	}
	// A browser's first request never has a login, and an open console keeps asking after its session has ended.
	// Neither refusal is worth a log line.
	if statusOf(err) != http.StatusUnauthorized || r.Header.Get("Authorization") != "" {
		req.logRefusal(err)
	}
	fail(w, r, err)
	return nil
}

func (r *request) logRefusal(err error) {
	r.api.Log.Warn().Str("client", r.RemoteAddr).Err(err).Msg("refused a request")
	if r.Active != nil {
		r.Broker.Refusals.Note(err)
	}
}

// guard returns the handler of a route. It checks each request, runs it, and logs it if it asks for a change.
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
			fail(w, r, err)
		} else if body != nil {
			answer(w, http.StatusOK, body)
		}
	}
}

// run calls a route's handler. It releases the broker before the response is written, so that a client that does not
// read cannot delay a stop.
func (r *request) run(route route) (any, error) {
	if route.needs == adminInAnyRole {
		return route.handle(r)
	}
	leave := r.enter()
	defer leave()
	if r.Active == nil && route.needs != anyRole {
		return nil, statusError(http.StatusServiceUnavailable, "this gateway is a standby; ask the active member of its failover group")
	}
	body, err := route.handle(r)
	if err != nil && r.Active != nil {
		r.Broker.Refusals.Note(err)
		if r.Broker.Err() != nil {
			err = statusError(http.StatusServiceUnavailable, "the store has failed, so a change may or may not have been made: %v", err)
		}
	}
	return body, err
}

// admit refuses requests from the pages of other sites, and from users who lack the role that is needed.
func (r *request) admit(needs need) (err error) {
	if err := r.checkSite(); err != nil {
		return err
	}
	r.operator, err = r.identify()
	if err != nil {
		return err
	}
	if needs >= admin && !r.operator.Admin {
		return limit.Grant.Mark(statusError(http.StatusForbidden, "user %.100q is a monitor, and may not read messages or make changes; log in as an admin", r.operator.User))
	}
	return r.checkContentType()
}

// checkSite refuses requests from the pages of other sites.
func (r *request) checkSite() error {
	origins := r.api.Origins()
	if err := errors.Join(origins.CheckHost(r.Request), origins.CheckOrigin(r.Request)); err != nil {
		return statusError(http.StatusForbidden, "%v", err)
	}
	return nil
}

// checkContentType is the CSRF defence, also against the pages at other ports, whose requests carry the session cookie.
// A form cannot send application/json, and a cross-origin script needs a CORS preflight, which is never granted.
func (r *request) checkContentType() error {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if r.Method == http.MethodPost && mediaType != "application/json" {
		return statusError(http.StatusUnsupportedMediaType, "a POST request needs the header Content-Type: application/json")
	}
	return nil
}

// enter keeps the broker open until the function that it returns is called. It cancels the request if the gateway
// stops being active.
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
	if r.Method == http.MethodGet && r.operator.Recheck != nil {
		go r.operator.watch(ctx, cancel)
	}
	return func() {
		stop()
		cancel(nil)
		leave()
	}
}

// recheckInterval is how long a stream may go on after its operator has been deleted, or its token has expired.
const recheckInterval = 250 * time.Millisecond

// watch cancels a request once its operator has lost the rights that it had.
func (o Operator) watch(ctx context.Context, cancel context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(recheckInterval):
		}
		if err := o.Recheck(); err != nil {
			cancel(err)
		}
	}
}

// profile serves the data that `go tool pprof` and `go tool trace` read. It does not serve the command line, which may
// contain a password.
func (a *API) profile(w http.ResponseWriter, r *http.Request) {
	if a.admitted(w, r, admin) == nil {
		return
	}
	name := r.PathValue("name")
	switch {
	case !a.Profiling():
		fail(w, r, statusError(http.StatusNotFound, "profiling is off; set profiling = true, and reload the configuration"))
	case name == "profile":
		pprof.Profile(w, r)
	case name == "trace":
		pprof.Trace(w, r)
	default:
		pprof.Index(w, r)
	}
}
