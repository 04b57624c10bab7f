// Package userfile reads the files of users that the command line imports or deletes: Mosquitto's password file, CSV
// with a header, and the API's JSON. Its errors name the line, and quote nothing from it, since any part of a line
// might be a password. It leaves the checks of names, roles and hashes to the gateway.
package userfile

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A User is an item of a request to the API.
type User struct {
	Name         string `json:"name"`
	Password     string `json:"password,omitempty"`
	PasswordHash string `json:"password_hash,omitempty"`
	KeepPassword bool   `json:"keep_password,omitempty"`
	Certificate  bool   `json:"certificate,omitempty"`
	// Roles is nil to keep those that the user has.
	Roles []string `json:"roles,omitzero"`
	// Line is where the user starts in its file.
	Line int `json:"-"`
}

// hashStart separates the name from the hash in Mosquitto's file. A colon alone may be part of a name.
const hashStart = ":$"

var errUnknownFormat = errors.New("line 1: the format is not known; give Mosquitto's password file with lines of NAME:HASH, " +
	`CSV whose first line is a header such as name,password,roles, or JSON such as {"items": [{"name": "d1"}]}`)

// Read returns the users of a file, of which there is at least one. It tells the format from the content.
func Read(content []byte) ([]User, error) { return read(content, false) }

// ReadNames is Read for a caller that needs only the names. It ignores other columns and fields, and also accepts a
// file with one name on each line.
func ReadNames(content []byte) ([]User, error) { return read(content, true) }

func read(content []byte, namesOnly bool) ([]User, error) {
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(content))
	if err != nil {
		return nil, err
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if at := strings.IndexAny(text, "\x00"+string(utf8.RuneError)); at >= 0 {
		return nil, fmt.Errorf("line %d: the text is not UTF-8; save the file as UTF-8", lineAt(text, at))
	}
	var users []User
	first, separator := firstLine(text), findSeparator(text)
	switch {
	case first == "":
	case strings.HasPrefix(first, "{"), strings.HasPrefix(first, "["):
		users, err = readJSON(text, namesOnly)
	case separator != 0:
		users, err = readCSV(text, separator, namesOnly)
	case strings.Contains(first, hashStart):
		users, err = readLines(text, parseMosquitto)
	case namesOnly:
		users, err = readLines(text, parseName)
	default:
		err = errUnknownFormat
	}
	if err == nil && len(users) == 0 {
		err = errors.New("there are no users in it")
	}
	return users, err
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func isBlankOrComment(line string) bool { return line == "" || line[0] == '#' }

func firstLine(text string) string {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if !isBlankOrComment(line) {
			return line
		}
	}
	return ""
}

func readLines(text string, parse func(line string) (User, error)) (users []User, _ error) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if isBlankOrComment(line) {
			continue
		}
		u, err := parse(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		u.Line = i + 1
		users = append(users, u)
	}
	return users, nil
}

func parseMosquitto(line string) (User, error) {
	name, rest, found := strings.Cut(line, hashStart)
	if !found {
		return User{}, errors.New("it is not NAME:HASH; if it has a plain password, hash that with mosquitto_passwd")
	}
	return User{Name: name, PasswordHash: "$" + rest}, nil
}

func parseName(line string) (User, error) {
	if strings.ContainsAny(line, ",;\t") || strings.Contains(line, hashStart) {
		return User{}, errors.New("it has more than a name; give one name on each line, or start the file with a CSV header such as name,password")
	}
	return User{Name: line}, nil
}

// columns maps the headings that a CSV file may have to the API's fields.
var columns = map[string]string{
	"name": "name", "user": "name", "username": "name", "password": "password", "password_hash": "password_hash",
	"roles": "roles", "role": "roles", "certificate": "certificate",
}

func columnOf(heading string) string { return columns[strings.ToLower(strings.TrimSpace(heading))] }

func newCSVReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	return reader
}

// findSeparator returns the separator with which the first row has a column of names, or 0 if there is none.
func findSeparator(text string) rune {
	for _, separator := range ",;\t" {
		header, err := newCSVReader(text, separator).Read()
		if err == nil && slices.ContainsFunc(header, func(heading string) bool { return columnOf(heading) == "name" }) {
			return separator
		}
	}
	return 0
}

