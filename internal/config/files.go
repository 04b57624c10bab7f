package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/auth"
)

// Files is the content of the files that a configuration names. A field is nil if its key is not set.
type Files struct {
	Certificate *tls.Certificate
	Authorities *x509.CertPool
	// RevocationLists have been checked against Authorities.
	RevocationLists []*x509.RevocationList
	// BridgeAuthorities and BridgeCertificates are keyed by the name of the bridge.
	BridgeAuthorities  map[string]*x509.CertPool
	BridgeCertificates map[string]*tls.Certificate
	// Trusted has the certificates in each file of authorities, by the setting that names the file.
	Trusted          map[string][]*x509.Certificate
	TokenKeys        []auth.Key
	TokenAuthorities *x509.CertPool
}

// ReadFiles reads every file that the configuration names, and reports all that are wrong.
// It sets the Password of each user and bridge that has a PasswordFile.
func (c *Config) ReadFiles() (Files, error) {
	f := Files{BridgeAuthorities: map[string]*x509.CertPool{}, BridgeCertificates: map[string]*tls.Certificate{}}
	var problems []error
	note := func(err error) {
		if err != nil && len(problems) < maxErrors {
			problems = append(problems, err)
		}
	}
	var err error
	f.Certificate, f.Authorities, err = c.TLS.Load()
	note(err)
	if err == nil {
		f.RevocationLists, err = c.TLS.loadRevocationLists()
		note(err)
	}
	f.TokenKeys, err = c.JWT.loadKeys()
	note(err)
	f.TokenAuthorities, err = pemFile{"jwt.ca", c.JWT.CA}.pool()
	note(err)
	// Copies of a Config share their lists, and the passwords are for this one alone.
	c.Bridges, c.Users = slices.Clone(c.Bridges), slices.Clone(c.Users)
	for i := range c.Bridges {
		b := &c.Bridges[i]
		f.BridgeAuthorities[b.Name], err = b.LoadCA()
		note(err)
		f.BridgeCertificates[b.Name], err = b.loadCertificate()
		note(err)
		note(readPassword(&b.Password, b.PasswordFile, "bridge", b.Name))
	}
	for i := range c.Users {
		u := &c.Users[i]
		note(readPassword(&u.Password, u.PasswordFile, "user", u.Name))
	}
	if len(problems) == 0 {
		f.Trusted, err = c.readTrusted()
		note(err)
	}
	return f, errors.Join(problems...)
}

// readTrusted reads the authorities' certificates one by one, since a pool does not give them back.
func (c *Config) readTrusted() (map[string][]*x509.Certificate, error) {
	files := []pemFile{{"tls.ca", c.TLS.CA}, {"jwt.ca", c.JWT.CA}}
	for _, b := range c.Bridges {
		files = append(files, pemFile{"bridge." + b.Name + ".ca", b.CA})
	}
	trusted := map[string][]*x509.Certificate{}
	for _, file := range files {
		if file.path == "" {
			continue
		}
		certificates, err := file.parseCertificates()
		if err != nil {
			return nil, err
		}
		trusted[file.key] = certificates
	}
	return trusted, nil
}

// filePaths returns the keys that name a file, whether or not they are set.
func (c *Config) filePaths() []*string {
	paths := []*string{&c.TLS.Cert, &c.TLS.Key, &c.TLS.CA, &c.TLS.CRL, &c.JWT.KeyFile, &c.JWT.CA}
	for i := range c.Bridges {
		b := &c.Bridges[i]
		paths = append(paths, &b.CA, &b.Cert, &b.Key, &b.PasswordFile)
	}
	for i := range c.Users {
		paths = append(paths, &c.Users[i].PasswordFile)
	}
	return paths
}

// NamedFiles returns the paths that ReadFiles reads.
func (c *Config) NamedFiles() (paths []string) {
	for _, path := range c.filePaths() {
		if *path != "" {
			paths = append(paths, *path)
		}
	}
	return paths
}

var blankLines = regexp.MustCompile(`^\s*[\r\n]|[\r\n]\s*$`)

// readPassword reads a file that has one password, unless path is empty. Blank lines around it are no part of the password.
func readPassword(password *string, path, table, owner string) error {
	if path == "" {
		return nil
	}
	file := pemFile{table + ".password_file", path}
	content, err := file.text()
	content = blankLines.ReplaceAllString(content, "")
	switch {
	case err != nil:
	case content == "":
		err = fmt.Errorf("%s is empty; write the password into it", file)
	case len(content) > auth.MaxPassword || strings.ContainsAny(content, "\r\n\x00"):
		err = fmt.Errorf("%s is not one line of at most %d bytes; it must hold one password and nothing else, and Mosquitto's password file is for trestle users import",
			file, auth.MaxPassword)
	case content != strings.TrimSpace(content):
		// Windows' echo adds such a space, and nobody would see why every login then fails.
		err = fmt.Errorf("%s has a space at the start or the end of the password; remove it, or use the password key if it belongs there", file)
	case auth.CheckHash(content) == nil:
		err = fmt.Errorf("%s holds a hash; write the password itself into it, or put the hash in password_hash", file)
	}
	if err != nil {
		return fmt.Errorf("%s %q: %w", table, owner, err)
	}
	*password = content
	return nil
}
