package admin

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core"
)

var sortKeys = map[string]core.SortKey{"name": core.ByName, "depth": core.ByDepth, "age": core.ByAge, "rate": core.ByRate}

// isSorted reports whether a request asks for an order other than its list's own.
func (r *request) isSorted() bool { return r.query("sort") != "" || r.query("reverse") != "" }

// sort reads ?sort= and ?reverse=, and the cursor of a sorted list.
func (r *request) sort(after string, limit int) (core.Sort, error) {
	key, isKnown := sortKeys[r.query("sort")]
	if !isKnown && r.query("sort") != "" {
		return core.Sort{}, fmt.Errorf("sort is %.40q; it must be name, depth, age or rate", r.query("sort"))
	}
	reverse := r.query("reverse")
	if reverse != "" && reverse != "true" && reverse != "false" {
		return core.Sort{}, fmt.Errorf("reverse is %.40q; it must be true or false", reverse)
	}
	s := core.Sort{Key: key, Reverse: reverse == "true", Limit: limit}
	if after == "" {
		return s, nil
	}
	parts := strings.Split(after, ".")
	if len(parts) != 3 {
		return s, errBadAfter
	}
	value, valueErr := strconv.ParseInt(parts[0], 36, 64)
	text, textErr := base64.RawURLEncoding.DecodeString(parts[1])
	serial, serialErr := strconv.ParseUint(parts[2], 36, 64)
	if errors.Join(valueErr, textErr, serialErr) != nil {
		return s, errBadAfter
	}
	s.After = &core.Rank{Value: value, Name: string(text), Serial: serial}
	return s, nil
}

// rankedHits gives each entry the cursor that sort reads.
func rankedHits[F any](entries []core.Ranked[F]) []hit[F] {
	found := make([]hit[F], len(entries))
	for i, e := range entries {
		text := base64.RawURLEncoding.EncodeToString([]byte(e.Rank.Name))
		found[i] = hit[F]{e.Entry, strconv.FormatInt(e.Rank.Value, 36) + "." + text + "." + strconv.FormatUint(e.Rank.Serial, 36)}
	}
	return found
}
