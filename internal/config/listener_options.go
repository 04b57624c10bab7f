package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols"
)

const proxyOption = "proxy_protocol"

// These are the values of Listener.ClientCert.
const (
	ClientCertRequired = "required"
	ClientCertOptional = "optional"
	ClientCertNone     = "none"
)

// These bound max_record_size. TLS has no smaller fragment length, and no larger record.
const (
	minRecordSize = 512
	maxRecordSize = 16384
)

// SocketOptions are those of a Listener that apply before a connection's protocol is known.
type SocketOptions struct {
	// Proxy means that each connection starts with a PROXY protocol header.
	Proxy bool
	// ClientCert is empty where tls.require_client_cert decides.
	ClientCert    string
	LegacyCiphers bool
	// MaxRecordSize is in bytes, or 0 for no limit.
	MaxRecordSize int
}

// A listenerOption is a key of a listener's query, with its value as text. That is empty if the option is not set.
type listenerOption struct {
	key
	text     string
	needsTLS bool
}

func (l *Listener) options() []listenerOption {
	flag := func(isSet bool) string {
		if isSet {
			return "true"
		}
		return ""
	}
	recordSize := ""
	if l.MaxRecordSize != 0 {
		recordSize = strconv.Itoa(l.MaxRecordSize)
	}
	rules := &l.Rules
	return []listenerOption{
		{scalar(proxyOption, &l.Proxy, boolean), flag(l.Proxy), false},
		{scalar("client_cert", &l.ClientCert, oneOf(ClientCertRequired, ClientCertOptional, ClientCertNone)), l.ClientCert, true},
		{scalar("certificate_role", &rules.CertificateRole, text(parseRoleName)), rules.CertificateRole, true},
		{scalar("anonymous_role", &rules.AnonymousRole, text(parseRoleName)), rules.AnonymousRole, false},
		{scalar("mount", &rules.Mount, text(name.ParseMount)), string(rules.Mount), false},
		{scalar("legacy_ciphers", &l.LegacyCiphers, boolean), flag(l.LegacyCiphers), true},
		{scalar("max_record_size", &l.MaxRecordSize, integer(minRecordSize, maxRecordSize)), recordSize, true},
	}
}

// query returns the options that are set, as they stand behind an address.
func (l Listener) query() string {
	var parts []string
	for _, o := range l.options() {
		if o.text != "" {
			parts = append(parts, o.name+"="+strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(o.text)))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return "?" + strings.Join(parts, "&")
}

var optionName = regexp.MustCompile(`(^|&)[^=&]*`)

// parseQuery sets the options of a listener whose scheme is known.
func (l *Listener) parseQuery(query string) error {
	// Names are compared in lower case, so two that differ only in case are the same option.
	query = optionName.ReplaceAllStringFunc(query, strings.ToLower)
	// A plus sign stays one, since a mount with that wildcard must be refused and not get a space in its place.
	given, err := url.ParseQuery(strings.ReplaceAll(query, "+", "%2B"))
	if err != nil || len(given) == 0 || strings.Contains(query, "?") {
		return errors.New("has options that cannot be read; write them as in ?client_cert=required&certificate_role=sensor")
	}
	options := l.options()
	var known []string
	for _, o := range options {
		known = append(known, o.name)
	}
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		at := slices.Index(known, typed)
		switch {
		case at < 0:
			return fmt.Errorf("has an unknown option %.40q; use %s", typed, alternatives(known))
		case len(given[typed]) > 1:
			return fmt.Errorf("has the option %s twice; remove one", known[at])
		case options[at].needsTLS && !l.TLS:
			return fmt.Errorf("has the option %s, which needs TLS; use a TLS scheme, or remove the option", known[at])
		}
		if err := options[at].store(value{data: given[typed][0]}); err != nil {
			return fmt.Errorf("has an option %s that %w", known[at], err)
		}
	}
	return l.checkOptions()
}

func (l *Listener) checkOptions() error {
	isForClients := l.Scheme != protocols.HTTP.Name && l.Scheme != protocols.Bridge.Name
	switch {
	case l.Rules.Mount != "" && !isForClients:
		return errors.New("has a mount, which only a listener for clients takes; remove it")
	case l.Rules.AnonymousRole != "" && l.Scheme == protocols.Bridge.Name:
		return errors.New("has an anonymous_role, but a bridge must log in under its gateway's name; remove it")
	case l.Rules.CertificateRole != "" && l.ClientCert == ClientCertNone:
		return errors.New("has a certificate_role, but client_cert=none asks for no certificate; remove one of the two")
	}
	return nil
}
