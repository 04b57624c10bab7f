package admin

// serveConsole needs no login, because the console's files are the same for every gateway, and one is the login page.
func serveConsole(r *request) (any, error) {
	// Forbidding frames prevents clickjacking.
	r.w.Header().Set("X-Frame-Options", "DENY")
	r.api.Console.ServeHTTP(r.w, r.Request)
	return nil, nil
}
