package activemq

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

var (
	// fileStores are the persistence adapters whose counterpart is a gateway's own folder.
	fileStores = []string{"kahaDB", "mKahaDB", "kahaDBStore", "levelDB", "amqPersistenceAdapter", "aMQPersistenceAdapter"}
	databases  = []string{"jdbcPersistenceAdapter", "journalPersistenceAdapterFactory", "journaledJDBC"}
)

const joinByDatabase = "gateways form a failover group only through one database in storage.url, and are otherwise separate"

var (
	// ownFolder matches a path that starts in the broker's installation, or where packages and images keep one broker's data.
	ownFolder = regexp.MustCompile(`^(\$\{(activemq\.(base|home|data|conf)|karaf\.(base|home|data|etc)|data)\}|/var/lib/activemq|/opt/(apache-)?activemq[\w.-]*|/tmp)(/|$)`)
	// otherFolder matches a path that does not start at the working directory.
	otherFolder = regexp.MustCompile(`^([/\\]|[A-Za-z]+:|[$#]\{)`)
	sharingWord = regexp.MustCompile(`(?i)\.\.|shared|\b(nfs|efs|nas|san)\b`)
)

// mayBeShared reports whether another broker may use the same folder. Only the machines' mounts could tell for certain.
func mayBeShared(folder string) bool {
	folder = strings.TrimPrefix(folder, "file:")
	return sharingWord.MatchString(folder) || otherFolder.MatchString(folder) && !ownFolder.MatchString(folder)
}

func (im *conversion) importStorage() {
	if im.milliseconds(im.broker, "offlineDurableSubscriberTimeout", -1) > 0 {
		im.unresolved(im.broker, "offlineDurableSubscriberTimeout now ends only MQTT sessions; a durable subscription keeps collecting, so bound it with limits.max_session_bytes")
	}
	kinds := slices.Concat(fileStores, databases)
	adapter := cmp.Or(im.broker.child("persistenceAdapter", kinds...), im.broker.child("persistenceFactory", kinds...))
	if adapter == nil && (im.fragment || im.broker.has("persistenceAdapter") || im.broker.has("persistenceFactory")) {
		return
	}
	t := im.Table("[storage]")
	t.Comments = append(t.Comments, "The gateway starts with an empty store, so drain the broker's queues before you stop it.")
	adapter.standsAt(t, "")
	if adapter != nil && slices.Contains(databases, adapter.kind) && adapter.has("dataSource") {
		im.importDatabase(t, adapter)
		return
	}
	// A database adapter without a data source keeps an embedded Derby in a folder.
	t.Comments = append(t.Comments, "A master and its slaves need one database in url instead, because gateways cannot share a folder.")
	t.Set("dir", "data")
	im.checkFolder(t, adapter)
	adapter.dismiss()
}

// checkFolder looks for signs that a store is the one folder of a master and its slaves. For a nil store it checks the default one.
func (im *conversion) checkFolder(t *importer.Table, store *bean) {
	at := cmp.Or(store, im.broker).at
	if !im.boolean(store, "useLock", true) {
		return
	}
	if store.has("locker") {
		t.Note(importer.Unresolved, at, "the store has a locker, so other brokers probably share its folder; %s", joinByDatabase)
		return
	}
	folders := []string{cmp.Or(im.filled(store, "directory"), im.filled(store, "dataDirectory"))}
	if folders[0] == "" {
		folders[0] = cmp.Or(im.filled(im.broker, "dataDirectory"), im.filled(im.broker, "dataDirectoryFile"))
	}
	for _, filtered := range store.children("filteredPersistenceAdapters", "filteredKahaDB") {
		folders = append(folders, im.filled(filtered.child("persistenceAdapter", fileStores...), "directory"))
	}
	i := slices.IndexFunc(folders, mayBeShared)
	if i >= 0 {
		t.Note(importer.Unresolved, at, "check whether another broker shares the folder %.200q; %s", folders[i], joinByDatabase)
	}
}

func (im *conversion) importDatabase(t *importer.Table, adapter *bean) {
	locker := adapter.child("locker", "lease-database-locker", "database-locker", "transact-database-locker")
	if locker != nil && locker.kind == "lease-database-locker" {
		t.Set("lease", duration(int64(im.count(locker, "lockAcquireSleepInterval", 10_000, 500, 3_600_000))))
	}
	locker.dismiss()
	statements := adapter.child("statements", "statements")
	if statements.has("tablePrefix") || statements.has("messageTableName") || statements.has("lockTableName") {
		im.unresolved(statements, "the names of the tables are not carried over; all gateways with one database form one failover group, so give a separate broker a database of its own")
	}
	statements.dismiss()

	address, ok := im.databaseURL(t, adapter, im.dataSource(adapter))
	if !ok {
		t.Disabled = true
		t.Set("url", "postgres://USER:PASSWORD@HOST/DATABASE")
		return
	}
	t.Set("url", address)
	if _, err := importer.Try("storage.url = " + importer.Quote(address)); err != nil {
		im.unresolved(adapter, "[storage] is commented out: %v; %s", err, joinByDatabase)
		t.Disabled = true
	}
}

