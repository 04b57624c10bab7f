package admin

import (
	"cmp"
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/auth"
)

// maxBulkBytes limits a request that names many users.
const maxBulkBytes = 64 << 20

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
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	list := r.Users.List
	switch r.query("source") {
	case "", "store":
	case "file":
		list = r.Users.ListFile
	default:
		return nil, errors.New("source must be store or file")
	}
	first, role, matches := r.query("after"), r.query("role"), r.searcher()
	if first != "" {
		first += "\x00"
	}
	var found []auth.Entry
	for e := range list(first) {
		if matches(e.Name) && (role == "" || slices.Contains(e.Roles, role)) {
			found = append(found, e)
		}
		if len(found) > limit {
			break
		}
	}
	return struct {
		page[user]
		// Stored counts all stored users, and Roles has the names that they can be given.
		Stored int      `json:"stored"`
		Roles  []string `json:"roles"`
	}{
		paged(found, limit, r.userOf, func(e auth.Entry) string { return e.Name }),
		r.Users.Stored.Count(), append([]string{}, r.Users.Directory().RoleNames()...),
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

func putUsers(r *request) (any, error) {
	var want struct {
		Items   []userChange `json:"items"`
		OnlyNew bool         `json:"only_new"`
	}
	if err := r.decode(&want, maxBulkBytes); err != nil {
		return nil, err
	}
	changes := make([]auth.Change, len(want.Items))
	for i, item := range want.Items {
		changes[i] = auth.Change(item)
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
	if err := r.decode(&want, maxBulkBytes); err != nil {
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
