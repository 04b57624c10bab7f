package mosquitto

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"slices"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/importer"
)

const requiresCertificate = config.ClientCertRequired

var isOldTLS = isOneOf("tlsv1", "tlsv1.1")

const (
	ownCiphers  = "a gateway chooses its own ciphers"
	needsTLS12  = "Trestle needs TLS 1.2 or later; check that the other end has it"
	needsPEMKey = "Trestle reads its key from a PEM file; put one in tls.key"
)

var tlsGaps = []gap{
	{"tls_version", isOldTLS, importer.Unresolved, needsTLS12},
	{"tls_version", isOneOf("tlsv1.3"), importer.Unresolved, "a gateway also admits clients that have only TLS 1.2"},
	{"ciphers", isSet, importer.Warning, ownCiphers + "; devices that offer only RSA key exchange need legacy_ciphers=true on their listener"},
	{"ciphers_tls1.3", isSet, importer.Warning, ownCiphers},
	{"tls_engine", isSet, importer.Unresolved, needsPEMKey},
	{"tls_keyform", isOneOf("engine"), importer.Unresolved, needsPEMKey},
	{"disable_client_cert_date_checks", (*option).isTrue, importer.Unresolved, "a certificate that has expired is refused; renew those of the devices"},
}

// setListenerTLS applies a listener's TLS options. It reports false if the listener must be left out.
func (c *conversion) setListenerTLS(l *listener) bool {
	get := l.options.get
	cert, key, required := get("certfile"), get("keyfile"), get("require_certificate")
	l.TLS = cert != nil && key != nil
	const leftOut = ", so this listener is left out; "
	switch {
	case !l.TLS && (cert != nil || key != nil):
		c.noteListener(importer.Unresolved, cmp.Or(cert, key).at, "TLS needs both certfile and keyfile"+leftOut+"add the other and import again")
	case !l.TLS && required.isTrue():
		c.noteListener(importer.Unresolved, required.at, "a gateway checks certificates only where it ends TLS itself"+leftOut+"add certfile and keyfile and import again")
	case l.usesIdentity && !required.isTrue():
		c.noteListener(importer.Unresolved, get("use_identity_as_username").at, "use_identity_as_username needs require_certificate"+leftOut+"add that and import again")
	case l.TLS && get("use_subject_as_username").isTrue() && !l.usesIdentity:
		c.noteListener(importer.Unresolved, get("use_subject_as_username").at, "Trestle names a client by its common name, not by its whole subject"+leftOut+
			"write common names in the ACL, set use_identity_as_username, and import again")
	case required.isTrue() && get("cafile") == nil:
		c.noteListener(importer.Unresolved, required.at, "Trestle needs the authorities in one file"+leftOut+"put them into a cafile and import again")
	default:
		if required.isTrue() {
			l.ClientCert = requiresCertificate
		}
		return true
	}
	return false
}

var (
	servingOptions  = []string{"certfile", "keyfile"}
	checkingOptions = []string{"cafile", "capath", "crlfile"}
)

func sameTLS(a, b *listener) bool {
	return agree(a, b, servingOptions) && agree(a, b, checkingOptions)
}

// agree reports whether two listeners have the same values for some options.
func agree(a, b *listener, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return a.options.get(name).text() != b.options.get(name).text() })
}

// importTLS adds the [tls] table, which all listeners share. It returns the listeners that can do with that.
func (c *conversion) importTLS(listeners []*listener) (kept []*listener) {
	var serving, checking *listener
	for _, l := range listeners {
		if l.ClientCert == requiresCertificate {
			checking = cmp.Or(checking, l)
			if !agree(checking, l, checkingOptions) {
				c.noteListener(importer.Unresolved, l.at, "listener %s is left out, because it has another cafile, capath or crlfile than %s, "+
					"and a gateway has one of each; merge the files and import again, or run a second gateway", l.Address, checking.Address)
				continue
			}
		}
		kept = append(kept, l)
		if !l.TLS {
			continue
		}
		t := c.Table("[tls]")
		noteGaps(t, "", l.options, tlsGaps)
		serving = cmp.Or(serving, l)
		if !agree(serving, l, servingOptions) {
			t.NoteKey("cert", importer.Unresolved, l.options.get("certfile").at, "a gateway has one certificate, so %s shows that of %s; check that its clients trust it", l.Address, serving.Address)
		}
	}
	if serving == nil {
		return kept
	}
	t := c.Table("[tls]")
	c.setPath(t, "cert", serving.options.get("certfile"))
	c.setPath(t, "key", serving.options.get("keyfile"))
	c.checkChain(t, serving.options)
	if checking == nil {
		return kept
	}
	c.hasClientAuthority = true
	c.setPath(t, "ca", checking.options.get("cafile"))
	c.setPath(t, "crl", checking.options.get("crlfile"))
	noteGaps(t, "ca", checking.options, []gap{{"capath", isSet, importer.Unresolved, "add the certificates in that folder to the file in tls.ca"}})
	for _, l := range kept {
		if l.TLS && l.ClientCert == "" {
			l.ClientCert = config.ClientCertNone
		}
	}
	return kept
}

// setPath sets a key to the file that an option names, unless that is nil.
func (c *conversion) setPath(t *importer.Table, key string, o *option) {
	if o == nil {
		return
	}
	path := c.locate(o)
	if _, err := importer.Try("tls.ca = " + importer.Quote(path)); err != nil {
		t.NoteKey(key, importer.Unresolved, o.at, "%s cannot be used: %v", o.name, err)
		path = key + ".pem"
	}
	t.Set(key, path)
}

// checkChain notes an intermediate certificate that Mosquitto takes from cafile and sends to clients, as a gateway does not.
func (c *conversion) checkChain(t *importer.Table, options section) {
	cert, ca := options.get("certfile"), options.get("cafile")
	if ca == nil {
		return
	}
	const fix = "append it to the file in tls.cert, or use the full chain, such as fullchain.pem"
	chain, authorities := readCertificates(c.locate(cert)), readCertificates(c.locate(ca))
	if len(chain) == 0 || len(authorities) == 0 {
		t.NoteKey("cert", importer.Warning, cert.at, "certfile or cafile could not be read; if cafile has an intermediate certificate that clients need, "+fix)
		return
	}
	isMissingLink := func(authority *x509.Certificate) bool {
		return bytes.Equal(authority.RawSubject, chain[0].RawIssuer) && !bytes.Equal(authority.RawSubject, authority.RawIssuer)
	}
	if len(chain) == 1 && slices.ContainsFunc(authorities, isMissingLink) {
		t.NoteKey("cert", importer.Unresolved, ca.at, "Mosquitto sends clients the intermediate certificate in cafile, and a gateway does not; "+fix)
	}
}

// readCertificates returns those of a PEM file, or none if it cannot be read.
func readCertificates(path string) (certificates []*x509.Certificate) {
	file, _ := importer.ReadFile(path)
	block, rest := pem.Decode([]byte(file.Content))
	for block != nil {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err == nil {
			certificates = append(certificates, certificate)
		}
		block, rest = pem.Decode(rest)
	}
	return certificates
}
