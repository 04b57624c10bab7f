package mosquitto

import (
	"strings"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/importer"
)

// A passwordFile has the users of a password file who can log in at a gateway.
type passwordFile struct {
	names  []string
	logins map[string]login
}

type login struct {
	hash string
	at   importer.Position
}

// readPasswords returns the file that an option names, or nil if the option is not set.
func (c *conversion) readPasswords(o *option) *passwordFile {
	if o == nil {
		return nil
	}
	path := c.locate(o)
	if c.passwordFiles[path] == nil {
		c.passwordFiles[path] = c.parsePasswords(path, c.readNamed(o, path))
	}
	return c.passwordFiles[path]
}

func (c *conversion) parsePasswords(path, text string) *passwordFile {
	file := &passwordFile{logins: map[string]login{}}
	for at, line := range lines(path, text) {
		user, rest, hasColon := strings.Cut(line, ":")
		hash, _, _ := strings.Cut(rest, ":")
		user, hash = strings.Trim(user, blanks), strings.Trim(hash, blanks)
		earlier, isRepeated := file.logins[user]
		nameErr, hashErr := checkUserName(user), auth.CheckHash(hash)
		switch {
		case !hasColon || user == "" || hash == "":
			c.Top.Note(importer.Warning, at, "this line is left out, as it is by Mosquitto, because it is not NAME:HASH")
		case !strings.HasPrefix(hash, "$"):
			c.Top.Note(importer.Warning, at, "user %.100q is left out, as it is by a Mosquitto that has TLS, because its password is not hashed; "+
				"to keep it, run mosquitto_passwd for it and import again", user)
		case nameErr != nil:
			c.Top.Note(importer.Unresolved, at, "user %.100q is left out, because its name %v", user, nameErr)
		case hashErr != nil:
			c.Top.Note(importer.Unresolved, at, "user %.100q is left out, because its hash %v", user, hashErr)
		case !isRepeated:
			file.names = append(file.names, user)
			file.logins[user] = login{hash, at}
		case earlier.hash != hash:
			c.Top.Note(importer.Unresolved, at, "user %.100q has another hash on line %d, which the result uses; check that it is the right one", user, earlier.at.Line)
		}
	}
	return file
}

// hashOf returns "" for a user who is not in the file, which may be nil.
func (f *passwordFile) hashOf(user string) string {
	if f == nil {
		return ""
	}
	return f.logins[user].hash
}