// dataSource returns, by lower-case name, the properties of the bean that an adapter uses.
func (im *conversion) dataSource(adapter *bean) map[string]string {
	properties := map[string]string{}
	seen := map[*bean]bool{adapter: true, im.broker: true}
	// A pool may wrap the bean that has the address.
	pending := adapter.values("dataSource")
	for ; len(pending) > 0; pending = pending[1:] {
		b := pending[0].bean
		if b == nil || seen[b] {
			continue
		}
		seen[b] = true
		b.dismiss()
		properties["class"] += b.class
		for _, p := range b.properties {
			key := strings.ToLower(p.name)
			if databaseProperty.MatchString(key) || guardingOption.MatchString(key) {
				properties[key] = im.verbatim(b, p.name)
			}
			pending = append(pending, b.values(p.name)...)
		}
	}
	return properties
}

var (
	databaseProperty = regexp.MustCompile(`^(url|jdbcurl|servername|portnumber|port|databasename|datasourceclassname|user|username|password|connectionproperties)$`)
	// guardingOption matches the JDBC options that protect the connection or choose the tables.
	guardingOption = regexp.MustCompile(`(?i)ssl|tls|cert|trust|schema|searchpath|^options$`)
)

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
			return scheme + "://" + strings.Join(strings.Fields(host+"/"+properties["databasename"]), "")
		}
	}
	return ""
}

// jdbcOptions returns, by lower-case name, the options in a data source's address and beside it.
func jdbcOptions(query string, properties map[string]string) map[string]string {
	options := map[string]string{}
	for key, value := range properties {
		if guardingOption.MatchString(key) {
			options[key] = value
		}
	}
	for key, values := range parseOptions(strings.ReplaceAll(properties["connectionproperties"], ";", "&") + "&" + query) {
		options[strings.ToLower(key)] = values[0]
	}
	return options
}

func (im *conversion) databaseURL(t *importer.Table, adapter *bean, properties map[string]string) (string, bool) {
	address, query, _ := strings.Cut(jdbcURL(properties), "?")
	options := jdbcOptions(query, properties)
	user := strings.TrimSpace(cmp.Or(properties["username"], properties["user"], options["user"]))
	password := cmp.Or(properties["password"], options["password"])
	if hasPlaceholder(address + user) {
		im.noteUnfilled(adapter, "dataSource", address+user)
		return "", false
	}
	scheme, rest, _ := strings.Cut(address, ":")
	if !slices.Contains([]string{"postgresql", "mysql", "mariadb"}, scheme) {
		im.unresolved(adapter, "these files give no PostgreSQL, MySQL or MariaDB address for the store, so the gateway uses a folder; %s", joinByDatabase)
		return "", false
	}
	rest, hasHost := strings.CutPrefix(rest, "//")
	if !hasHost && !strings.Contains(rest, "/") {
		rest = "localhost/" + rest
	}
	login := url.UserPassword(user, password).String() + "@"
	switch {
	case user == "":
		login = ""
	case password == "":
		login = url.User(user).String() + "@"
	case isSecretUnknown(password):
		login = url.User(user).String() + ":" + im.secret(t, "url", adapter.at, password) + "@"
	}
	encryption := databaseTLS(scheme, options)
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if guardingOption.MatchString(key) {
			im.unresolved(adapter, "the database option %.80q is not carried over; add its counterpart to storage.url", key)
		}
	}
	return scheme + "://" + login + rest + encryption, true
}

// databaseTLS removes JDBC's TLS options from options, and returns the query string that means the same in storage.url.
func databaseTLS(scheme string, options map[string]string) string {
	take := func(key string) string {
		value := strings.ToLower(strings.TrimSpace(options[key]))
		if !hasPlaceholder(value) {
			delete(options, key)
		}
		return value
	}
	if scheme == "postgresql" {
		mode, ssl := take("sslmode"), take("ssl")
		if mode != "" || ssl == "true" {
			return "?sslmode=" + url.QueryEscape(cmp.Or(mode, "verify-full"))
		}
		return ""
	}
	mode, use, require := take("sslmode"), take("usessl"), take("requiressl")
	switch {
	case strings.HasPrefix(mode, "disable"), mode == "" && use == "false":
		return "?tls=false"
	case mode == "preferred", mode == "" && use != "true" && require != "true":
		return ""
	}
	return "?tls=true"
}
