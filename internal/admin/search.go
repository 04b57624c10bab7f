package admin

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

const mqttQueuePrefix = "$queue/"

// A search is what ?search= asks of a list. It ignores case, and the empty search matches everything.
//
// An entry matches if it contains the text, or if the text is a pattern for it. That is a filter in either spelling,
// or text in which a * inside a level stands for any characters.
type search struct {
	text string
	// glob has the parts between the stars, and is nil if the text has none.
	glob []string
	// filter is the zero Name unless the text is a filter. Without a prefix, it applies to queues and topics alike.
	filter    name.Name
	hasPrefix bool
	// badFilter says why text that has a wildcard is no filter.
	badFilter error
	wants     matchKind
	// buffers are reused for each entry, since a list may have millions. A search is therefore for one goroutine.
	buffers *searchBuffers
}

type searchBuffers struct{ spellings, lower []byte }

// A matchKind says which of the matches a pass over a list is for.
type matchKind uint8

const (
	anyMatch matchKind = iota
	exactMatch
	inexactMatch
)

func (r *request) search() search {
	typed := strings.TrimSpace(r.query("search"))
	s := search{text: strings.ToLower(typed), buffers: new(searchBuffers)}
	if strings.Contains(s.text, "*") {
		s.glob = strings.Split(s.text, "*")
	}
	levels := strings.FieldsFunc(s.text, func(c rune) bool { return c == '.' || c == '/' || c == ':' })
	if !slices.ContainsFunc(levels, func(level string) bool { return len(level) == 1 && strings.ContainsAny(level, "*>+#") }) {
		return s
	}
	filter, err := name.ParseTyped(typed)
	if err != nil {
		s.badFilter = fmt.Errorf("the search %.100q %w", typed, err)
		return s
	}
	s.filter = name.Name{Kind: filter.Kind, Path: strings.ToLower(filter.Path)}
	s.hasPrefix = name.HasPrefix(typed) || strings.HasPrefix(typed, name.MQTTPrefix) || strings.HasPrefix(typed, mqttQueuePrefix)
	return s
}

// matchesText is for an entry that has some texts, such as a client's id and its user.
func (s search) matchesText(texts ...string) bool {
	switch {
	case s.text == "":
		return true
	case s.equalsAny(texts):
		return s.wants != inexactMatch
	default:
		return s.wants != exactMatch && s.isInAny(s.glob, texts)
	}
}

// matchesName is for a destination.
func (s search) matchesName(n name.Name) bool {
	if s.text == "" {
		return true
	}
	all := s.spellingsOf(n)
	texts := all[:]
	if !strings.HasPrefix(s.text, name.MQTTPrefix) {
		texts = all[1:]
	}
	if s.equalsAny(texts) {
		return s.wants != inexactMatch
	}
	glob := s.glob
	if s.filter.Path != "" || s.badFilter != nil { // a * that is a whole level stands for one level only
		glob = nil
	}
	return s.wants != exactMatch && (s.isInAny(glob, texts) || s.covers(n))
}

// spellingsOf returns the ways to write a name, of which the first has name.MQTTPrefix. They last until the next call.
func (s search) spellingsOf(n name.Name) [5]string {
	b := s.buffers.spellings[:0]
	b = append(b, name.MQTTPrefix...)
	if n.Kind == name.Queue {
		b = append(b, mqttQueuePrefix...)
	}
	b = append(b, n.Path...)
	mqttEnd := len(b)
	b = n.Append(b)
	stompEnd := len(b)
	b = name.AppendDotted(b, n.Path)
	s.buffers.spellings = b
	all := message.View(b)
	return [...]string{all[:mqttEnd], all[len(name.MQTTPrefix):mqttEnd], all[mqttEnd:stompEnd], all[stompEnd:], n.Path}
}

func (s search) equalsAny(texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(text, s.text) })
}

func (s search) isInAny(glob, texts []string) bool {
	for _, text := range texts {
		text = s.lower(text)
		if strings.Contains(text, s.text) || matchesGlob(glob, text) {
			return true
		}
	}
	return false
}

// lower is strings.ToLower without an allocation. Its result lasts until the next call.
func (s search) lower(text string) string {
	b := s.buffers.lower[:0]
	for _, c := range text {
		b = utf8.AppendRune(b, unicode.ToLower(c))
	}
	s.buffers.lower = b
	return message.View(b)
}

// covers lets a leading wildcard match names that start with $ too, since the list shows those.
func (s search) covers(n name.Name) bool {
	if s.filter.Path == "" {
		return false
	}
	n.Path = s.lower(n.Path)
	if !s.hasPrefix {
		n.Kind = s.filter.Kind
	}
	return s.filter.Covers(n.Unhidden(s.filter))
}

// matchesGlob reports whether text is the parts, in order, with anything between them.
func matchesGlob(parts []string, text string) bool {
	if parts == nil {
		return false
	}
	rest, found := strings.CutPrefix(text, parts[0])
	for i := 1; found && i < len(parts)-1; i++ {
		_, rest, found = strings.Cut(rest, parts[i])
	}
	return found && strings.HasSuffix(rest, parts[len(parts)-1])
}

// exactPrefix marks the cursor of a page that has ended among the exact matches.
const exactPrefix = "exact:"

// A hit is an entry of a list, with the cursor that continues behind it.
type hit[F any] struct {
	entry  F
	cursor string
}

func hits[F any](entries []F, cursor func(F) string) []hit[F] {
	found := make([]hit[F], len(entries))
	for i, entry := range entries {
		found[i] = hit[F]{entry, cursor(entry)}
	}
	return found
}

// A finder returns up to limit entries of a list that match a search, from behind a cursor.
type finder[F any] func(s search, after string, limit int) ([]hit[F], error)

// searched returns the page of a list that ?search=, ?after= and ?limit= ask for. Exact matches come before all others.
func searched[F, T any](r *request, find finder[F], item func(F) T) (page[T], error) {
	limit, err := r.limit()
	if err != nil {
		return page[T]{}, err
	}
	s, after := r.search(), r.query("after")
	var found []hit[F]
	if s.text != "" && (after == "" || strings.HasPrefix(after, exactPrefix)) {
		s.wants = exactMatch
		found, err = find(s, strings.TrimPrefix(after, exactPrefix), limit+1)
		for i := range found {
			found[i].cursor = exactPrefix + found[i].cursor
		}
		after = ""
	}
	if err == nil && len(found) <= limit {
		s.wants = inexactMatch
		var rest []hit[F]
		rest, err = find(s, after, limit+1-len(found))
		found = append(found, rest...)
	}
	if err != nil {
		return page[T]{}, err
	}
	return paged(found, limit, func(h hit[F]) T { return item(h.entry) }, func(h hit[F]) string { return h.cursor }), nil
}

// searchedNames is searched for a list of destinations. It refuses a filter that mixes the spellings, unless a name
// contains that very text.
func searchedNames[F, T any](r *request, find finder[F], item func(F) T) (page[T], error) {
	p, err := searched(r, find, item)
	if err == nil && len(p.Items) == 0 && r.query("after") == "" {
		err = r.search().badFilter
	}
	return p, err
}
