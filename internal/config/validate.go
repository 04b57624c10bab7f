package config

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/internal/auth"
)

// maxListeners bounds the search for conflicts, which compares every pair.
const maxListeners = 256

// A validator checks the rules that involve several keys. It reads a Config in
// which every value is valid by itself, and changes nothing.
type validator struct {
	Config
	// given is the decoder's record of where each key was set.
	given  map[string]location
	errors *errorList
	// roles has the names of the [[role]] tables.
	roles map[string]bool
}

func (v validator) validate() {
	v.roles = map[string]bool{}
	for _, role := range v.Roles {
		v.roles[role.Name] = true
	}
	v.checkListeners()
	v.checkJWT()
	v.checkTLS()
	v.checkDelays()
	v.checkQueues()
	v.checkForwards()
	v.checkPolicies()
	checkUnique(v, "virtual_topic", v.VirtualTopics, func(t VirtualTopic) string {
		return fmt.Sprintf("topic %q and prefix %q", t.Topic, t.Prefix.String()+".")
	})
	checkUnique(v, "bridge", v.Bridges, func(b Bridge) string { return fmt.Sprintf("name %q", b.Name) })
	checkUnique(v, "role", v.Roles, func(r auth.Role) string { return fmt.Sprintf("name %q", r.Name) })
	checkUnique(v, "user", v.Users, func(u User) string { return fmt.Sprintf("name %q", u.Name) })
	v.checkBridges()
	for i, user := range v.Users {
		v.checkUser(user, v.given["user"].child(i))
	}
}

func (v validator) checkListeners() {
	list := v.given["listen"]
	if len(v.Listen) == 0 || len(v.Listen) > maxListeners {
		v.errors.add(list, `listen has %d addresses; give it 1 to %d, such as "mqtt://127.0.0.1:1883"`, len(v.Listen), maxListeners)
		return
	}
	for i, l := range v.Listen {
		at := list.child(i)
		earlier := slices.IndexFunc(v.Listen[:i], l.conflictsWith)
		if earlier >= 0 {
			v.errors.add(at, "listen %q uses the same address as %s; %s", l, v.Listen[earlier], l.conflictFix(v.Listen[earlier]))
		}
		if l.TLS && v.TLS.Cert == "" && v.TLS.Key == "" {
			v.errors.add(at, "listen %q needs a certificate; set cert and key under [tls]", l)
		}
		if err := v.CheckNeedsOf(l); err != nil {
			v.errors.add(at, "listen %q %v", l, err)
		}
		if !l.Loopback() && !v.NeedsLogins() && !v.AllowAnonymous {
			v.errors.add(at, "listen %q is open to other machines and asks for no login; add a [[user]], listen on 127.0.0.1, "+
				"or let anyone in with allow_anonymous = true or TRESTLE_ALLOW_ANONYMOUS=true", l)
		}
	}
}

// CheckNeedsOf says what a listener's options need and the configuration lacks, or returns nil. The error continues a sentence about the listener.
func (c *Config) CheckNeedsOf(l Listener) error {
	for _, role := range []string{l.Rules.AnonymousRole, l.Rules.CertificateRole} {
		if role != "" && !slices.ContainsFunc(c.Roles, func(r auth.Role) bool { return r.Name == role }) {
			return fmt.Errorf("needs the role %q; add a [[role]] with that name", role)
		}
	}
	asksForCertificates := l.Rules.CertificateRole != "" || l.ClientCert == ClientCertRequired || l.ClientCert == ClientCertOptional
	if asksForCertificates && c.TLS.CA == "" {
		return errors.New("needs a certificate authority to verify clients; set tls.ca to the authority's PEM file")
	}
	return nil
}

const unpaired = "%s is set without %s; set both, to the same PEM file if it contains the certificate and the key"

func (v validator) checkTLS() {
	if v.TLS.Cert != "" && v.TLS.Key == "" {
		v.errors.add(v.given["tls.cert"], unpaired, "tls.cert", "tls.key")
	}
	if v.TLS.Key != "" && v.TLS.Cert == "" {
		v.errors.add(v.given["tls.key"], unpaired, "tls.key", "tls.cert")
	}
	if v.TLS.CRL != "" && v.TLS.CA == "" {
		v.errors.add(v.given["tls.crl"], "tls.crl needs the certificate authority that has signed it; set tls.ca to the authority's PEM file")
	}
	if v.TLS.RequireClientCert && v.TLS.CA == "" {
		v.errors.add(v.given["tls.require_client_cert"],
			"tls.require_client_cert needs a certificate authority to verify clients; set tls.ca to the authority's PEM file")
	}
}

func (v validator) checkDelays() {
	const first, longest = "delivery.redelivery_delay", "delivery.max_redelivery_delay"
	if v.Delivery.RedeliveryDelay <= v.Delivery.MaxRedeliveryDelay {
		return
	}
	at, ok := v.given[first]
	if !ok {
		at = v.given[longest]
	}
	v.errors.add(at, "%s (%s) is longer than %s (%s); lower the first or raise the second",
		first, formatDuration(v.Delivery.RedeliveryDelay), longest, formatDuration(v.Delivery.MaxRedeliveryDelay))
}

// checkUnique reports each occurrence of a [[table]] that has the identity of an earlier one.
func checkUnique[T any](v validator, tableName string, items []T, identity func(T) string) {
	seen := map[string]location{}
	for i, item := range items {
		id, at := identity(item), v.given[tableName].child(i)
		first, repeated := seen[id]
		if !repeated {
			seen[id] = at
		} else if !v.errors.full() {
			v.errors.add(at, "a [[%s]] with %.200s is already on line %d; merge the two, or change one", tableName, id, first.line())
		}
	}
}

func (v validator) checkUser(u User, at location) {
	if u.Password != "" && u.PasswordHash != "" && !v.errors.full() {
		v.errors.add(at.child("password"), "user.password is set, and so is user.password_hash (line %d); keep one of the two", at.child("password_hash").line())
	}
	if u.PasswordFile != "" && (u.Password != "" || u.PasswordHash != "") {
		v.errors.add(at.child("password_file"), "user.password_file is set, and so is user.password or user.password_hash; keep one of them")
	}
	for i, role := range u.Roles {
		if !v.roles[role] {
			v.errors.add(at.child("roles", i), "user.roles has %q, and no [[role]] has that name; add that role, or correct the name", role)
		}
	}
	if u.Password == "" && u.PasswordHash == "" && u.PasswordFile == "" && v.TLS.CA == "" {
		v.errors.add(at, "this [[user]] cannot log in; add a password_hash from trestle passwd, or set tls.ca to accept client certificates")
	}
}
