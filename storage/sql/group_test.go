package sql_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/storage/sql"
)

func TestOpenExplainsABadURLWithoutItsPassword(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"":                                               "must look like postgres://",
		"user:s3cret@db/trestle":                         "must look like postgres://",
		"host=db password=s3cret":                        "must look like postgres://",
		"jdbc:postgresql://db/t?pw=s3cret":               "must look like postgres://",
		"mysql://u:s3cret@tcp(db:3306)/t":                "malformed",
		"postgres://u:s3cret%zz@db/t":                    "percent-encode",
		"postgres://u:s3cret word@db/t":                  "percent-encode",
		"postgres://u:12/s3cret@db/t":                    "percent-encode",
		"postgres://u:12?s3cret@db/t":                    "percent-encode",
		"mysql://u:a@b/s3cret@db/t":                      "percent-encode",
		"mysql://u:12#s3cret@db/t":                       "percent-encode",
		"postgres://u:s3cret/t":                          "malformed",
		"postgres://u:s3cret@/t":                         "names no host",
		"postgres://u:s3cret@db":                         "one database",
		"mysql://u:s3cret@db/a/b":                        "one database",
		"postgres://u:s3cret@db:99999/t":                 "invalid port",
		"mysql://u:s3cret@db:99999/t":                    "port above",
		"postgres://db/t?password=s3cret&sslmode=x":      "sslmode",
		"mysql://u@db/t?password=s3cret":                 "only tls and ca",
		"mysql://u:s3cret@db/t?useSSL=true":              "the parameter useSSL",
		"postgres://u:s3cret@db/t?keepalive=1":           "the parameter keepalive,",
		"postgres://u:s3cret@db/t?sslcrl=a&hostaddr=b":   "the parameters hostaddr, sslcrl,",
		"postgres://u:s3cret@db/t?keepalives_idle=30s":   "bad keepalives_idle",
		"postgres://u:s3cret@db/t?gssencmode=require":    "gssencmode",
		"postgres://u@db/t?ssl_min_protocol_version=1.3": "TLSv1.3",
		"postgres://u@db/t?password=a&s3cret!=b":         "a parameter with a malformed name",
		"mysql://u:s3cret@db/t?tls=yes":                  "choose true, false",
		"mysql://u:s3cret@db/t?ca=absent.pem":            "absent.pem",
		"mysql://u:s3cret@db/t?ca=group.go":              "no PEM certificate",
		"mysql://u:s3cret@db/t?ca=x&tls=false":           "needs tls=true",
	} {
		_, err := sql.Open(url, sql.Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("Open(%q) = %v, want %q and no password", url, err, want)
		}
	}
}

func TestGroupIsNamedWithoutItsLogin(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"postgres://u:s3%2Fcret@db/t?sslmode=require":   "postgres://db/t",
		"postgresql://db:5433/t?user=u&password=s3cret": "postgresql://db:5433/t",
		"postgres://u:s3cret@a:5432,b:5432/t":           "postgres://a:5432,b:5432/t",
		"mysql://u:s3@cret@[::1]:3307/t?tls=true":       "mysql://[::1]:3307/t",
		"mariadb://u@db/t":                              "mariadb://db/t",
	} {
		if group, err := sql.Open(url, sql.Options{}); err != nil || group.String() != want {
			t.Errorf("Open(%q) = %v, %v, want %s", url, group, err, want)
		}
	}
}

func TestLeaseHasBounds(t *testing.T) {
	t.Parallel()
	for _, lease := range []time.Duration{-time.Second, sql.MinLease - 1, sql.MaxLease + 1} {
		if _, err := sql.Open("mysql://u@db/t", sql.Options{Lease: lease}); err == nil {
			t.Errorf("a lease of %s was accepted", lease)
		}
	}
}
