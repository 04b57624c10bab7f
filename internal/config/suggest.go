package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxComparedLength is longer than any known name. It bounds the cost of a comparison.
const maxComparedLength = 64

const atTheTop = "at the top of the file, before any [table]"

var separators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")

// fold drops case and separators, so that maxHeaders, max-headers and MAX_HEADERS compare equal.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// activeMQNames maps ActiveMQ's names, folded, to the keys that have another name in Trestle.
var activeMQNames = map[string]string{
	"networkconnector":                "bridge",
	"networkconnectors":               "bridge",
	"uri":                             "peers",
	"messagettl":                      "network_ttl",
	"consumerttl":                     "network_ttl",
	"decreasenetworkconsumerpriority": "prefer_local",
	"dynamicallyincludeddestinations": "include",
	"staticallyincludeddestinations":  "static",
	"username":                        "user",
	"sslcontext":                      "tls",
	"compositequeue":                  "forward",
	"compositetopic":                  "forward",
	"forwardto":                       "to",
	"ttlceiling":                      "max_ttl",
	"zeroexpirationoverride":          "default_ttl",
	"inactivetimeoutbeforegc":         "idle_timeout",
	"backoffmultiplier":               "redelivery_multiplier",
	"needclientauth":                  "require_client_cert",
}

// distance returns the edit distance from typed to known, and whether known is near
// enough to suggest. A name from another table must be nearer than one from the same.
func distance(typed, known string, sameTable bool) (edits int, near bool) {
	if len(typed) > maxComparedLength {
		return 0, false
	}
	typed, known = fold(typed), fold(known)
	edits = levenshtein.ComputeDistance(typed, known)
	shorter := min(len(typed), len(known))
	contained := shorter >= 3 && (strings.Contains(known, typed) || strings.Contains(typed, known))
	allowed := len(known) / 4
	if sameTable {
		allowed = (max(len(typed), len(known)) + 2) / 3
	}
	return edits, contained || edits <= allowed
}

// A candidate is a known key or table that may be suggested for an unknown name.
type candidate struct {
	name string
	// parent is the table that contains the name.
	parent table
	// display is the name as a message shows it, with brackets for a table.
	display string
}

func candidates(tables []table) []candidate {
	var all []candidate
	top := tables[0]
	for _, t := range tables {
		if outer, inner, isNested := strings.Cut(t.name, "."); isNested {
			all = append(all, candidate{inner, table{name: outer}, t.header()})
		} else if t.name != "" {
			all = append(all, candidate{t.name, top, t.header()})
		}
		for _, k := range t.keys {
			all = append(all, candidate{k.name, t, k.name})
		}
	}
	return all
}

// nearest returns the best candidate for a name typed under t. In a tie, a key of t wins.
func nearest(tables []table, t table, typed string) (best candidate, found bool) {
	// The table [[role]] and the key roles differ by one letter, and the one that may stand under t is meant.
	for _, c := range candidates(tables) {
		if c.parent.name == t.name && strings.TrimSuffix(fold(typed), "s") == strings.TrimSuffix(fold(c.name), "s") {
			return c, true
		}
	}
	ours, isActiveMQName := activeMQNames[fold(typed)]
	if isActiveMQName && t.name != "storage" {
		typed = ours
	}
	bestScore := 0
	for _, c := range candidates(tables) {
		// Comparing with the full name too lets log_level match level under [log].
		for _, known := range []string{c.name, c.parent.path(c.name)} {
			edits, near := distance(typed, known, c.parent.name == t.name)
			if known != c.name && edits > 2 {
				continue
			}
			score := 2 * edits
			if c.parent.name != t.name {
				score++
			}
			if near && (!found || score < bestScore) {
				best, bestScore, found = c, score, true
			}
		}
	}
	return best, found
}

// explainUnknown says what to write instead of the unknown name under table t.
func explainUnknown(tables []table, t table, name string, v value) string {
	cause := fmt.Sprintf("unknown key %.80q", name)
	if v.isTable() || v.isTableList() {
		cause = fmt.Sprintf("unknown table %.80q", name)
	}
	if t.name != "" {
		cause += " under " + t.header()
	}
	for _, option := range new(Listener).options() {
		if fold(name) == fold(option.name) {
			return fmt.Sprintf(`%s; it belongs behind a listener's address, as in listen = ["mqtt+tls://0.0.0.0?%s=..."]`, cause, option.name)
		}
	}
	best, found := nearest(tables, t, name)
	switch {
	case !found && t.name == "":
		return fmt.Sprintf("%s; remove it, or use %s", cause, alternatives(append(keyNames(t), headers(tables)...)))
	case !found:
		return fmt.Sprintf("%s; remove it, or use %s", cause, alternatives(keyNames(t)))
	case best.name == name && v.isList() && !v.isTableList() && best.display != best.name:
		return fmt.Sprintf("%s; it belongs %s", cause, atTheTop)
	case best.display == name:
		return fmt.Sprintf("%s; it belongs %s", cause, validPlaces(tables, best.name))
	case best.parent.name == t.name || best.display != best.name:
		return fmt.Sprintf("%s; did you mean %s?", cause, best.display)
	default:
		return fmt.Sprintf("%s; did you mean %s? It belongs %s", cause, best.display, validPlaces(tables, best.name))
	}
}

// validPlaces lists the tables in which a key called name is allowed.
func validPlaces(tables []table, name string) string {
	var places []string
	for _, t := range tables {
		_, ok := t.key(name)
		if ok && t.name == "" {
			places = append(places, atTheTop)
		} else if ok {
			places = append(places, "under "+t.header())
		}
	}
	return alternatives(places)
}

func keyNames(t table) (names []string) {
	for _, k := range t.keys {
		names = append(names, k.name)
	}
	return names
}

func headers(tables []table) (names []string) {
	for _, t := range tables[1:] {
		names = append(names, t.header())
	}
	return names
}
