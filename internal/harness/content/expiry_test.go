package content_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/content"
)

func TestABackdatedCredentialDiffersOnlyInItsAge(t *testing.T) {
	token := "eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1900000000,"sub":"app"}`)) + ".c2ln"
	rapid.Check(t, func(t *rapid.T) {
		pair := selfSigned(t, []string{"db.example.com"})
		text := rapid.SampledFrom([]string{pair, "Bearer " + token}).Draw(t, "text")
		age := time.Duration(rapid.IntRange(-9000, -1).Draw(t, "hours")) * time.Hour // The certificate expires in the year 1.
		before := content.ExpiringIn(text)
		old, older, err := before.Backdate(age, []string{"no key", pair})
		if err != nil {
			t.Fatal(err)
		}
		backdated := strings.Replace(text, old, older, 1)
		after := content.ExpiringIn(backdated)
		if !after.Expires.Equal(before.Expires.Add(-age)) || before.In(backdated) || !before.In(text) {
			t.Fatalf("it expires at %v, and did at %v", after.Expires, before.Expires)
		}
		if after.Cert != nil && (!content.Signs(content.Certificates(pair), after.Cert) || content.Names(after.Cert) != content.Names(before.Cert)) {
			t.Fatal("the copy has another issuer or other names")
		}
	})
}
