package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func fetch(t *testing.T, path, etag string) *httptest.ResponseRecorder {
	t.Helper()
	request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("If-None-Match", etag)
	Handler().ServeHTTP(response, request)
	return response
}

func TestEveryFileHasATypeAPolicyAndItsOwnETag(t *testing.T) {
	t.Parallel()
	previous := ""
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := strings.Replace(name, "static/", "/console/", 1)
		if entry.Name() == "index.html" {
			path = "/"
		}
		got := fetch(t, path, previous)
		policy := got.Header().Get("Content-Security-Policy")
		if got.Code != http.StatusOK || got.Header().Get("Content-Type") == "" ||
			!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s gave %d with %v", path, got.Code, got.Header())
		}
		previous = got.Header().Get("ETag")
		if again := fetch(t, path, previous); again.Code != http.StatusNotModified {
			t.Errorf("%s gave %d for its own ETag", path, again.Code)
		}
		return nil
	})
	if err != nil || previous == "" {
		t.Fatalf("found no files: %v", err)
	}
}

func TestOtherPaths(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]int{
		"/console/": http.StatusFound, "/console/index.html": http.StatusFound,
		"/console/absent.js": http.StatusNotFound, "/console/lib": http.StatusNotFound, "/console/../console.go": http.StatusNotFound,
	} {
		if got := fetch(t, path, "").Code; got != want {
			t.Errorf("%s gave %d, want %d", path, got, want)
		}
	}
}
