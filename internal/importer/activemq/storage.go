package activemq

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// fileStores are the persistence adapters whose counterpart is a gateway's own folder.
var fileStores = []string{"kahaDB", "kahaDBPersistenceAdapter", "mKahaDB", "levelDB", "amqPersistenceAdapter"}

func (im *conversion) importStorage() {
	if !im.boolean(im.broker, "persistent", true) {
		im.note(im.broker, "a gateway always has a store; only non-persistent messages are not written to it")
	}
	for _, store := range fileStores {
		for _, e := range im.root.find(store) {
			e.handled = true
			im.note(e, "Trestle keeps its own store in storage.dir and cannot read <%s>; drain the queues before you migrate", store)
		}
	}
	adapters := slices.Concat(im.root.find("jdbcPersistenceAdapter"), im.root.find("journalPersistenceAdapterFactory"), im.root.find("journaledJDBC"))
	if len(adapters) == 0 {
		return
	}
	adapter := adapters[0]
	properties := im.dataSource(adapter)
	address, ok := im.databaseURL(adapter, properties)
	if !ok {
		adapter.handled = true
		return
	}
	t := im.Add("[storage]")
	t.Set("url", address)
	locker := adapter.first("locker", "lease-database-locker")
	if locker != nil {
		t.Set("lease", milliseconds(im.integer(locker, "lockAcquireSleepInterval", 10_000, 500, 3_600_000)))
	}
	if _, err := tryText("storage.url = ", address, ""); err != nil {
		im.note(adapter, "[storage] is commented out: %v", err)
		t.Disabled = true
	}
	im.note(adapter, "Trestle creates its own tables and cannot read ActiveMQ's; drain the queues before you migrate")
}

// dataSource returns, by lower-case name, the properties of the bean that an adapter uses.
func (im *conversion) dataSource(adapter *element) map[string]string {
	properties := map[string]string{}
	beans := im.beans(im.root, map[string]*element{})
	pending := append(adapter.all("dataSource", "bean"), beans[strings.TrimPrefix(adapter.trimmed("dataSource"), "#")])
	// A pool may wrap the bean that has the address.
	for len(pending) > 0 {
		e := pending[0]
		pending = pending[1:]
		if e == nil || e.handled {
			continue
		}
		e.visited, e.handled = true, true
		for _, a := range e.attributes {
			properties[strings.ToLower(a.name)] = a.value
		}
		key := cmp.Or(e.trimmed("name"), e.trimmed("key"))
		if key != "" {
			text := e.text
			inner := e.first("value")
			if inner != nil {
				text = inner.text
			}
			properties[strings.ToLower(key)] = cmp.Or(e.get("value"), strings.TrimSpace(string(text)))
		}
		pending = append(append(pending, e.children...), beans[e.trimmed("ref")], beans[e.trimmed("bean")])
	}
	return properties
}

func (im *conversion) beans(e *element, byID map[string]*element) map[string]*element {
	for _, child := range e.children {
		if child.name != "bean" {
			im.beans(child, byID)
			continue
		}
		id := cmp.Or(child.trimmed("id"), child.trimmed("name"))
		if id != "" {
			byID[id] = child
		}
	}
	return byID
}

// jdbcURL returns a data source's address, without "jdbc:", whether it is given whole or in parts.
func jdbcURL(properties map[string]string) string {
	whole := cmp.Or(properties["url"], properties["jdbcurl"])
	if whole != "" {
		return strings.TrimPrefix(strings.TrimSpace(whole), "jdbc:")
	}
	host := cmp.Or(properties["servername"], "localhost")
	port := cmp.Or(properties["portnumber"], properties["port"], "0")
	if port != "0" {
		host += ":" + port
	}
	for _, scheme := range []string{"postgresql", "mysql", "mariadb"} {
		if strings.Contains(strings.ToLower(properties["class"]+properties["datasourceclassname"]), scheme) {
			return scheme + "://" + host + "/" + properties["databasename"]
		}
	}
	return ""
}

func (im *conversion) databaseURL(adapter *element, properties map[string]string) (string, bool) {
	address, query, _ := strings.Cut(jdbcURL(properties), "?")
	scheme, rest, _ := strings.Cut(address, ":")
	if !slices.Contains([]string{"postgresql", "mysql", "mariadb"}, scheme) {
		im.note(adapter, "this file gives no PostgreSQL, MySQL or MariaDB address for the store, so the gateway uses a local folder; for a failover group, set storage.url")
		return "", false
	}
	rest, hasHost := strings.CutPrefix(rest, "//")
	if !hasHost && !strings.Contains(rest, "/") {
		rest = "localhost/" + rest
	}
	options := parseOptions(query)
	user := cmp.Or(properties["username"], properties["user"], options.Get("user"))
	password := cmp.Or(properties["password"], options.Get("password"))
	options.Del("user")
	options.Del("password")

	login := url.UserPassword(user, password).String() + "@"
	switch {
	case hasPlaceholder(user), hasPlaceholder(password), strings.HasPrefix(password, "ENC("):
		im.note(adapter, "the database's login is not in this file; put user:${DB_PASSWORD}@ before the host in storage.url, and set that variable")
		login = ""
	case user == "":
		login = ""
	case password == "":
		login = url.User(user).String() + "@"
	}
	encryption := databaseTLS(scheme, options)
	im.noteOptions(adapter, options)
	return scheme + "://" + login + rest + encryption, true
}

// databaseTLS removes JDBC's TLS options from options, and returns the query string that means the same in storage.url.
func databaseTLS(scheme string, options url.Values) string {
	take := func(key string) string {
		defer options.Del(key)
		return strings.ToLower(options.Get(key))
	}
	if scheme == "postgresql" {
		mode, ssl := take("sslmode"), take("ssl")
		if mode != "" || ssl == "true" {
			return "?sslmode=" + url.QueryEscape(cmp.Or(mode, "verify-full"))
		}
		return ""
	}
	mode, use, require := take("sslMode"), cmp.Or(take("useSSL"), take("useSsl")), take("requireSSL")
	switch {
	case strings.HasPrefix(mode, "disable"), mode == "" && use == "false":
		return "?tls=false"
	case mode == "preferred", mode == "" && use != "true" && require != "true":
		return ""
	}
	return "?tls=true"
}
