// Package apiclient calls a gateway's JSON API for the command line. It follows the pages of lists, applies the
// timeout, and turns failures into errors that say what to do.
package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/cli/endpoint"
)

const (
	// pageSize is the largest page that every list allows.
	pageSize      = 1000
	maxErrorBytes = 64 << 10
)

// A Client calls one gateway. Routes are named without /api/v1/.
type Client struct {
	*endpoint.Endpoint
	http *http.Client
	// socket is the path of the Unix socket that is used in place of the Endpoint's address, or empty.
	socket string
}

// New returns a client. It does not connect.
func New(e *endpoint.Endpoint) *Client { return &Client{Endpoint: e, http: e.HTTP()} }

// OverSocket returns a client with the same timeout that calls the Unix socket at path, without a login.
func (c *Client) OverSocket(path string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	// This constant URL is valid, and its host is never looked up.
	e, _ := endpoint.Parse("http://localhost", endpoint.Options{Timeout: c.Timeout}, "http")
	return &Client{Endpoint: e, http: &http.Client{Transport: &http.Transport{DialContext: dial}}, socket: path}
}

// Get calls a route, and decodes its response into answer.
func (c *Client) Get(ctx context.Context, route string, query url.Values, answer any) error {
	return c.call(ctx, http.MethodGet, route+"?"+query.Encode(), nil, answer)
}

// Post sends request to a route, and decodes its response into answer.
func (c *Client) Post(ctx context.Context, route string, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, route, body, answer)
}

// Stream returns a route's response as it arrives. The Timeout applies to each read.
func (c *Client) Stream(ctx context.Context, route string) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, route, nil)
}

// List calls visit for each item of a list, page after page. A limit of 0 means no limit. It returns the cursor of the
// next page, which is empty at the end of the list.
func (c *Client) List(ctx context.Context, route string, query url.Values, limit int, visit func(json.RawMessage) error) (next string, err error) {
	return c.Search(ctx, route, query, limit, visit, func(int64) {})
}

// Search is List for a route that says how many entries it has looked at. It reports their sum after each page.
func (c *Client) Search(ctx context.Context, route string, query url.Values, limit int, visit func(json.RawMessage) error, report func(scanned int64)) (next string, err error) {
	var scanned int64
	paging := url.Values{}
	maps.Copy(paging, query)
	for seen := 0; ; paging.Set("after", next) {
		size := pageSize
		if limit > 0 {
			size = min(size, limit-seen)
		}
		paging.Set("limit", strconv.Itoa(size))
		var page struct {
			Items   []json.RawMessage
			Next    string
			Scanned int64
		}
		if err := c.Get(ctx, route, paging, &page); err != nil {
			return "", err
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return "", err
			}
		}
		scanned += page.Scanned
		report(scanned)
		seen += len(page.Items)
		next = page.Next
		if next == "" || limit > 0 && seen >= limit {
			return next, nil
		}
	}
}

func (c *Client) call(ctx context.Context, method, route string, body []byte, answer any) error {
	stream, err := c.open(ctx, method, route, body)
	if err != nil {
		return err
	}
	defer stream.Close()
	content, err := io.ReadAll(stream)
	if err == nil && json.Unmarshal(content, answer) != nil {
		err = c.notTheAPI("unexpected content")
	}
	return err
}

func (c *Client) open(ctx context.Context, method, route string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequest(method, c.String()+"/api/v1/"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.IsToken {
		request.Header.Set("Authorization", "Bearer "+c.Password)
	} else if c.User != "" {
		request.SetBasicAuth(c.User, c.Password)
	}
	a := &timedBody{client: c}
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	stop := a.startTimer()
	response, err := c.http.Do(request.WithContext(a.ctx)) //nolint:bodyclose // timedBody.Close does
	stop()
	if err != nil {
		defer a.cancel(nil)
		if c.socket != "" {
			return nil, fmt.Errorf("no answer at the socket %q: %w; check that the gateway runs with that --reload-socket, and use its account", c.socket, errors.Unwrap(err))
		}
		return nil, c.Unreachable(a.ctx, err)
	}
	a.body = response.Body
	if response.StatusCode != http.StatusOK {
		defer a.Close()
		return nil, c.refusal(response.StatusCode, a)
	}
	return a, nil
}

// refusal returns the error for a response whose status is not 200.
func (c *Client) refusal(code int, body io.Reader) error {
	var refusal struct {
		Error string
		PartialError
	}
	if json.NewDecoder(io.LimitReader(body, maxErrorBytes)).Decode(&refusal) != nil || refusal.Error == "" {
		if code == http.StatusNotFound {
			return fmt.Errorf("%s answered with 404 Not Found, so it is a gateway of an earlier release, or not Trestle's API; "+
				"use that gateway's own trestle binary, or give --api the URL of its http or https listener%.0w", c, ErrNoRoute)
		}
		return c.notTheAPI(fmt.Sprint(code, " ", http.StatusText(code)))
	}
	if refusal.Count > 0 {
		return &refusal.PartialError
	}
	text := display.Text(refusal.Error)
	switch code {
	case http.StatusUnauthorized:
		return fmt.Errorf("%s refused the login (401): %s; %s", c, text, endpoint.LoginFix)
	case http.StatusServiceUnavailable:
		return fmt.Errorf("%s: %s", c, text)
	case http.StatusNotFound:
		return fmt.Errorf("%s%.0w", text, ErrNotFound)
	}
	return errors.New(text)
}

// A PartialError has stopped a move or a purge after Count messages.
type PartialError struct {
	Cause                     string
	Count, Discarded, Dropped int64
}

func (e *PartialError) Error() string { return display.Text(e.Cause) }

// ErrNotFound is wrapped by the error about something that the gateway does not have.
var ErrNotFound = errors.New("not found")

// ErrNoRoute is wrapped by the error about a route that the server does not have.
var ErrNoRoute = errors.New("no such route")

func (c *Client) notTheAPI(what string) error {
	return fmt.Errorf("%s answered with %s, so it does not seem to be Trestle's API; give --api the URL of the gateway's http or https listener", c, what)
}

// A timedBody is the body of a response. Its reads fail if the gateway stays silent for the Timeout.
type timedBody struct {
	client *Client
	ctx    context.Context
	cancel context.CancelCauseFunc
	body   io.ReadCloser
}

func (a *timedBody) startTimer() (stop func() bool) {
	if a.client.Timeout == 0 {
		return func() bool { return true }
	}
	return time.AfterFunc(a.client.Timeout, func() { a.cancel(a.client.TimeoutError()) }).Stop
}

func (a *timedBody) Read(b []byte) (int, error) {
	stop := a.startTimer()
	defer stop()
	n, err := a.body.Read(b)
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, err
	case a.ctx.Err() != nil:
		return n, context.Cause(a.ctx)
	}
	return n, fmt.Errorf("%s sent an incomplete response: %w; see the gateway's log", a.client, err)
}

func (a *timedBody) Close() error {
	defer a.cancel(nil)
	return a.body.Close()
}
