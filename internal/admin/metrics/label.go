package metrics

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// longestLabel is in bytes, before the digest of a label that was cut.
const longestLabel = 160

// label makes a user's text fit to print, and short. Different texts give different labels: what cannot
// be printed is percent-encoded, and so is the sign itself, and only a label that was cut is over longestLabel.
func label(text string) string {
	var out strings.Builder
	for rest := text; rest != "" && out.Len() <= longestLabel; {
		r, size := utf8.DecodeRuneInString(rest)
		if r == '%' || r == utf8.RuneError || !unicode.IsPrint(r) {
			out.WriteString(url.PathEscape(rest[:size]))
		} else {
			out.WriteRune(r)
		}
		rest = rest[size:]
	}
	if out.Len() <= longestLabel {
		return out.String()
	}
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s...%x", strings.ToValidUTF8(out.String()[:longestLabel], ""), digest[:16])
}
