package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/internal/auth"
)

const maxUserName = 1024

// A User is a login, its rights and its limits. Its secrets have their variables expanded.
type User struct {
	auth.User
	// PublishRate is in messages a second. 0 is no limit.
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
		return "", fmt.Errorf("cannot name a user; use 1 to %d bytes", maxUserName)
	case strings.Contains(s, "${"):
		return "", errors.New("holds a variable, which is expanded only in a password; write the name in full")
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

// password returns a key in which spaces and quotes count like any other character.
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
			return "", errors.New("is empty; write one, or remove the line")
		case len(password) > auth.MaxPassword:
			return "", fmt.Errorf("is too long; use at most %d bytes", auth.MaxPassword)
		}
		return password, nil
	})))
}
