package format_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// This file has the records of stored users and of token holders. An archive that has them has a store for them alone.
const (
	identity         = "identity"
	identitySettings = `
[limits]
session_expiry = "876000h"
[jwt]
key_file = %q
issuer = "https://id.example.com"
audience = "trestle"
[[role]]
name = "sensor"
publish = ["/topic/plant.%%u.>", "/queue/reports"]
max_stored_bytes = "64KiB"
[[role]]
name = "viewer"
subscribe = ["/topic/plant.>"]
deny = ["/topic/plant.*.secret"]
[[user]]
name = "ops"
password = "ops-password"
admin = true
`
	storedName, storedPassword = "pump-7", "chosen by a person"
)

// Two of these exceed the sensor's max_stored_bytes.
var report = numbered("report", 40<<10)

// serveIdentity runs the gateway with a new signing key, and returns the login of a token holder's persistent session.
func serveIdentity(t *testing.T, store storeFlag) (*gatewaytest.Process, gatewaytest.Hello) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	must(t, err)
	keyFile := filepath.Join(t.TempDir(), "public.pem")
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600))
	claims := jwt.MapClaims{
		"iss": "https://id.example.com", "aud": "trestle", "sub": "alice", "roles": []string{"viewer"},
		"exp": time.Now().Add(time.Hour).Unix(),
	}
	viewer := persistentSession("browser")
	viewer.User = "token"
	viewer.Password, err = jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(private)
	must(t, err)
	return serve(t, store, identity, fmt.Sprintf(identitySettings, keyFile)), viewer
}

func connectStoredUser(g *gatewaytest.Process) *gatewaytest.MQTT {
	return g.MQTT(mqtt5, gatewaytest.Hello{User: storedName, Password: storedPassword})
}

func generateIdentity(t *testing.T, dir string) {
	g, viewer := serveIdentity(t, foldersIn(dir))
	body := fmt.Sprintf(`{"items": [{"name": %q, "password": %q, "roles": ["sensor"]}]}`, storedName, storedPassword)
	client := http.Client{Timeout: gatewaytest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://ops:ops-password@"+g.Addr("http")+"/api/v1/users", "application/json", strings.NewReader(body))
	must(t, err)
	must(t, response.Body.Close())
	equal(t, "the status of adding a user", response.StatusCode, http.StatusOK)

	g.MQTT(mqtt5, viewer).Subscribe("plant/#", 1).Disconnect()
	pump := connectStoredUser(g)
	pump.Publish("plant/pump-7/pressure", "before", 1)
	pump.Publish("$queue/reports", report, 1)
	g.Kill()
}

// checkIdentity finds all that generateIdentity left. While the token's holder is away, only the session's record knows its role.
func checkIdentity(t *testing.T, store storeFlag) {
	g, viewer := serveIdentity(t, store)
	pump := connectStoredUser(g)
	pump.Publish("plant/pump-7/secret", "denied", 1)
	pump.Publish("plant/pump-7/pressure", "after", 1)
	session := g.MQTT(mqtt5, viewer)
	equal(t, "session present", session.Connack.SessionPresent, true)
	session.Take("before", "after")

	const quotaExceeded = 0x97
	pump.Post(gatewaytest.Packet{Type: gatewaytest.Publish, ID: 99, QoS: 1, Topic: "$queue/reports", Payload: report})
	equal(t, "the reason in the answer to a second report", pump.Next().Reason, quotaExceeded)
}
