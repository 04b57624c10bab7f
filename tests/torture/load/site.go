//go:build torture && linux

package load

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// A Site returns the address of the listener with a scheme, or "" while no gateway serves there.
type Site func(scheme string) string

// Metric returns the value of one series of /metrics.
func (s Site) Metric(series string) (float64, error) {
	address := s("http")
	if address == "" {
		return 0, errors.New("the site has no active gateway")
	}
	client := http.Client{Timeout: gatewaytest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + "/metrics")
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	_, rest, found := strings.Cut(string(text), "\n"+series+" ")
	if err != nil || !found {
		return 0, errors.Join(err, fmt.Errorf("/metrics has no %s", series))
	}
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}
