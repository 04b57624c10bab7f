package activemq

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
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

var optionPrefix = regexp.MustCompile(`^((transport|socket|nested|wireFormat(\.(default|stomp|mqtt|amqp))?)\.)+`)

// takeOption removes an option under each of its prefixes, and returns its values.
func takeOption(options url.Values, name string) (values []string) {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if optionPrefix.ReplaceAllString(key, "") == name {
			values = append(values, strings.TrimSpace(options.Get(key)))
			options.Del(key)
		}
	}
	return values
}

// auditOptions reports the options that are left, by name only, because their values may be passwords.
func (im *conversion) auditOptions(b *bean, options url.Values) {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		name := optionPrefix.ReplaceAllString(key, "")
		d, isKnown := differentOptions[name]
		switch {
		case slices.Contains(harmlessOptions, name), d.isHarmless(options.Get(key)):
		case isKnown:
			im.noteAt(d.rank, b, b.at, "the option %.80s is not carried over; %s", key, d.advice)
		default:
			im.unresolved(b, "the option %.80q is not carried over; %s", key, unknownAdvice)
		}
	}
}
