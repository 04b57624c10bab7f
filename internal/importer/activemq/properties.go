package activemq

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/trestle-mq/trestle/internal/importer"
)

// propertySpaces are the characters that Java's properties files count as white space.
const propertySpaces = " \t\f"

// A pair is one entry of a properties file.
type pair struct {
	key, value string
	at         importer.Position
}

// readProperties reads the properties file at a location.
func (im *conversion) readProperties(location, from string) ([]pair, error) {
	path, text, err := im.readFile(location, from)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(path, ".xml") {
		return nil, importer.Position{File: path}.Errorf("properties in XML are not read; write them as name=value lines")
	}
	return parseProperties(path, text.Content)
}

// asUTF8 reads bytes that are not UTF-8 as Latin-1, which is Java's own encoding for such files.
func asUTF8(content string) string {
	if utf8.ValidString(content) {
		return content
	}
	decoded, _ := charmap.ISO8859_1.NewDecoder().String(content) // Every byte is a character of Latin-1.
	return decoded
}

// parseProperties returns a file's entries in order. Of those with one key it returns the last, as Java does.
func parseProperties(file, content string) ([]pair, error) {
	lines := strings.Split(asUTF8(content), "\n")
	byKey := map[string]pair{}
	for next := 0; next < len(lines); {
		at := importer.Position{File: file, Line: next + 1}
		line, count := logicalLine(lines[next:])
		next += count
		if line == "" {
			continue
		}
		rawKey, rawValue := splitProperty(line)
		key, keyErr := unescapeProperty(rawKey)
		value, valueErr := unescapeProperty(rawValue)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return nil, at.Errorf("%w", err)
		}
		byKey[key] = pair{key, value, at}
	}
	pairs := make([]pair, 0, len(byKey))
	for _, p := range byKey {
		pairs = append(pairs, p)
	}
	slices.SortFunc(pairs, func(a, b pair) int { return a.at.Line - b.at.Line })
	return pairs, nil
}

// logicalLine joins the first line with those that continue it, and says how many it took. A comment gives "".
func logicalLine(lines []string) (line string, count int) {
	var joined strings.Builder
	for _, part := range lines {
		count++
		part = strings.TrimLeft(part, propertySpaces)
		if count == 1 && (strings.HasPrefix(part, "#") || strings.HasPrefix(part, "!")) {
			break
		}
		backslashes := len(part) - len(strings.TrimRight(part, `\`))
		joined.WriteString(part[:len(part)-backslashes%2])
		if backslashes%2 == 0 {
			break
		}
	}
	return joined.String(), count
}

// splitProperty ends the key at the first =, : or space that is not escaped.
func splitProperty(line string) (key, value string) {
	end := 0
	for end < len(line) && !strings.ContainsRune("=:"+propertySpaces, rune(line[end])) {
		if line[end] == '\\' {
			end++
		}
		end++
	}
	end = min(end, len(line))
	value = strings.TrimLeft(line[end:], propertySpaces)
	if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
		value = strings.TrimLeft(value[1:], propertySpaces)
	}
	return line[:end], value
}

var (
	propertyEscapes  = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f'}
	errUnicodeEscape = errors.New(`\u is not followed by four hexadecimal digits; write a plain backslash as \\`)
)

func unescapeProperty(text string) (string, error) {
	// The result is gathered in UTF-16, because two \u escapes may be the halves of one character.
	var units []uint16
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		if runes[i] != '\\' || i+1 == len(runes) {
			units = utf16.AppendRune(units, runes[i])
			continue
		}
		i++
		if runes[i] != 'u' {
			units = utf16.AppendRune(units, cmp.Or(propertyEscapes[runes[i]], runes[i]))
			continue
		}
		if i+4 >= len(runes) {
			return "", errUnicodeEscape
		}
		unit, err := strconv.ParseUint(string(runes[i+1:i+5]), 16, 16)
		if err != nil {
			return "", errUnicodeEscape
		}
		units = append(units, uint16(unit))
		i += 4
	}
	return string(utf16.Decode(units)), nil
}
