package admin

import (
	"net/http"
	"net/http/pprof"
)

// profile serves what `go tool pprof` and `go tool trace` read. The command line is left out, since it may hold a password.
func (a *API) profile(w http.ResponseWriter, r *http.Request) {
	if a.admitted(w, r, admin) == nil {
		return
	}
	switch name := r.PathValue("name"); {
	case !a.Profiling():
		fail(w, statusError(http.StatusNotFound, "profiles are off; set profiling = true, and reload"))
	case name == "profile":
		pprof.Profile(w, r)
	case name == "trace":
		pprof.Trace(w, r)
	default:
		pprof.Index(w, r)
	}
}