func readCSV(text string, separator rune, namesOnly bool) (users []User, _ error) {
	reader := newCSVReader(text, separator)
	header, err := reader.Read()
	if err != nil {
		return nil, err
	}
	fields, err := parseHeader(header, namesOnly)
	if err != nil {
		line, _ := reader.FieldPos(0)
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return users, nil
		}
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(strings.Join(row, "")) == "" {
			continue
		}
		u, err := parseRow(row, fields, namesOnly)
		u.Line, _ = reader.FieldPos(0)
		if err == nil && slices.Equal(row, header) {
			err = errors.New("it repeats the header; remove it")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", u.Line, err)
		}
		users = append(users, u)
	}
}

// parseHeader returns the field of each column. An unknown heading is an error, because a misspelt "password" would
// otherwise give every user a generated one.
func parseHeader(header []string, namesOnly bool) ([]string, error) {
	fields := make([]string, len(header))
	for i, heading := range header {
		field := columnOf(heading)
		switch {
		case namesOnly && field != "name", strings.TrimSpace(heading) == "":
		case field == "":
			return nil, fmt.Errorf("column %d has an unknown heading; remove the column, or use name, password, password_hash, roles or certificate", i+1)
		case slices.Contains(fields, field):
			return nil, fmt.Errorf("column %d is a second column for %s; keep one", i+1, field)
		default:
			fields[i] = field
		}
	}
	return fields, nil
}

func parseRow(row, fields []string, namesOnly bool) (u User, _ error) {
	if len(row) != len(fields) {
		return u, fmt.Errorf("it has %d columns, and the header has %d; give every column, and put quotes around a value that contains the separator", len(row), len(fields))
	}
	for i, cell := range row {
		value := strings.TrimSpace(cell)
		switch fields[i] {
		case "name":
			u.Name = value
		case "password":
			if value != cell {
				return u, errors.New("the password starts or ends with a space; remove the space, or if it is part of the password, use JSON")
			}
			u.Password = value
		case "password_hash":
			u.PasswordHash = value
		case "roles":
			u.Roles = append([]string{}, strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" ,;", r) })...)
		case "certificate":
			switch strings.ToLower(value) {
			case "true", "yes", "1":
				u.Certificate = true
			case "false", "no", "0", "":
			default:
				return u, errors.New("certificate must be true, false or empty")
			}
		default:
			if value != "" && !namesOnly {
				return u, fmt.Errorf("column %d has a value but no heading; give it one, or remove it", i+1)
			}
		}
	}
	return u, nil
}

// readJSON reads {"items": [...]}, or the list alone.
func readJSON(text string, namesOnly bool) (users []User, _ error) {
	var whole json.RawMessage
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), &whole)); ok {
		return nil, fmt.Errorf("line %d: it is not valid JSON; check its quotes, commas and brackets", lineAt(text, max(int(syntax.Offset)-1, 0)))
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if !namesOnly {
		decoder.DisallowUnknownFields()
	}
	if !enterItems(decoder) {
		return nil, errors.New(`line 1: the JSON has no list of users; write it as {"items": [{"name": "d1"}]}`)
	}
	line, counted := 1, 0
	for decoder.More() {
		start := len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], ", \t\n"))
		line += strings.Count(text[counted:start], "\n")
		counted = start
		u := User{Line: line}
		if decoder.Decode(&u) != nil {
			return nil, fmt.Errorf("line %d: item %d has an unknown field or a value of the wrong type; a user has the texts name, password "+
				"and password_hash, the list roles, and certificate and keep_password, which are true or false", line, len(users)+1)
		}
		users = append(users, u)
	}
	return users, nil
}

// enterItems advances a decoder of valid JSON to the first user, and reports whether there is a list of users.
func enterItems(decoder *json.Decoder) bool {
	token, _ := decoder.Token()
	if token == json.Delim('[') {
		return true
	}
	for decoder.More() {
		key, _ := decoder.Token()
		if key == "items" {
			token, _ = decoder.Token()
			return token == json.Delim('[')
		}
		if decoder.Decode(new(json.RawMessage)) != nil {
			break
		}
	}
	return false
}
