//go:build databases

package format_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/testkit/databasetest"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/sql"
)

func TestKeptDumpsOpenWhole(t *testing.T) {
	t.Parallel()
	for _, kind := range databasetest.Kinds {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			server := databasetest.New(t, kind)
			dumps := dumpsFor(server)
			if *write != "" {
				dir := t.TempDir()
				eachFolder(t, newestFolders(t), func(gateway string, store storage.Store) {
					database := server.NewDatabase(t)
					copyRecords(t, store, database, gateway)
					must(t, os.WriteFile(filepath.Join(dir, gateway+".sql"), []byte(dump(t, server, database)), 0o600))
				})
				dumps.add(t, dir)
			}
			dumps.checkKept(t)
		})
	}
}

func dumpsFor(server *databasetest.Server) form {
	return form{strings.ToLower(server.Kind.String()), func(t *testing.T, archive []byte) (held kinds) {
		dir, urls := unpack(t, archive), map[string]string{}
		for _, gateway := range gatewaysIn(t, dir) {
			database := server.NewDatabase(t)
			for _, statement := range statements(string(read(t, filepath.Join(dir, gateway+".sql")))) {
				_, err := database.User.Exec(statement)
				must(t, err)
			}
			held, urls[gateway] = append(held, kindsInTable(t, database)...), database.URL
		}
		check(t, func(gateway string) string { return "--store=" + urls[gateway] }, gatewaysIn(t, dir), bridgedOnce)
		return held
	}}
}

func kindsInTable(t *testing.T, database *databasetest.Database) (held kinds) {
	rows, err := database.User.Query("SELECT k FROM trestle_records")
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var key []byte
		must(t, rows.Scan(&key))
		held = append(held, storage.ParseKey(key).Space)
	}
	must(t, rows.Err())
	return held
}

// copyRecords has this release make the tables and fill them. Unlike a restore, it keeps the store's identity.
func copyRecords(t *testing.T, from storage.Store, database *databasetest.Database, gateway string) {
	group, err := sql.Open(database.URL, sql.Options{Name: gateway, Member: gateway + "-1", Log: zerolog.Nop()})
	must(t, err)
	store, err := group.Acquire(t.Context())
	must(t, err)
	var batch storage.Batch
	walk(t, from, func(r storage.Record) { batch.Put(r.Key, r.Value) })
	must(t, store.Commit(&batch))
	must(t, store.Close())
}

// dump runs the server's own tool, and leaves out the comments and settings that tie its output to one version.
func dump(t *testing.T, server *databasetest.Server, database *databasetest.Database) string {
	cmd := exec.Command("pg_dump", "--inserts", "--no-owner", "--no-privileges", database.URL)
	if server.Kind == databasetest.MariaDB {
		host, port, _ := net.SplitHostPort(server.Address())
		cmd = exec.Command("mariadb-dump", "--no-defaults", "--compact", "--hex-blob", "--skip-extended-insert", "--no-tablespaces",
			"--host="+host, "--port="+port, "--user="+database.Name, "--password="+databasetest.Password, database.Name)
	}
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	must(t, err)
	return strings.Join(statements(string(output)), "")
}

var tableStatement = regexp.MustCompile(`^(CREATE|ALTER|INSERT) `)

// statements returns those that make and fill tables.
func statements(script string) (found []string) {
	open := ""
	for line := range strings.Lines(script) {
		if open == "" && !tableStatement.MatchString(line) {
			continue
		}
		open += line
		if strings.HasSuffix(line, ";\n") {
			found, open = append(found, open), ""
		}
	}
	return found
}
