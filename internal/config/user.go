package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trestle-mq/trestle/internal/auth"
)

// maxRoleName is in bytes. A role's name is stored with each user that has it.
const maxRoleName = 128

// A User is a login with its rights. Variables in its password and hash are already expanded.
type User struct {
	auth.User
	// PasswordFile has its Password, which Config.ReadFiles fills in.
	PasswordFile string
}

func (d *decoder) userKeys(u *User) []key {
	return append([]key{
		required(scalar("name", &u.Name, text(parseUserName))),
		secret(scalar("password_hash", &u.PasswordHash, text(d.parseHash))),
		d.password(&u.Password),
		scalar("password_file", &u.PasswordFile, text(parseSecretPath)),
		list("roles", &u.Roles, text(parseRoleName)),
	}, rightsKeys(&u.Rights)...)
}

func roleKeys(r *auth.Role) []key {
	return append([]key{required(scalar("name", &r.Name, text(parseRoleName)))}, rightsKeys(&r.Rights)...)
}

// rightsKeys returns the keys that users and roles have in common.
func rightsKeys(r *auth.Rights) []key {
	return []key{
		list("publish", &r.Publish, text(parseRule)),
		list("subscribe", &r.Subscribe, text(parseRule)),
		list("deny", &r.Deny, text(parseRule)),
		scalar("admin", &r.Admin, boolean),
		scalar("monitor", &r.Monitor, boolean),
		scalar("bridge", &r.Bridge, boolean),
		scalar("publish_rate", &r.PublishRate, integer(0, maxCount)),
		scalar("max_connections", &r.MaxConnections, integer(0, maxCount)),
		scalar("max_subscriptions", &r.MaxSubscriptions, integer(0, maxCount)),
		scalar("max_sessions", &r.MaxSessions, integer(0, maxCount)),
		scalar("max_stored_bytes", &r.MaxStoredBytes, size(0, maxSize)),
	}
}

func parseUserName(s string) (string, error) {
	if strings.Contains(s, "${") {
		return "", errors.New("contains a variable, but variables are not expanded in a user name; write the name in full")
	}
	return s, auth.CheckName(s)
}

func parseRoleName(s string) (string, error) {
	if len(s) > maxRoleName || auth.CheckName(s) != nil || strings.Contains(s, ",") {
		return "", fmt.Errorf("is not a valid role name; use 1 to %d bytes of printable text, with no comma", maxRoleName)
	}
	return s, nil
}

func parseSecretPath(s string) (string, error) {
	if s == "" {
		return "", errors.New(`is empty; write the path of a file that holds the password, such as "pump-7.secret"`)
	}
	return parsePath(s)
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
