package activemq

import (
	"net/url"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// A uri is an ActiveMQ URI: either one address, or a composite such as static:(a,b).
type uri struct {
	scheme string
	// authority is the host and port, without any login.
	authority string
	parts     []uri
	options   url.Values
}

var compositeSchemes = []string{"static", "masterslave", "failover"}

// parseURI never fails. An invalid address is reported later, when package config parses it.
func parseURI(text string, depth int) uri {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	u := uri{scheme: strings.ToLower(scheme)}
	rest = strings.TrimSpace(strings.TrimPrefix(rest, "//"))
	if !slices.Contains(compositeSchemes, u.scheme) || depth == maxDepth {
		address, options, _ := strings.Cut(rest, "?")
		u.authority, _, _ = strings.Cut(address[strings.LastIndexByte(address, '@')+1:], "/")
		u.options = parseOptions(options)
		return u
	}
	end := strings.LastIndexByte(rest, ')')
	if end > 0 && rest[0] == '(' {
		u.options = parseOptions(strings.TrimPrefix(strings.TrimSpace(rest[end+1:]), "?"))
		rest = rest[1:end]
	}
	for _, part := range splitOutsideParentheses(rest) {
		if strings.TrimSpace(part) != "" {
			u.parts = append(u.parts, parseURI(part, depth+1))
		}
	}
	return u
}

func parseOptions(text string) url.Values {
	options := url.Values{}
	for option := range strings.SplitSeq(text, "&") {
		key, value, _ := strings.Cut(option, "=")
		if decoded, err := url.QueryUnescape(value); err == nil {
			value = decoded
		}
		key = strings.TrimSpace(key)
		if key != "" {
			options.Set(key, value)
		}
	}
	return options
}

func splitOutsideParentheses(text string) (parts []string) {
	depth, start := 0, 0
	for i, c := range text {
		switch {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == ',' && depth == 0:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

// flatten returns u and everything inside it.
func (u uri) flatten() []uri {
	all := []uri{u}
	for _, part := range u.parts {
		all = append(all, part.flatten()...)
	}
	return all
}

// protocol returns the scheme without its transport, such as +nio. For OpenWire it returns "tcp".
func (u uri) protocol() (protocol string, secure bool) {
	protocol, _, _ = strings.Cut(u.scheme, "+")
	secure = strings.HasSuffix(u.scheme, "ssl") || protocol == "wss"
	switch protocol {
	case "nio", "ssl", "auto":
		return "tcp", secure
	case "wss":
		return "ws", secure
	}
	return protocol, secure
}

// noteOptions reports unsupported options by name only, because their values may be passwords.
func (im *conversion) noteOptions(e *element, options ...url.Values) {
	var keys []string
	for _, values := range options {
		for key := range values {
			keys = append(keys, importer.Quote(key))
		}
	}
	slices.Sort(keys)
	if len(keys) > 0 {
		im.note(e, "Trestle has no counterpart for these options of the address: %s", strings.Join(slices.Compact(keys), ", "))
	}
}
