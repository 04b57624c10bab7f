package auth

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base32"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/argon2"
)

// MaxPassword is the length in bytes of the longest password that can be hashed. It bounds the memory of a waiting login.
const MaxPassword = 4096

// These constants limit the cost of a hash. They allow the parameters that RFC 9106 recommends for machines with little memory.
const (
	maxMemory = 64 << 10 // KiB
	maxWork   = 4 * maxMemory
	maxPasses = 16
	maxLanes  = 4
	// PBKDF2 is fast with up to fastRounds, which is the most that Mosquitto uses unasked.
	fastRounds = 1000
	maxRounds  = 500_000
)

// A scheme is a kind of hash. Its value begins the hash's text.
type scheme string

const (
	// argon2id is for the passwords that people choose.
	argon2id scheme = "$argon2id$v=19$"
	// plainSHA256 is for generated passwords, which are too long and random to be guessed however fast the hash is.
	plainSHA256 scheme = "$sha256$"
	// Mosquitto's two are accepted because their passwords are flashed into devices. The gateway never makes them.
	mosquittoSHA512 scheme = "$6$"
	mosquittoPBKDF2 scheme = "$7$"
)

const costFormat = "m=%d,t=%d,p=%d"

var (
	hashEncoding = base64.RawStdEncoding.Strict()
	errDamaged   = errors.New("is damaged or cut short; make a new one with trestle passwd")
)

// A hash is a key, with the scheme, the cost and the salt that produced it.
type hash struct {
	scheme scheme
	// passes is also the number of PBKDF2's rounds.
	memory, passes uint32
	lanes          uint8
	salt, key      []byte
}

// newHash returns an Argon2id hash with a fresh salt, the standard cost, and a key that matches no known password.
func newHash() hash {
	h := hash{scheme: argon2id, memory: 19 << 10, passes: 2, lanes: 1, salt: make([]byte, 16), key: make([]byte, 32)}
	rand.Read(h.salt)
	return h
}

// Hash returns a hash of password in the PHC string format. That is Argon2id, unless the password is from Generate.
func Hash(password string) (string, error) {
	switch {
	case password == "":
		return "", errors.New("the password is empty; choose one")
	case len(password) > MaxPassword:
		return "", fmt.Errorf("the password has %d bytes; choose one of at most %d", len(password), MaxPassword)
	case isGenerated([]byte(password)):
		return fastHash(password), nil
	}
	h := newHash()
	h.key = h.derive([]byte(password))
	return h.String(), nil
}

// A generated password is 130 random bits and a checksum, by which it is told from one that a person has chosen.
const randomLength, checksumLength = 26, 6

// Generate returns a new password of 32 capital letters and digits, and its hash.
func Generate() (password, hash string) {
	random := rand.Text()[:randomLength]
	password = random + checksum([]byte(random))
	return password, fastHash(password)
}

func checksum(random []byte) string {
	sum := sha256.Sum256(random)
	return base32.StdEncoding.EncodeToString(sum[:5])[:checksumLength]
}

func isGenerated(password []byte) bool {
	return len(password) == randomLength+checksumLength && string(password[randomLength:]) == checksum(password[:randomLength])
}

func fastHash(password string) string {
	sum := sha256.Sum256([]byte(password))
	return string(plainSHA256) + hashEncoding.EncodeToString(sum[:])
}

// CheckHash returns an error if no login could ever match a hash. The error's text continues a sentence whose subject
// is the hash, and quotes no part of it.
func CheckHash(hash string) error {
	_, err := parseHash(hash)
	return err
}

func parseHash(text string) (hash, error) {
	switch {
	case strings.HasPrefix(text, string(argon2id)):
		return parseArgon2id(text)
	case strings.HasPrefix(text, string(plainSHA256)):
		key, err := hashEncoding.DecodeString(text[len(plainSHA256):])
		if err != nil || len(key) != sha256.Size {
			return hash{}, errDamaged
		}
		return hash{scheme: plainSHA256, key: key}, nil
	case strings.HasPrefix(text, string(mosquittoSHA512)), strings.HasPrefix(text, string(mosquittoPBKDF2)):
		return parseMosquitto(text)
	default:
		return hash{}, fmt.Errorf("is not an Argon2id hash, which starts with %s, nor one of Mosquitto's, which start with %s or %s; make a new one with trestle passwd",
			argon2id, mosquittoSHA512, mosquittoPBKDF2)
	}
}

