package auth

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/crypto/argon2"
)

// MaxPassword is the length in bytes of the longest password that can be hashed. It bounds the memory of a waiting
// login.
const MaxPassword = 4096

// These constants limit the cost of a hash. They allow the parameters that RFC 9106 recomfixs for machines with
// little memory.
const (
	maxMemory = 64 << 10 // KiB
	maxWork   = 4 * maxMemory
	maxPasses = 16
	maxLanes  = 4
)

const (
	hashPrefix = "$argon2id$v=19$"
	costFormat = "m=%d,t=%d,p=%d"
)

var hashEncoding = base64.RawStdEncoding.Strict()

// A hash is an Argon2id key, with the parameters and the salt that produced it.
type hash struct {
	memory, passes uint32
	lanes          uint8
	salt, key      []byte
}

// newHash returns a hash with a fresh salt, the standard cost, and a key that matches no known password.
func newHash() hash {
	h := hash{memory: 19 << 10, passes: 2, lanes: 1, salt: make([]byte, 16), key: make([]byte, 32)}
	rand.Read(h.salt)
	return h
}

// Hash returns a salted Argon2id hash of password, in the PHC string format.
func Hash(password string) (string, error) {
	switch {
	case password == "":
		return "", errors.New("the password is empty; choose one")
	case len(password) > MaxPassword:
		return "", fmt.Errorf("the password has %d bytes; choose one of at most %d", len(password), MaxPassword)
	}
	h := newHash()
	h.key = h.derive([]byte(password))
	return h.String(), nil
}

// CheckHash returns an error if no login could ever match a hash. The error's text continues a sentence whose subject
// is the hash, and quotes no part of it.
func CheckHash(hash string) error {
	_, err := parseHash(hash)
	return err
}

func parseHash(text string) (h hash, err error) {
	const fix = "; make a new one with trestle passwd"
	rest, ok := strings.CutPrefix(text, hashPrefix)
	if !ok {
		return hash{}, errors.New("is not an Argon2id hash, which starts with " + hashPrefix + fix)
	}
	cost, rest, _ := strings.Cut(rest, "$")
	salt, key, _ := strings.Cut(rest, "$")
	_, costErr := fmt.Sscanf(cost, costFormat, &h.memory, &h.passes, &h.lanes)
	var saltErr, keyErr error
	h.salt, saltErr = hashEncoding.DecodeString(salt)
	h.key, keyErr = hashEncoding.DecodeString(key)
	switch {
	case errors.Join(costErr, saltErr, keyErr) != nil, h.String() != text,
		h.passes < 1, h.lanes < 1, h.memory < 8*uint32(h.lanes),
		len(h.salt) < 8, len(h.salt) > 64, len(h.key) < 16, len(h.key) > 64:
		return hash{}, errors.New("is damaged or cut short" + fix)
	case h.memory > maxMemory, h.passes > maxPasses, h.memory*h.passes > maxWork, h.lanes > maxLanes:
		return hash{}, fmt.Errorf("costs too much to check: the limits are %d for m, %d for t, %d for m times t, and %d for p%s",
			maxMemory, maxPasses, maxWork, maxLanes, fix)
	}
	return h, nil
}

func (h hash) String() string {
	return hashPrefix + fmt.Sprintf(costFormat, h.memory, h.passes, h.lanes) +
		"$" + hashEncoding.EncodeToString(h.salt) + "$" + hashEncoding.EncodeToString(h.key)
}

func (h hash) derive(password []byte) []byte {
	return argon2.IDKey(password, h.salt, h.passes, h.memory, h.lanes, uint32(len(h.key)))
}

func (h hash) matches(password []byte) bool {
	return subtle.ConstantTimeCompare(h.derive(password), h.key) == 1
}
