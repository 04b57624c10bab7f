package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/auth"
)

const (
	// maxBulkBytes limits a request that names many users.
	maxBulkBytes = 64 << 20
	// bulkReadTimeout is how long an admin may take to send such a request.
	bulkReadTimeout = 5 * time.Minute
)

type user struct {
	Name string `json:"name"`
	// Source is "store" or "file".
	Source string   `json:"source"`
	Roles  []string `json:"roles"`
	// Login is "password" or "certificate".
	Login    string `json:"login"`
	Changed  int64  `json:"changed,omitempty"`
	Shadowed bool   `json:"shadowed,omitempty"`
	Sessions int    `json:"sessions"`
}

func listUsers(r *request) (any, error) {
	list := r.Users.List
	switch r.query("source") {
	case "", "store":
	case "file":
		list = r.Users.ListFile
	default:
		return nil, errors.New("source must be store or file")
	}
	role := r.query("role")
	find := func(s search, first string, limit int) (found []hit[auth.Entry], _ error) {
		if first != "" {
			first += "\x00"
		}
		for e := range list(first) {
			if s.matchesText(e.Name) && (role == "" || slices.Contains(e.Roles, role)) {
				found = append(found, hit[auth.Entry]{e, e.Name})
			}
			if len(found) == limit {
				break
			}
		}
		return found, nil
	}
	found, err := searched(r, find, r.userOf)
	if err != nil {
		return nil, err
	}
	return struct {
		page[user]
		// Stored counts all stored users, and Roles has the names that they can be given.
		Stored int      `json:"stored"`
		Roles  []string `json:"roles"`
	}{
		found, r.Users.Stored.Count(), append([]string{}, r.Users.Directory().RoleNames()...),
	}, nil
}

func (r *request) userOf(e auth.Entry) user {
	u := user{
		Name: e.Name, Source: "store", Roles: append([]string{}, e.Roles...), Login: "password",
		Changed: e.Changed, Shadowed: e.IsShadowed, Sessions: r.Broker.Admin().CountSessionsOf(e.Name),
	}
	if e.Source == access.File {
		u.Source = "file"
	}
	if !e.HasPassword {
		u.Login = "certificate"
	}
	return u
}

// author names the operator in the log of changes.
func (r *request) author() string {
	return cmp.Or(r.operator.User, "an anonymous client at "+r.RemoteAddr)
}

// A userChange is an auth.Change, as a request spells it.
type userChange struct {
	Name         string   `json:"name"`
	Password     string   `json:"password"`
	PasswordHash string   `json:"password_hash"`
	KeepPassword bool     `json:"keep_password"`
	Certificate  bool     `json:"certificate"`
	Roles        []string `json:"roles"`
}

// A userResult is an auth.Result, as a response spells it.
type userResult struct {
	Name     string `json:"name"`
	Password string `json:"password,omitempty"`
	Created  bool   `json:"created"`
}

// decodeUsers is decode for a body that may be long, and may hold passwords. The decoder's own errors quote pieces of
// the body, which must reach neither the answer nor the log.
func (r *request) decodeUsers(into any, fields string) error {
	// If this fails, the server's shorter deadline applies.
	_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(bulkReadTimeout))
	r.clearWriteDeadline()
	err := r.decode(into, maxBulkBytes)
	if err == nil || statusOf(err) != http.StatusBadRequest {
		return err
	}
	cause := "it is incomplete, has an unknown field, or has more after the object"
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		cause = fmt.Sprintf("it is not valid JSON near byte %d", syntax.Offset)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		cause = fmt.Sprintf("the value near byte %d has the wrong type", mismatch.Offset)
	}
	return fmt.Errorf("the request's body must be one JSON object with the fields %s: %s", fields, cause)
}

func putUsers(r *request) (any, error) {
	var want struct {
		Items        []userChange `json:"items"`
		OnlyNew      bool         `json:"only_new"`
		OnlyExisting bool         `json:"only_existing"`
	}
	const fields = "items (each with name, password, password_hash, keep_password, certificate or roles), only_new or only_existing"
	if err := r.decodeUsers(&want, fields); err != nil {
		return nil, err
	}
	changes := make([]auth.Change, len(want.Items))
	for i, item := range want.Items {
		changes[i] = auth.Change{
			Name: item.Name, Password: item.Password, PasswordHash: item.PasswordHash, KeepPassword: item.KeepPassword,
			Certificate: item.Certificate, Roles: item.Roles, MustExist: want.OnlyExisting,
		}
	}
	results, err := r.Users.Put(r.Context(), r.author(), changes, want.OnlyNew)
	items := make([]userResult, len(results))
	for i, result := range results {
		items[i] = userResult(result)
	}
	return map[string]any{"items": items}, err
}

func deleteUsers(r *request) (any, error) {
	var want struct {
		Name           string   `json:"name"`
		Names          []string `json:"names"`
		DeleteSessions bool     `json:"delete_sessions"`
	}
	if err := r.decodeUsers(&want, "name, names or delete_sessions"); err != nil {
		return nil, err
	}
	if want.Name != "" {
		want.Names = append(want.Names, want.Name)
	}
	if len(want.Names) == 0 {
		return nil, errors.New("give the field name, or for several users the field names")
	}
	names := slices.Compact(slices.Sorted(slices.Values(want.Names)))
	if err := r.Users.Delete(r.author(), names); err != nil {
		return nil, err
	}
	result := struct {
		Count           int `json:"count"`
		SessionsDeleted int `json:"sessions_deleted"`
		SessionsLeft    int `json:"sessions_left"`
	}{Count: len(names)}
	// The sessions under a name that the file has taken over are that user's.
	names = slices.DeleteFunc(names, func(name string) bool { return r.Users.Directory().Lookup(name) != nil })
	var err error
	if want.DeleteSessions {
		result.SessionsDeleted, err = r.Broker.Admin().DeleteSessionsOf(r.Context(), names)
	}
	for _, name := range names {
		result.SessionsLeft += r.Broker.Admin().CountSessionsOf(name)
	}
	return result, err
}