func parseArgon2id(text string) (hash, error) {
	h := hash{scheme: argon2id}
	cost, rest, _ := strings.Cut(text[len(argon2id):], "$")
	salt, key, _ := strings.Cut(rest, "$")
	_, costErr := fmt.Sscanf(cost, costFormat, &h.memory, &h.passes, &h.lanes)
	var saltErr, keyErr error
	h.salt, saltErr = hashEncoding.DecodeString(salt)
	h.key, keyErr = hashEncoding.DecodeString(key)
	switch {
	case errors.Join(costErr, saltErr, keyErr) != nil, h.String() != text,
		h.passes < 1, h.lanes < 1, h.memory < 8*uint32(h.lanes),
		len(h.salt) < 8, len(h.salt) > 64, len(h.key) < 16, len(h.key) > 64:
		return hash{}, errDamaged
	case h.memory > maxMemory, h.passes > maxPasses, h.memory*h.passes > maxWork, h.lanes > maxLanes:
		return hash{}, fmt.Errorf("costs too much to check: the limits are %d for m, %d for t, %d for m times t, and %d for p; make a new one with trestle passwd",
			maxMemory, maxPasses, maxWork, maxLanes)
	}
	return h, nil
}

// parseMosquitto reads $6$salt$key or $7$rounds$salt$key. The $6$ of crypt(3) is another scheme, and fails here.
func parseMosquitto(text string) (hash, error) {
	h := hash{scheme: scheme(text[:len(mosquittoSHA512)])}
	rest := text[len(h.scheme):]
	if h.scheme == mosquittoPBKDF2 {
		var digits string
		digits, rest, _ = strings.Cut(rest, "$")
		rounds, err := strconv.ParseUint(digits, 10, 32)
		if err != nil || rounds == 0 {
			return hash{}, errDamaged
		}
		if rounds > maxRounds {
			return hash{}, fmt.Errorf("costs too much to check: the limit is %d rounds; make a new one with trestle passwd", maxRounds)
		}
		h.passes = uint32(rounds)
	}
	salt, key, _ := strings.Cut(rest, "$")
	var saltErr, keyErr error
	h.salt, saltErr = base64.StdEncoding.DecodeString(salt)
	h.key, keyErr = base64.StdEncoding.DecodeString(key)
	if saltErr != nil || keyErr != nil || len(h.salt) == 0 || len(h.salt) > 128 || len(h.key) != sha512.Size {
		return hash{}, errors.New("is damaged, cut short, or not from mosquitto_passwd; copy it again, or make a new one with trestle passwd")
	}
	return h, nil
}

// String is for an Argon2id hash.
func (h hash) String() string {
	return string(argon2id) + fmt.Sprintf(costFormat, h.memory, h.passes, h.lanes) +
		"$" + hashEncoding.EncodeToString(h.salt) + "$" + hashEncoding.EncodeToString(h.key)
}

// isFast reports whether a check is cheap enough to need no turn at the verifier.
func (h hash) isFast() bool { return h.scheme != argon2id && h.passes <= fastRounds }

func (h hash) derive(password []byte) []byte {
	switch h.scheme {
	case plainSHA256:
		return new(sha256.Sum256(password))[:]
	case mosquittoSHA512:
		return new(sha512.Sum512(slices.Concat(password, h.salt)))[:]
	case mosquittoPBKDF2:
		key, _ := pbkdf2.Key(sha512.New, string(password), h.salt, int(h.passes), len(h.key)) // a failure gives nil, which matches no key
		return key
	default:
		return argon2.IDKey(password, h.salt, h.passes, h.memory, h.lanes, uint32(len(h.key)))
	}
}

func (h hash) matches(password []byte) bool {
	return subtle.ConstantTimeCompare(h.derive(password), h.key) == 1
}
