package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/internal/auth"
)

const maxUserName = 1024

// A User is a login with its permissions and limits. Variables in its password and hash are already expanded.
type User struct {
	auth.User
	// PublishRate is in messages per second. Zero means no limit.
	PublishRate int
}

func (d *decoder) userKeys(u *User) []key {
	return []key{
		required(scalar("name", &u.Name, text(parseUserName))),
		secret(scalar("password_hash", &u.PasswordHash, text(d.parseHash))),
		d.password(&u.Password),
		list("publish", &u.Publish, text(parseFilter)),
		list("subscribe", &u.Subscribe, text(parseFilter)),
		scalar("admin", &u.Admin, boolean),
		scalar("monitor", &u.Monitor, boolean),
		scalar("bridge", &u.Bridge, boolean),
		scalar("publish_rate", &u.PublishRate, integer(0, maxCount)),
	}
}

func parseUserName(s string) (string, error) {
	switch {
	case s == "" || len(s) > maxUserName:
		return "", fmt.Errorf("is not a valid user name; use 1 to %d bytes", maxUserName)
	case strings.Contains(s, "${"):
		return "", errors.New("contains a variable, but variables are not expanded in a user name; write the name in full")
	}
	return s, nil
}

func (d *decoder) parseHash(s string) (string, error) {
	hash, err := expand(s, d.getenv)
	if err != nil {
		return "", err
	}
	hash = strings.TrimSpace(hash)
	return hash, auth.CheckHash(hash)
}

// password returns the password key of a user or a bridge. Spaces and quotes are part of its value.
func (d *decoder) password(field *string) key {
	return verbatim(secret(scalar("password", field, func(v value) (string, error) {
		if _, err := text(anyText)(v); err != nil {
			return "", err
		}
		password, err := expand(v.text(), d.getenv)
		switch {
		case err != nil:
			return "", err
		case password == "":
			return "", errors.New("is empty; write a password, or remove the line")
		case len(password) > auth.MaxPassword:
			return "", fmt.Errorf("is too long; use at most %d bytes", auth.MaxPassword)
		}
		return password, nil
	})))
}
