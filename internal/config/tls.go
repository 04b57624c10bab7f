package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const pemStart = "-----BEGIN"

// TLS names the PEM files of encrypted connections. Each path is empty,
// absolute, or relative to the working directory.
type TLS struct {
	Cert, Key string
	// CA names the certificate authorities that verify clients, and the peers of bridges that have no CA.
	CA string
	// CRL names the lists of the certificates that those authorities have revoked.
	CRL               string
	RequireClientCert bool
}

// Load reads the PEM files. The certificate is nil if Cert and Key are not set, and the pool is nil if CA is not set.
func (t TLS) Load() (*tls.Certificate, *x509.CertPool, error) {
	certificate, certificateErr := loadCertificate(pemFile{"tls.cert", t.Cert}, pemFile{"tls.key", t.Key})
	pool, poolErr := pemFile{"tls.ca", t.CA}.pool()
	if err := errors.Join(certificateErr, poolErr); err != nil {
		return nil, nil, err
	}
	return certificate, pool, nil
}

// LoadCA reads the bridge's own certificate authorities. The pool is nil if CA is not set.
func (b Bridge) LoadCA() (*x509.CertPool, error) {
	pool, err := pemFile{"bridge.ca", b.CA}.pool()
	if err != nil {
		return nil, fmt.Errorf("bridge %q: %w", b.Name, err)
	}
	return pool, nil
}

// loadCertificate reads the bridge's client certificate, which is nil if Cert and Key are not set.
func (b Bridge) loadCertificate() (*tls.Certificate, error) {
	certificate, err := loadCertificate(pemFile{"bridge.cert", b.Cert}, pemFile{"bridge.key", b.Key})
	if err != nil {
		return nil, fmt.Errorf("bridge %q: %w", b.Name, err)
	}
	return certificate, nil
}

func loadCertificate(certFile, keyFile pemFile) (certificate *tls.Certificate, err error) {
	if certFile.path == "" && keyFile.path == "" {
		return certificate, nil
	}
	chain, chainErr := certFile.certificates()
	key, keyErr := keyFile.privateKey()
	if err := errors.Join(chainErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s does not match %s (%w); use the key that the certificate was issued for, and put that certificate first in its file", keyFile, certFile, err)
	}
	return &pair, nil
}

