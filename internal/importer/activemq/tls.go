package activemq

import (
	"cmp"
	"net/url"
	"strings"
)

// The user creates these PEM files from the broker's Java key store and trust store.
const (
	certFile = "gateway.pem"
	keyFile  = "gateway.key"
	caFile   = "ca.pem"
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
)

// tlsUse holds, for each use of TLS, one connector that uses it that way, or nil.
type tlsUse struct {
	serving, dialling *element
	checkingClients   *element
}

// takeClientAuth removes a connector's option that demands client certificates, and reports whether it may be on.
func takeClientAuth(options url.Values) (needed bool) {
	for _, key := range []string{"needClientAuth", "transport.needClientAuth"} {
		needed = needed || options.Has(key) && !strings.EqualFold(options.Get(key), "false")
		options.Del(key)
	}
	return needed
}

// javaStores records whether the broker has a key store and a trust store.
type javaStores struct{ keys, trust bool }

// readJavaStores marks <sslContext> as handled. Call it only if the result uses TLS,
// so that <sslContext> is otherwise reported as unused.
func (im *conversion) readJavaStores() (stores javaStores) {
	for _, outer := range im.root.find("sslContext") {
		outer.handled = true
		for _, e := range append(outer.all("sslContext"), outer) {
			stores.keys = stores.keys || e.trimmed("keyStore") != ""
			stores.trust = stores.trust || e.trimmed("trustStore") != ""
		}
	}
	return stores
}

func (im *conversion) importTLS() {
	needsCert, needsCA := im.tls.serving, im.tls.checkingClients
	if needsCert == nil && im.tls.dialling == nil {
		return
	}
	stores := im.readJavaStores()
	if stores.keys {
		needsCert = cmp.Or(needsCert, im.tls.dialling)
	}
	if stores.trust {
		needsCA = cmp.Or(needsCA, im.tls.dialling)
	}
	t := im.Add("[tls]")
	if needsCert != nil {
		im.note(needsCert, "Trestle cannot read a Java key store; create %s and %s with the commands in the result, or set other PEM files under [tls]", certFile, keyFile)
		t.Comments = append(t.Comments, convertKeyStore...)
		t.Set("cert", certFile)
		t.Set("key", keyFile)
	}
	if needsCA != nil {
		im.note(needsCA, "Trestle cannot read a Java trust store; create %s with the command in the result, or set another PEM file in ca", caFile)
		t.Comments = append(t.Comments, convertTrustStore...)
	}
	if im.tls.checkingClients != nil {
		im.note(im.tls.checkingClients, "needClientAuth became require_client_cert, which applies to every TLS listener")
		t.Set("ca", caFile)
		t.Set("require_client_cert", true)
	}
}
