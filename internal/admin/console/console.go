// Package console serves the web console, which is a set of static files that use only the JSON API. They are plain ES
// modules with no build step, so the browser runs exactly what is in static/.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var files embed.FS

// policy is the Content Security Policy. It forbids other hosts, inline scripts and styles, framing, and every way of
// turning text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes replaces the system's table, which may be wrong. A browser does not run a module that has the wrong
// type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the page at / and its files under /console/.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/console/")
	switch name {
	case "/":
		name = "index.html"
	case "", "index.html": // The page's links are relative to the root.
		http.Redirect(w, r, "/", http.StatusFound)
		return
	}
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	sum, header := sha256.Sum256(content), w.Header()
	header.Set("ETag", fmt.Sprintf(`"%x"`, sum[:12]))
	header.Set("Cache-Control", "private, no-cache")
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
