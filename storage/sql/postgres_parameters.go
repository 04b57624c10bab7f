package sql

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// serverSettings lists the server's settings that a URL may name directly. Any other goes in options, as with libpq.
var serverSettings = []string{
	"application_name", "client_encoding", "datestyle", "idle_in_transaction_session_timeout", "lock_timeout",
	"options", "role", "search_path", "statement_timeout", "synchronous_commit", "timezone",
}

// missingFeatures has libpq's parameters for what pgx cannot do, with the values that do not insist on it.
var missingFeatures = map[string][]string{
	"gssdelegation":      {"0"},
	"gssencmode":         {"disable", "prefer"},
	"load_balance_hosts": {"disable"},
	"sslcompression":     {"0", "1"},
}

var tlsVersions = map[string]uint16{
	"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
}

// applyParameters handles the parameters that pgx does not know. It would send them to the server, which refuses them.
func applyParameters(config *pgconn.Config) error {
	parameters := config.RuntimeParams
	parameters["application_name"] = cmp.Or(parameters["application_name"], parameters["fallback_application_name"], "trestle")
	delete(parameters, "fallback_application_name")
	if err := applyTCPParameters(config); err != nil {
		return err
	}
	if err := applyTLSVersions(config); err != nil {
		return err
	}
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		harmless, isMissing := missingFeatures[name]
		switch {
		case slices.Contains(harmless, parameters[name]):
			delete(parameters, name)
		case isMissing:
			return fmt.Errorf("has a value of %s that Trestle does not support; remove it, or use %s", name, strings.Join(harmless, " or "))
		case !slices.Contains(serverSettings, strings.ToLower(name)):
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("has %s, which Trestle does not support; remove it, or write a server setting as options=-c%%20NAME%%3DVALUE",
			describeParameters(unknown))
	}
	return nil
}

func applyTCPParameters(config *pgconn.Config) error {
	// These defaults are Go's own. As with libpq, 0 asks for the system's.
	enabled, idle, interval, count, userTimeout := 1, 15, 15, 9, 0
	for _, parameter := range []struct {
		name  string
		value *int
	}{
		{"keepalives", &enabled},
		{"keepalives_idle", &idle},
		{"keepalives_interval", &interval},
		{"keepalives_count", &count},
		{"tcp_user_timeout", &userTimeout},
	} {
		text, ok := config.RuntimeParams[parameter.name]
		if !ok {
			continue
		}
		delete(config.RuntimeParams, parameter.name)
		number, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return fmt.Errorf("has a bad %s; write a whole number, with no unit", parameter.name)
		}
		*parameter.value = int(number)
	}
	const systemDefault = -1
	dialer := net.Dialer{
		Timeout:   config.ConnectTimeout,
		Control:   withUserTimeout(userTimeout),
		KeepAlive: -1, // Without this, a KeepAliveConfig that is not enabled would mean Go's defaults.
		KeepAliveConfig: net.KeepAliveConfig{
			Enable:   enabled != 0,
			Idle:     time.Duration(cmp.Or(idle, systemDefault)) * time.Second,
			Interval: time.Duration(cmp.Or(interval, systemDefault)) * time.Second,
			Count:    cmp.Or(count, systemDefault),
		},
	}
	config.DialFunc = dialer.DialContext
	return nil
}

func applyTLSVersions(config *pgconn.Config) error {
	lowest, err := takeTLSVersion(config.RuntimeParams, "ssl_min_protocol_version")
	if err != nil {
		return err
	}
	highest, err := takeTLSVersion(config.RuntimeParams, "ssl_max_protocol_version")
	if err != nil {
		return err
	}
	attempts := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		attempts = append(attempts, fallback.TLSConfig)
	}
	for _, attempt := range attempts {
		if attempt != nil {
			attempt.MinVersion, attempt.MaxVersion = lowest, highest
		}
	}
	return nil
}

// takeTLSVersion removes a parameter, and returns the version that it names, or 0 for the default.
func takeTLSVersion(parameters map[string]string, name string) (uint16, error) {
	text := strings.ToLower(parameters[name])
	delete(parameters, name)
	version, known := tlsVersions[text]
	if text != "" && !known {
		return 0, fmt.Errorf("has a bad %s; choose TLSv1.2 or TLSv1.3", name)
	}
	return version, nil
}
