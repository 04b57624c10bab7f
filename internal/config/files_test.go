package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/trestle-mq/trestle/internal/auth"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// readWith loads a configuration that has a file called "f" beside it, and reads the files that it names.
func readWith(t *testing.T, toml, content string) (Config, Files, error) {
	t.Helper()
	path := writeFile(t, toml)
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "f"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	c := mustLoad(t, Flags{Config: path}, nil)
	files, err := c.ReadFiles()
	return c, files, err
}

func TestPasswordFiles(t *testing.T) {
	t.Parallel()
	const user, password = "[[user]]\nname = 'a'\npassword_file = 'f'\n", "sésame ${X}"
	utf16 := encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), password+"\r\n")
	for _, content := range []string{password, password + "\n", "\n" + password + "\r\n \r\n", "\uFEFF" + password, utf16} {
		c, _, err := readWith(t, user+oneBridge+"user = 'a'\npassword_file = 'f'", content)
		wantEqual(t, []any{c.Users[0].Password, c.Bridges[0].Password, err}, []any{password, password, nil})
	}
	for content, want := range map[string]string{
		"\r\n":                         "is empty",
		"a:sesame\nb:sesame\n":         "not one line",
		"sesame \r\n":                  "a space at the start or the end",
		"sesame\x00":                   "not one line",
		strings.Repeat("sesame", 1000): "at most 4096 bytes",
		someHash + "\n":                "put the hash in password_hash",
	} {
		_, _, err := readWith(t, user, content)
		wantErrors(t, err, `user "a": user.password_file…`+want)
		if strings.Contains(err.Error(), "sesame") || strings.Contains(err.Error(), "$argon2id") {
			t.Errorf("the error has the secret: %v", err)
		}
	}
	_, _, err := readWith(t, "[[user]]\nname = 'a'\npassword_file = 'absent'", "")
	wantErrors(t, err, `user "a": …cannot be read`)
}

func TestTokenKeyFiles(t *testing.T) {
	t.Parallel()
	const jwt = "[jwt]\nkey_file = 'f'\n" + claims
	cert, private := selfSigned(t)
	block, _ := pem.Decode([]byte(cert))
	key, _ := must(x509.ParseCertificate(block.Bytes)).PublicKey.(ed25519.PublicKey)
	der := must(x509.MarshalPKIXPublicKey(key))
	public := pemText("PUBLIC KEY", der)
	set := `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "` + base64.RawURLEncoding.EncodeToString(key) + `"}]}`
	one := []auth.Key{{Public: key}}
	for content, want := range map[string][]auth.Key{public: one, cert: one, "\uFEFF\r\n" + set: one, public + cert: {one[0], one[0]}} {
		_, files, err := readWith(t, jwt, content)
		wantEqual(t, []any{files.TokenKeys, err}, []any{want, nil})
	}
	weak := &rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), 1023, 1), E: 65537}
	for content, want := range map[string]string{
		private:        "holds a private key…-pubout",
		string(der):    "not a PEM file…-inform DER",
		set[:20]:       "not a JSON Web Key Set",
		`{"keys": []}`: "no public signing key",
		pemText("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(weak)): "2048",
		pemText("X509 CRL", der):                                    "contains no public key",
	} {
		_, _, err := readWith(t, jwt, content)
		wantErrors(t, err, "jwt.key_file…"+want)
	}
}

// revoke makes an authority, and its list of count revoked certificates in DER.
func revoke(count int) (authority string, list []byte) {
	private := ed25519.NewKeyFromSeed([]byte(rand.Text() + "------"))
	template := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCRLSign}
	der := must(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	revoked := &x509.RevocationList{Number: big.NewInt(1), RevokedCertificateEntries: make([]x509.RevocationListEntry, count)}
	for i := range count {
		serial := new(big.Int).Lsh(big.NewInt(int64(i+1)), 130)
		revoked.RevokedCertificateEntries[i] = x509.RevocationListEntry{SerialNumber: serial, RevocationTime: time.Now()}
	}
	return pemText("CERTIFICATE", der), must(x509.CreateRevocationList(rand.Reader, revoked, must(x509.ParseCertificate(der)), private))
}

func TestRevocationLists(t *testing.T) {
	t.Parallel()
	firstCA, first := revoke(0)
	secondCA, second := revoke(100_000)
	_, foreign := revoke(1)
	// The files in testdata are from openssl ca -gencrl, which writes version 1 unless it has a crlnumber.
	read := func(name string) string { return string(must(os.ReadFile("testdata/" + name))) }
	toml := "[tls]\ncrl = 'f'\nca = '" + writeFile(t, firstCA+secondCA+read("ca.pem")) + "'"
	_, files, err := readWith(t, toml, pemText("X509 CRL", first)+pemText("X509 CRL", second)+read("crl-v1.pem")+read("crl-v2.pem"))
	var counts []int
	for _, list := range files.RevocationLists {
		counts = append(counts, len(list.RevokedCertificateEntries))
	}
	wantEqual(t, []any{counts, err}, []any{[]int{0, 100_000, 1, 1}, nil})
	for content, want := range map[string]string{
		string(first):                   "openssl crl -inform DER",
		firstCA:                         "BEGIN X509 CRL",
		pemText("X509 CRL", foreign):    "no certificate in tls.ca has signed",
		pemText("X509 CRL", first[:20]): "error in list 1",
		read("crl-v1.pem")[:100]:        "cut short",
	} {
		_, _, err := readWith(t, toml, content)
		wantErrors(t, err, "tls.crl…"+want)
	}
}
