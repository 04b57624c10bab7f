package auth

import (
	"strings"
	"testing"
)

// referenceHash is of "password", and was made by the reference implementation's argon2 command.
const referenceHash = "$argon2id$v=19$m=256,t=2,p=2$dHJlc3RsZS1zYWx0$IxXn1ZpuViPV/heL8QFC2rK7ze9I+uTtfMUg1FupFbM"

// quickHash is a real hash at the least cost.
func quickHash(password string) string {
	h := newHash()
	h.memory, h.passes = 8, 1
	h.key = h.derive([]byte(password))
	return h.String()
}

func mustParseHash(t *testing.T, text string) hash {
	t.Helper()
	h, err := parseHash(text)
	if err != nil {
		t.Fatalf("%s %v", text, err)
	}
	return h
}

func TestHashIsSaltedAndUsesEveryByte(t *testing.T) {
	t.Parallel()
	password := strings.Repeat("\x00é ", MaxPassword/4)
	text, err := Hash(password)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(text, "$argon2id$v=19$m=19456,t=2,p=1$") {
		t.Errorf("%s is not at the standard cost", text)
	}
	if again, _ := Hash(password); again == text {
		t.Error("two hashes share a salt")
	}
	h := mustParseHash(t, text)
	if !h.matches([]byte(password)) || h.matches([]byte(password[:MaxPassword-1]+"x")) {
		t.Error("the hash must match its password, and not one with another last byte")
	}
}

func TestHashRefusesWhatCouldNotLogIn(t *testing.T) {
	t.Parallel()
	for _, password := range []string{"", strings.Repeat("a", MaxPassword+1)} {
		if _, err := Hash(password); err == nil {
			t.Errorf("hashed a password of %d bytes", len(password))
		}
	}
}

func TestHashFromAnotherTool(t *testing.T) {
	t.Parallel()
	if h := mustParseHash(t, referenceHash); !h.matches([]byte("password")) || h.matches([]byte("Password")) {
		t.Error("the hash must match its password alone")
	}
}

func TestCheckHash(t *testing.T) {
	t.Parallel()
	const salt, key = "$c29tZXNhbHQ", "$AAAAAAAAAAAAAAAAAAAAAA"
	costing := func(cost string) string { return string(argon2id) + cost + salt + key }
	for text, want := range map[string]string{
		costing("m=8,t=1,p=1"):      "",
		costing("m=65536,t=4,p=4"):  "",
		costing("m=16384,t=16,p=1"): "",

		"":                                       "not an Argon2id hash",
		"hunter2":                                "not an Argon2id hash",
		"$2y$10$" + strings.Repeat("a", 53):      "not an Argon2id hash",
		"$argon2i$v=19$m=8,t=1,p=1" + salt + key: "not an Argon2id hash",

		costing("m=65537,t=1,p=1"):     "costs too much",
		costing("m=65536,t=5,p=1"):     "costs too much",
		costing("m=8,t=17,p=1"):        "costs too much",
		costing("m=65536,t=65536,p=1"): "costs too much",
		costing("m=64,t=1,p=5"):        "costs too much",

		costing("m=8,t=0,p=1"):        "damaged",
		costing("m=8,t=1,p=0"):        "damaged",
		costing("m=8,t=1,p=257"):      "damaged",
		costing("m=7,t=1,p=1"):        "damaged",
		costing("m=8,t=1,p=1,data=a"): "damaged",
		costing("m=8,t=1,p=1") + "\n": "damaged",

		string(argon2id) + "m=8,t=1,p=1" + salt:           "damaged",
		string(argon2id) + "m=8,t=1,p=1" + salt + "$AAAA": "damaged",
		string(argon2id) + "m=8,t=1,p=1$" + key:           "damaged",
	} {
		err := CheckHash(text)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("CheckHash(%q) = %v, want %q", text, err, want)
		}
	}
}

// mosquittoHashes are of "correct horse", and were made by mosquitto_passwd 2.0.11. Each says whether it is fast.
var mosquittoHashes = map[string]bool{
	"$6$RanskBIDUPcSaeGL$NP7cCUZe7w3rT07pTQNbyWCBx6cYMyCrx0A08yTAusAfvz8o4dI3OorMqCmWOapF4Whytt66G9vQbP49nuQHhg==":      true,
	"$7$101$Cg1XoCUNQ7eL/mZG$k8XmnuBWA5/ssRERFfqeo7Zv1UstOY72Iqlp4GeahNpOBqJP+n7/MtayG29kOGHjy4TkE9A1YDm1ggD780HKRg==":  true,
	"$7$5000$lPgeSld5Cfolhg4z$xW1Xw/8WqfYqDpEx2XPJ7YIr+sl2NS/Ks3Ck5py24CFi073vo2ZQu3rsKqm2jfQ2PRVXtA0UVFG0JCcemeQsbg==": false,
}

func TestMosquittoHashes(t *testing.T) {
	t.Parallel()
	for text, isFast := range mosquittoHashes {
		d := directoryOf([]User{{Name: "u", PasswordHash: text}}, nil)
		hashes := countHashes(d)
		wantLogin(t, d, "u", "correct horse", nil)
		if (hashes.Load() == 0) != isFast {
			t.Errorf("%s took %d turns at the verifier", text, hashes.Load())
		}
		wantLogin(t, d, "u", "correct horsf", ErrRefused)
		for length := range len(text) {
			if CheckHash(text[:length]) == nil {
				t.Errorf("%s is accepted", text[:length])
			}
		}
	}
}

func TestOnlyGeneratedPasswordsGetAFastHash(t *testing.T) {
	t.Parallel()
	password, text := Generate()
	if again, _ := Hash(password); again != text || !mustParseHash(t, text).isFast() {
		t.Errorf("a generated password has the hashes %s and %s", text, again)
	}
	if other, _ := Generate(); other == password {
		t.Error("a password was generated twice")
	}
	if chosen, _ := Hash(strings.Repeat("A", len(password))); mustParseHash(t, chosen).isFast() {
		t.Error("a chosen password has a fast hash")
	}
}

func FuzzParseHash(f *testing.F) {
	f.Add(referenceHash)
	f.Add(fastHash("a"))
	for text := range mosquittoHashes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		h, err := parseHash(text)
		if err != nil {
			return
		}
		if len(h.key) < 16 || h.memory > maxMemory || h.passes > maxRounds {
			t.Fatalf("%q is too weak or costs too much", text)
		}
		if h.isFast() && h.matches([]byte("another password")) {
			t.Fatalf("%q matches another password", text)
		}
	})
}
