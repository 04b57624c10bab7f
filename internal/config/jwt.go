package config

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/trestle-mq/trestle/internal/auth"
)

// JWT says which tokens are accepted as logins. None are if it has neither JWKSURL nor KeyFile.
type JWT struct {
	JWKSURL, KeyFile string
	// CA names the certificate authorities that verify the provider. If it is empty, the system's are used.
	CA                           string
	Issuer, Audience, RolesClaim string
}

// IsSet reports whether tokens are accepted.
func (j JWT) IsSet() bool { return j.JWKSURL != "" || j.KeyFile != "" }

func jwtKeys(j *JWT) []key {
	return []key{
		scalar("jwks_url", &j.JWKSURL, text(parseJWKSURL)),
		scalar("key_file", &j.KeyFile, text(parsePEMPath)),
		scalar("ca", &j.CA, text(parsePEMPath)),
		scalar("issuer", &j.Issuer, text(someText)),
		scalar("audience", &j.Audience, text(someText)),
		scalar("roles_claim", &j.RolesClaim, text(someText)),
	}
}

func someText(s string) (string, error) {
	if s == "" {
		return "", errors.New("is empty; write a value, or remove the line")
	}
	return s, nil
}

func parseJWKSURL(s string) (string, error) {
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return "", errors.New(`is not a web address; write the jwks_uri of the provider, such as "https://id.example.com/keys"`)
	case u.User != nil:
		return "", errors.New("contains a login; remove everything up to the @")
	case u.Scheme == "http" && !(Listener{Address: net.JoinHostPort(u.Hostname(), "80")}).Loopback():
		return "", errors.New("has no TLS, so anyone on the way could supply keys and forge logins; use https://, or save the keys in jwt.key_file")
	}
	return s, nil
}

func (v validator) checkJWT() {
	j := v.JWT
	at, isGiven := v.given["jwt"]
	for _, k := range jwtKeys(&j) {
		if location, ok := v.given["jwt."+k.name]; ok && !isGiven {
			at, isGiven = location, true
		}
	}
	switch {
	case !isGiven:
		return
	case !j.IsSet():
		v.errors.add(at, "[jwt] has no keys to check tokens with; set jwks_url or key_file")
	case j.JWKSURL != "" && j.KeyFile != "":
		v.errors.add(v.given["jwt.key_file"], "jwt.key_file is set, and so is jwt.jwks_url; keep one of the two")
	case j.CA != "" && j.JWKSURL == "":
		v.errors.add(v.given["jwt.ca"], "jwt.ca is set without jwt.jwks_url; remove it")
	}
	if j.Issuer == "" {
		v.errors.add(at, `[jwt] has no issuer; add a line issuer = "...", with the iss of the provider's tokens`)
	}
	if j.Audience == "" {
		v.errors.add(at, `[jwt] has no audience, so tokens for other services would work here; add a line audience = "...", with the aud of this gateway's tokens`)
	}
}

// loadKeys reads a key file, which is PEM or a JSON Web Key Set. It returns nil if KeyFile is not set.
func (j JWT) loadKeys() (keys []auth.Key, err error) {
	file := pemFile{"jwt.key_file", j.KeyFile}
	if file.path == "" {
		return nil, nil
	}
	content, err := file.text()
	if err != nil {
		return nil, err
	}
	if document := bytes.TrimSpace([]byte(content)); bytes.HasPrefix(document, []byte("{")) {
		keys, err = auth.ParseJWKS(document)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be used: %w; save the provider's keys again", file, err)
		}
		return keys, nil
	}
	if strings.Contains(content, "PRIVATE KEY-----") {
		return nil, fmt.Errorf("%s holds a private key, which only the provider should have; export the public key with openssl pkey -in OLD -pubout -out NEW", file)
	}
	blocks, err := file.blocks("PUBLIC KEY", "CERTIFICATE")
	for _, block := range blocks {
		public, err := parsePublicKey(block.Type, block.Bytes)
		if err == nil {
			err = auth.CheckKey(public)
		}
		if err != nil {
			return nil, fmt.Errorf("%s cannot be used: %w; export the provider's public key again", file, err)
		}
		keys = append(keys, auth.Key{Public: public})
	}
	return keys, err
}

func parsePublicKey(blockType string, der []byte) (any, error) {
	switch blockType {
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(der)
	case "CERTIFICATE":
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	default:
		return x509.ParsePKIXPublicKey(der)
	}
}
