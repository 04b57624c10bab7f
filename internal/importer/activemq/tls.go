package activemq

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

// The user creates these PEM files from the broker's Java key store, trust store and revocation list.
const (
	certFile = "gateway.pem"
	keyFile  = "gateway.key"
	caFile   = "ca.pem"
	crlFile  = "revoked.pem"
)

var (
	convertKeyStore = []string{
		"Convert the broker's keyStore, here broker.ks, in this file's folder:",
		"  keytool -importkeystore -srckeystore broker.ks -destkeystore broker.p12 -deststoretype PKCS12",
		"  openssl pkcs12 -in broker.p12 -nokeys -out " + certFile,
		"  openssl pkcs12 -in broker.p12 -nocerts -nodes -out " + keyFile,
	}
	convertTrustStore = []string{
		"Convert the broker's trustStore, here broker.ts, in this file's folder:",
		"  keytool -list -rfc -keystore broker.ts > " + caFile,
	}
	convertRevocationList = []string{
		"Convert the list at the broker's crlPath, here broker.crl, in this file's folder:",
		"  openssl crl -in broker.crl -out " + crlFile,
	}
)

// tlsUse holds, for each use of TLS, one connector that uses it that way, or nil.
type tlsUse struct {
	serving, dialling *bean
	checkingClients   *bean
}

// clientCertificates notes a connector's use of TLS, and returns the value of its listeners' client_cert option, if they need one.
func (im *conversion) clientCertificates(connector *bean, u uri, l *logins) string {
	isOn := func(option string) bool {
		return slices.ContainsFunc(takeOption(u.options, option), func(value string) bool { return !strings.EqualFold(value, "false") })
	}
	needed, wanted := isOn("needClientAuth"), isOn("wantClientAuth")
	_, secure := u.protocol()
	if !secure {
		return ""
	}
	im.tls.serving = cmp.Or(im.tls.serving, connector)
	if !needed && !wanted && !l.byCertificate {
		return "none"
	}
	im.tls.checkingClients = cmp.Or(im.tls.checkingClients, connector)
	if needed || l.byCertificate {
		return "required"
	}
	return "optional"
}

func (im *conversion) sslContext() *bean { return im.broker.child("sslContext", "sslContext") }

func (im *conversion) importTLS() {
	needsCert, needsCA := im.tls.serving, im.tls.checkingClients
	if needsCert == nil && im.tls.dialling == nil {
		return
	}
	context := im.sslContext()
	if context.has("keyStore") {
		needsCert = cmp.Or(needsCert, im.tls.dialling)
	}
	if context.has("trustStore") {
		needsCA = cmp.Or(needsCA, im.tls.dialling)
	}
	t := im.Table("[tls]")
	context.standsAt(t, "")
	var files []string
	need := func(key, file string) {
		t.Set(key, file)
		files = append(files, file)
	}
	if needsCert != nil {
		t.Comments = append(t.Comments, convertKeyStore...)
		need("cert", certFile)
		need("key", keyFile)
	}
	if needsCA != nil {
		t.Comments = append(t.Comments, convertTrustStore...)
		need("ca", caFile)
	}
	if needsCA != nil && context.has("crlPath") {
		t.Comments = append(t.Comments, convertRevocationList...)
		need("crl", crlFile)
	}
	if len(files) > 0 {
		t.Note(importer.Warning, cmp.Or(context, needsCert, needsCA).at,
			"Trestle reads PEM files and no Java store, so it does not start until you create %s with the commands under [tls]", strings.Join(files, ", "))
	}
}
