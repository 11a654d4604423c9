package content_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/content"
)

func fits(file, password string) bool {
	return slices.ContainsFunc(content.Hashes(file), func(hash string) bool { return content.MadeFrom(hash, password) })
}

func TestCommonSchemesAreKnown(t *testing.T) {
	htpasswd, err := bcrypt.GenerateFromPassword([]byte("pencil"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	// Python's hashlib made the others.
	for scheme, hash := range map[string]string{
		"bcrypt":     string(htpasswd),
		"PostgreSQL": "SCRAM-SHA-256$4096:AQIDBAUGBwgJCgsMDQ4PEA==$B9Mb8TSkDsvpddTD0BDmSDpJAo08+gvK8zcSCGRjCZw=:0z4kjgndRyJQnA93HtYE376F1vMDI59QM1nDcPyu8Rw=",
		"Django":     "pbkdf2_sha256$1000$Xk3pQ9vLr2Tz$LSNGhd53qj4VQrxqSgfvFPNEQtw0fSFgU4SgbNu90sg=",
		"RabbitMQ":   "AQIDBK2cebAKIazKZgMV/VyEC6An5TcHYnIgStVcKiweOwM5",
		"LDAP":       "{SSHA}wQlfDRC2U2VxQ+eMKr7SFL0BmVgBAgMEBQYHCA==",
		"an HMAC":    "0102030405060708090a0b0c0d0e0f10:b483c71b540ad7a2ac3d7a2c13b75a00149e8715d5d5614c1811d2446c9db1c5acd75fef2c5ea7fc5401be787d89793b0edcd7052f60e89d5f8a2518780d4705",
	} {
		for _, format := range []string{"%s", "admin:%s\nguest:none\n", `{"password_hash": "%s"}`, "password=%s"} {
			if file := fmt.Sprintf(format, hash); !fits(file, "pencil") || fits(file, "pencils") {
				t.Errorf("%s in %q: fits its password: %t; fits another: %t", scheme, format, fits(file, "pencil"), fits(file, "pencils"))
			}
		}
	}
}

func TestAHashFitsOnlyItsOwnPassword(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password, other := rapid.String().Draw(t, "password"), rapid.String().Draw(t, "other")
		salt := rapid.StringMatching(`[A-Za-z0-9]{4,24}`).Draw(t, "salt")
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(salt+password)))
		file := salt + rapid.SampledFrom([]string{"$", ":", "."}).Draw(t, "separator") + digest
		if !fits(file, password) || !content.MadeFrom(digest, password, salt) || fits(file, other) != (other == password) {
			t.Fatalf("%q is misjudged", file)
		}
	})
}