// loadRevocationLists reads the CRL. A list that none of the authorities has signed is an error, since it would silently revoke nothing.
func (t TLS) loadRevocationLists() (lists []*x509.RevocationList, err error) {
	if t.CRL == "" {
		return nil, nil
	}
	file := pemFile{"tls.crl", t.CRL}
	blocks, err := file.blocks("X509 CRL")
	if err != nil {
		return nil, err
	}
	authorities, err := pemFile{"tls.ca", t.CA}.blocks("CERTIFICATE")
	if err != nil {
		return nil, err
	}
	for i, block := range blocks {
		list, err := parseRevocationList(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s has an error in list %d (%w); have the authority issue it again", file, i+1, err)
		}
		hasSigned := func(block *pem.Block) bool {
			authority, err := x509.ParseCertificate(block.Bytes)
			return err == nil && authority.CheckSignature(list.SignatureAlgorithm, list.RawTBSRevocationList, list.Signature) == nil
		}
		if !slices.ContainsFunc(authorities, hasSigned) {
			return nil, fmt.Errorf("%s has a list from %.200q, which no certificate in tls.ca has signed; add that authority to tls.ca, or use the right list", file, list.Issuer)
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// parseRevocationList also reads version 1, which crypto/x509 refuses and which openssl ca writes unless it has a crlnumber.
// That version differs only in having no version field and no extensions.
func parseRevocationList(der []byte) (*x509.RevocationList, error) {
	var parts struct{ Signed, Algorithm, Signature asn1.RawValue }
	if _, err := asn1.Unmarshal(der, &parts); err != nil || bytes.HasPrefix(parts.Signed.Bytes, []byte{asn1.TagInteger}) {
		return x509.ParseRevocationList(der)
	}
	signed := parts.Signed.FullBytes
	version2 := []byte{asn1.TagInteger, 1, 1}
	parts.Signed.FullBytes, parts.Signed.Bytes = nil, slices.Concat(version2, parts.Signed.Bytes)
	converted, err := asn1.Marshal(parts)
	if err != nil {
		return nil, err
	}
	list, err := x509.ParseRevocationList(converted)
	if err != nil {
		return nil, err
	}
	list.Raw, list.RawTBSRevocationList = der, signed
	return list, nil
}

// A pemFile is the path of a PEM file, with the name of the key that set it for use in errors.
type pemFile struct{ key, path string }

func (f pemFile) String() string { return fmt.Sprintf("%s %q", f.key, f.path) }

// text returns the file's content.
func (f pemFile) text() (string, error) {
	content, err := readFile(f.path)
	if err != nil {
		return "", fmt.Errorf("%s cannot be read: %w; check the path, and that the gateway's account may read the file", f, err)
	}
	// The content is used as it is, unless a byte order mark would hide its first block.
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(content))
	switch {
	case len(content) > MaxFileSize:
		return "", fmt.Errorf("%s is larger than %s; check that it is the right file", f, formatSize(MaxFileSize))
	case err != nil:
		return "", fmt.Errorf("%s cannot be read: %w; save the file as UTF-8", f, err)
	}
	return text, nil
}

// conversions says how to get PEM, for the kinds of block that have a command of their own.
var conversions = map[string]string{
	"X509 CRL":   "convert DER with openssl crl -inform DER -in OLD -out NEW",
	"PUBLIC KEY": "use a public key, a certificate or a JSON Web Key Set, and convert DER with openssl pkey -pubin -inform DER -in OLD -out NEW",
}

// blocks returns the PEM blocks whose type ends in one of kinds. An error names the first of those.
func (f pemFile) blocks(kinds ...string) (blocks []*pem.Block, err error) {
	kind := kinds[0]
	text, err := f.text()
	if err != nil {
		return nil, err
	}
	if !strings.Contains(text, pemStart) {
		return nil, fmt.Errorf("%s is not a PEM file; %s", f, cmp.Or(conversions[kind], "convert DER or PKCS #12 with openssl, and a Java key store with keytool first"))
	}
	all := 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		all++
		if slices.ContainsFunc(kinds, func(k string) bool { return strings.HasSuffix(block.Type, k) }) {
			blocks = append(blocks, block)
		}
	}
	switch {
	case all < strings.Count(text, pemStart):
		return nil, fmt.Errorf("%s is damaged or cut short, or has a byte order mark in its middle; copy the file again, or save it as plain UTF-8", f)
	case len(blocks) == 0:
		return nil, fmt.Errorf("%s contains no %s; use the file that has a BEGIN %s line", f, strings.ToLower(kind), kind)
	}
	return blocks, nil
}

// certificates returns the file's certificates as PEM, after checking that each can be parsed.
func (f pemFile) certificates() (encoded []byte, err error) {
	parsed, err := f.parseCertificates()
	for _, c := range parsed {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return encoded, err
}

func (f pemFile) parseCertificates() (parsed []*x509.Certificate, err error) {
	blocks, err := f.blocks("CERTIFICATE")
	for i, block := range blocks {
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s has an error in certificate %d (%w); remove that certificate, or have it issued again", f, i+1, err)
		}
		parsed = append(parsed, c)
	}
	return parsed, err
}

func (f pemFile) privateKey() ([]byte, error) {
	blocks, err := f.blocks("PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	key := blocks[0]
	if strings.Contains(key.Type+key.Headers["Proc-Type"], "ENCRYPTED") {
		return nil, fmt.Errorf("%s is encrypted with a passphrase; make an unencrypted copy with openssl pkey -in OLD -out NEW", f)
	}
	return pem.EncodeToMemory(key), nil
}

func (f pemFile) pool() (pool *x509.CertPool, err error) {
	if f.path == "" {
		return pool, nil
	}
	encoded, err := f.certificates()
	if err != nil {
		return nil, err
	}
	pool = x509.NewCertPool()
	pool.AppendCertsFromPEM(encoded)
	return pool, nil
}
