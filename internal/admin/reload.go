package admin

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Upkeep is the state of a gateway's configuration and certificates. A standby has it too.
type Upkeep struct {
	Reloads
	Certificates []Certificate
}

// Reloads says how a gateway's reloads have gone.
type Reloads struct {
	// Failure is the reason why a reload failed. It is empty again once one has succeeded.
	Failure string
	// Failures counts from the gateway's start.
	Failures int64
}

// A Certificate is one that the gateway presents or trusts. Its times are those of the member of its file that expires first.
type Certificate struct {
	// Name says where the configuration names it.
	Name string
	// Authority is the subject of a certificate that the gateway trusts. It is empty for one that it presents.
	Authority           string
	NotBefore, NotAfter time.Time
}

// longestNotice is how long before its expiry a certificate is an alert.
const longestNotice = 14 * 24 * time.Hour

// IsExpiring reports whether the certificate has expired, or soon will. A short-lived certificate is expiring only in
// the last fifth of its life, by when it should have been renewed.
func (c Certificate) IsExpiring() bool {
	return time.Until(c.NotAfter) < min(longestNotice, c.NotAfter.Sub(c.NotBefore)/5)
}

// upkeepAlerts returns the alerts that do not depend on the gateway's role.
func (a *API) upkeepAlerts() (list []alert) {
	if a.Upkeep == nil {
		return nil
	}
	upkeep := a.Upkeep()
	if upkeep.Failure != "" {
		text := fmt.Sprintf("It could not be reloaded, so the earlier settings still apply: %.1000s", upkeep.Failure)
		list = append(list, alert{Kind: "reload_failed", Subject: "configuration", Text: text})
	}
	for _, c := range upkeep.Certificates {
		if !c.IsExpiring() {
			continue
		}
		verb := "expires"
		if c.NotAfter.Before(time.Now()) {
			verb = "expired"
		}
		end := c.NotAfter.UTC().Format("2006-01-02 at 15:04 MST")
		text := fmt.Sprintf("It %s on %s. Replace the certificate.", verb, end)
		if c.Authority != "" {
			text = fmt.Sprintf("Its authority %.200q %s on %s. Renew that certificate, or remove it if nothing depends on it.", c.Authority, verb, end)
		}
		list = append(list, alert{Kind: "certificate_expiring", Subject: c.Name, Text: text})
	}
	return list
}

type reloaded struct {
	NeedsRestart []string `json:"needs_restart"`
}

func reload(r *request) (any, error) {
	var body *struct{}
	if err := r.decode(&body, 1<<10); err != nil {
		return nil, err
	}
	if body == nil {
		return nil, errors.New("the request's body must be the JSON object {}")
	}
	return reloadWith(r.api.Reload)
}

func reloadWith(reread func() ([]string, error)) (any, error) {
	keys, err := reread()
	if err != nil {
		return nil, statusError(http.StatusConflict, "the gateway refused to reload, and nothing has changed: %v", err)
	}
	return reloaded{append([]string{}, keys...)}, nil
}

// ReloadHandler serves the route that reloads and no other, without a login. It is for a Unix socket, whose file's
// permissions decide who may use it.
func ReloadHandler(reread func() (needRestart []string, err error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/v1/reload", func(w http.ResponseWriter, r *http.Request) {
		body, err := reloadWith(reread)
		if err != nil {
			fail(w, r, err)
			return
		}
		answer(w, http.StatusOK, body)
	})
	return mux
}
