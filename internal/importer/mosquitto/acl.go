package mosquitto

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/importer"
)

// An aclFile has the rules of an acl_file.
type aclFile struct {
	anonymous, patterns []rule
	// names lists the users that have a block, in the order of the file.
	names  []string
	blocks map[string][]rule
}

// A rule is one topic or pattern line. It is a deny rule if it allows neither reading nor writing.
type rule struct {
	filter      string
	read, write bool
	at          importer.Position
}

func (r rule) denies() bool { return !r.read && !r.write }

// readACL returns the file that an option names, or nil if the option is not set.
func (c *conversion) readACL(o *option) (*aclFile, error) {
	if o == nil {
		return nil, nil
	}
	path := c.locate(o)
	if c.aclFiles[path] != nil {
		return c.aclFiles[path], nil
	}
	file, err := c.parseACL(path, c.readNamed(o, path))
	c.aclFiles[path] = file
	return file, err
}

func (c *conversion) parseACL(path, text string) (*aclFile, error) {
	file := &aclFile{blocks: map[string][]rule{}}
	user := ""
	for at, line := range lines(path, text) {
		keyword, rest := cutWord(line)
		switch {
		case keyword != "user" && keyword != "topic" && keyword != "pattern":
			return nil, at.Errorf("this is not a line of an ACL file; start it with user, topic, pattern or #")
		case rest == "":
			return nil, at.Errorf("%s has no value; write one after a space, or remove the line", keyword)
		case keyword == "user":
			user = rest
			continue
		}
		r, err := parseRule(at, rest)
		switch {
		case err != nil:
			return nil, err
		case !c.canCarryOver(r, keyword == "pattern"):
		case keyword == "pattern":
			file.patterns = append(file.patterns, r)
		case user == "":
			file.anonymous = append(file.anonymous, r)
		default:
			if file.blocks[user] == nil {
				file.names = append(file.names, user)
			}
			file.blocks[user] = append(file.blocks[user], r)
		}
	}
	return file, nil
}

// parseRule reads what follows topic or pattern. As in Mosquitto, only a space ends the access word.
func parseRule(at importer.Position, text string) (rule, error) {
	access, filter, hasAccess := strings.Cut(text, " ")
	if !hasAccess {
		access, filter = "readwrite", text
	}
	r := rule{filter: strings.Trim(filter, blanks), at: at}
	switch access {
	case "read":
		r.read = true
	case "write":
		r.write = true
	case "readwrite":
		r.read, r.write = true, true
	case "deny":
	default:
		return r, at.Errorf("%.40q is not a kind of access; write read, write, readwrite or deny before a topic that has a space", access)
	}
	if !isValidFilter(r.filter) {
		return r, at.Errorf("%.100q is not a topic filter; make + a whole level and # the last one, and put a comment on a line of its own", r.filter)
	}
	return r, nil
}

// canCarryOver reports whether a rule has a counterpart, and adds a note if it has none.
func (c *conversion) canCarryOver(r rule, isPattern bool) bool {
	// A deny rule that is left out would let its topic through.
	rank := importer.Warning
	if r.denies() {
		rank = importer.Unresolved
	}
	switch {
	case firstLevel(r.filter) == "$share": // Mosquitto checks a shared subscription's messages by their own topics.
	case !utf8.ValidString(r.filter) || strings.ContainsFunc(r.filter, unicode.IsControl):
		c.Top.Note(rank, r.at, "this rule is left out: it has a tab, a control character or text that is not UTF-8, so in Mosquitto it matches no topic")
	case strings.TrimSpace(r.filter) != r.filter || len(r.filter) > maxFilter:
		c.Top.Note(importer.Unresolved, r.at, "this rule is left out: it is too long, or has an unusual space at one end; write it by hand")
	case isReserved(r.filter):
		c.Top.Note(importer.Unresolved, r.at, "this rule is left out: Trestle uses names that start with %s itself; move the clients to other topics", firstLevel(r.filter))
	case !isPattern && hasPlaceholder(r.filter):
		c.Top.Note(rank, r.at, "this rule is left out: in a topic line, Mosquitto takes %%c and %%u as plain text, which no rule of Trestle can match; "+
			"if it is meant for each client, make it a pattern line and import again")
	default:
		return true
	}
	return false
}

// checkUserName returns an error that continues a sentence about the name, if no [[user]] can have it.
func checkUserName(user string) error {
	switch {
	case strings.Contains(user, "${"):
		return errors.New("contains ${, which reads as a variable; add it with trestle users add")
	case strings.TrimSpace(user) != user:
		return errors.New("has an unusual space at one end; rename the user")
	}
	return auth.CheckName(user)
}
