package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"mime"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	individual = "ack:client-individual"
	// A marker is sent behind what must not arrive.
	marker = "marker"
	mqtt5  = gatewaytest.MQTT5
)

var (
	numbers = gatewaytest.Numbers
	until   = gatewaytest.Until
	web     = &http.Client{Timeout: gatewaytest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	openAPI = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromFile("../../docs/openapi.json") })
	// answered has each route whose success a test has held against the OpenAPI file.
	answered sync.Map
)

type object = map[string]any

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait for disks and timers
	if m.Run() != 0 || flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String()+flag.Lookup("test.list").Value.String() != "" {
		return
	}
	for route := range admin.Rights() {
		if _, ok := answered.Load(route); !ok {
			log.Fatalf("no test has held an answer of %s against the OpenAPI file", route)
		}
	}
}

// An operator uses a gateway's API, and holds every answer, and every request that succeeds, against the OpenAPI file.
type operator struct {
	t       *testing.T
	address func() string
	header  http.Header
}

func operate(t *testing.T, g *gatewaytest.Gateway) *operator {
	return &operator{t, func() string { return g.Addr("http") }, http.Header{"Content-Type": {"application/json"}}}
}

// start makes the test parallel.
func start(t *testing.T, toml string) (*gatewaytest.Gateway, *operator) {
	t.Helper()
	t.Parallel()
	g := gatewaytest.Start(t, toml)
	return g, operate(t, g)
}

func (o *operator) with(key, value string) *operator {
	other := &operator{o.t, o.address, o.header.Clone()}
	other.header.Set(key, value)
	return other
}

// query spells a route's path with pairs of a key and a value.
func query(path string, pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Add(pairs[i], pairs[i+1])
	}
	return path + "?" + values.Encode()
}

// request takes a path under /api/v1 or an absolute one, and a body that is JSON already if it is a string.
func (o *operator) request(ctx context.Context, method, path string, body any) *http.Request {
	o.t.Helper()
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/" + path
	}
	text, ok := body.(string)
	if !ok && body != nil {
		text = string(must(json.Marshal(body)))
	}
	request := must(http.NewRequestWithContext(ctx, method, "http://"+o.address()+path, strings.NewReader(text)))
	request.Header = o.header.Clone()
	return request
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (o *operator) do(method, path string, body any) (code int, text []byte) {
	o.t.Helper()
	request := o.request(o.t.Context(), method, path, body)
	response, err := web.Do(request)
	if err != nil {
		o.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	if err != nil {
		o.t.Fatal(err)
	}
	o.conform(request, response, text)
	return response.StatusCode, text
}

func (o *operator) conform(request *http.Request, response *http.Response, text []byte) {
	o.t.Helper()
	route := request.Method + " " + request.URL.Path
	operation := must(openAPI()).Paths.Value(request.URL.Path).GetOperation(request.Method)
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	described := operation.Responses.Status(response.StatusCode)
	if described == nil || described.Value.Content[kind] == nil {
		o.t.Fatalf("%s answered %d as %s with %.300s, which the OpenAPI file lacks", route, response.StatusCode, kind, text)
	}
	fits := func(content *openapi3.MediaType, text []byte) {
		var value any
		if err := json.Unmarshal(text, &value); err != nil {
			o.t.Fatalf("%s: %v in %.300q", route, err, text)
		} else if err := content.Schema.Value.VisitJSON(value); err != nil {
			o.t.Fatalf("%s: %.2000v", route, err)
		}
	}
	if strings.HasSuffix(kind, "json") {
		fits(described.Value.Content[kind], text)
	}
	if response.StatusCode != http.StatusOK {
		return
	}
	answered.Store(route, true)
	if operation.RequestBody != nil {
		fits(operation.RequestBody.Value.Content["application/json"], must(io.ReadAll(must(request.GetBody()))))
	}
	for key := range request.URL.Query() {
		if operation.Parameters.GetByInAndName("query", key) == nil {
			o.t.Fatalf("%s: the OpenAPI file lacks the parameter %s", route, key)
		}
	}
}

func succeed[T any](o *operator, method, path string, body any) (answer T) {
	o.t.Helper()
	code, text := o.do(method, path, body)
	if err := json.Unmarshal(text, &answer); err != nil || code != http.StatusOK {
		o.t.Fatalf("%s %s answered %d with %.300s: %v", method, path, code, text, err)
	}
	return answer
}

func get[T any](o *operator, path string, pairs ...string) T {
	o.t.Helper()
	return succeed[T](o, http.MethodGet, query(path, pairs...), nil)
}

type pageOf[T any] struct {
	Items []T
	Next  string
}

// list gathers all of a list's pages.
func list[T any](o *operator, path string, pairs ...string) (all []T) {
	o.t.Helper()
	for p := get[pageOf[T]](o, path, pairs...); ; p = get[pageOf[T]](o, path, append(pairs[:len(pairs):len(pairs)], "after", p.Next)...) {
		all = append(all, p.Items...)
		if p.Next == "" {
			return all
		} else if len(p.Items) == 0 || len(all) > 100_000 {
			o.t.Fatalf("the pages of %s do not end", path)
		}
	}
}

// column returns one field of all of a list's items.
func (o *operator) column(key, path string, pairs ...string) (values []string) {
	o.t.Helper()
	for _, item := range list[object](o, path, pairs...) {
		values = append(values, fmt.Sprint(item[key]))
	}
	return values
}

func (o *operator) bodies(queue string, pairs ...string) []string {
	o.t.Helper()
	return o.column("body", "messages", append(pairs, "queue", queue)...)
}

// destination returns nil for one that is not listed.
func (o *operator) destination(name string) object {
	o.t.Helper()
	return append(list[object](o, "destinations", "name", name), nil)[0]
}

func (o *operator) post(path string, body any) object {
	o.t.Helper()
	return succeed[object](o, http.MethodPost, path, body)
}

// refused requires an error with this status that mentions something. With no body it is a GET.
func (o *operator) refused(path string, body any, status int, mention string) {
	o.t.Helper()
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	if code, text := o.do(method, path, body); code != status || !bytes.Contains(text, []byte(mention)) {
		o.t.Errorf("%s %s %.200v answered %d with %.300s, want %d and %q", method, path, body, code, text, status, mention)
	}
}

// begin makes a request beside the test. The channel gets the status and the body, or the failure.
func (o *operator) begin(ctx context.Context, method, path string, body any) <-chan string {
	request, done := o.request(ctx, method, path, body), make(chan string, 1)
	go func() {
		response, err := web.Do(request)
		if err != nil {
			done <- err.Error()
			return
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		done <- fmt.Sprintf("%d %s %v", response.StatusCode, text, err)
	}()
	return done
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// mismatch describes the first of the wanted fields that got lacks, or is empty.
func mismatch(got, want object) string {
	for key, value := range want {
		have, wanted := must(json.Marshal(got[key])), must(json.Marshal(value))
		if !bytes.Equal(have, wanted) {
			return fmt.Sprintf("%s is %.200s, want %.200s, in %.600s", key, have, wanted, must(json.Marshal(got)))
		}
	}
	return ""
}

func has(t *testing.T, got, want object) {
	t.Helper()
	if text := mismatch(got, want); text != "" {
		t.Error(text)
	}
}

// awaitDestination waits for some of its fields.
func (o *operator) awaitDestination(name string, want object) {
	o.t.Helper()
	until(o.t, fmt.Sprint(name, " to have ", want), func() bool { return mismatch(o.destination(name), want) == "" })
}
