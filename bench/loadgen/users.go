//go:build linux

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// deviceRole must be in the gateway's configuration.
	deviceRole   = "device"
	usersPerCall = 50_000
)

// A login is a user's name and password. The zero login is that of a client which gives none.
type login struct {
	Name     string `json:"name"`
	Password string `json:"password"`
}

func (l *login) String() string { return l.Name }

func (l *login) Set(text string) error {
	var ok bool
	l.Name, l.Password, ok = strings.Cut(text, ":")
	if !ok {
		return errors.New("want NAME:PASSWORD")
	}
	return nil
}

// loginsFile has a line NAME:PASSWORD for each user that usersFill has added.
func loginsFile(o *options) string { return filepath.Join(o.dir, "logins") }

// usersFill stores -count users through Trestle's API, as the admin that -login names. It appends their generated
// passwords to loginsFile. Runs with different ids add different users.
func usersFill(o *options, r report) error {
	file, err := os.OpenFile(loginsFile(o), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	count := cmp.Or(o.count, 1_000_000)
	m := startGrowthMeter(o.pids)
	for first := 0; first < count; first += usersPerCall {
		added, err := addUsers(o, first, min(first+usersPerCall, count))
		if err != nil {
			return err
		}
		var lines []byte
		for _, l := range added {
			lines = fmt.Appendf(lines, "%s:%s\n", l.Name, l.Password)
		}
		if _, err := file.Write(lines); err != nil {
			return err
		}
	}
	m.recordTime(r, count)
	return file.Close()
}

// addUsers adds the users whose numbers are at least first and less than end, in one call.
func addUsers(o *options, first, end int) ([]login, error) {
	type item struct {
		Name  string   `json:"name"`
		Roles []string `json:"roles"`
	}
	var items []item
	for i := first; i < end; i++ {
		items = append(items, item{fmt.Sprintf("device-%d-%07d", o.run, i), []string{deviceRole}})
	}
	body, err := json.Marshal(map[string]any{"items": items, "only_new": true})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, "http://"+o.apiAddr+"/api/v1/users", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(o.login.Name, o.login.Password)
	client := http.Client{Timeout: max(time.Until(o.deadline), time.Millisecond)}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 300)) // the status alone will do
		return nil, fmt.Errorf("adding users: %s: %s", response.Status, reason)
	}
	var answer struct{ Items []login }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	if len(answer.Items) != len(items) {
		return nil, fmt.Errorf("the gateway has added %d of %d users", len(answer.Items), len(items))
	}
	return answer.Items, nil
}

// usersLogin has -count users, spread evenly over loginsFile, each connect and leave. The cost of a login includes
// that of its TCP connection.
func usersLogin(o *options, r report) error {
	content, err := os.ReadFile(loginsFile(o))
	if err != nil {
		return err
	}
	lines := strings.Fields(string(content))
	if len(lines) == 0 {
		return fmt.Errorf("%s has no login; run users-fill first", loginsFile(o))
	}
	count := min(cmp.Or(o.count, len(lines)), len(lines))
	visit := func(device mqtt) error {
		c, err := o.dial(device, o.pubAddr, device.login.Name, false, 64)
		if err != nil {
			return err
		}
		return hangUp(device, c)
	}
	m := startGrowthMeter(o.pids)
	err = inParallel(count, populators, func(_, i int) error {
		var device mqtt
		if err := device.login.Set(lines[i*len(lines)/count]); err != nil {
			return err
		}
		return visit(device)
	})
	if err != nil {
		return err
	}
	m.recordTime(r, count)
	r.round("logins_per_s", float64(count)/(now()-m.wall).Seconds())

	// A gateway that checked no password would look fast.
	name, _, _ := strings.Cut(lines[0], ":")
	if visit(mqtt{login: login{name, "wrong"}}) == nil {
		return errors.New("the gateway has accepted a wrong password")
	}
	return nil
}
