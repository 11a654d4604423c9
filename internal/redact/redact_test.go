package redact_test

import (
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/redact"
)

func TestAnyLongPartOfAValueIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[A-Z]{12,60}`).Draw(t, "value")
		from := rapid.IntRange(0, len(value)-12).Draw(t, "from")
		part := value[from:rapid.IntRange(from+12, len(value)).Draw(t, "to")]
		data := map[string][]byte{"k": []byte(value), "empty": nil}
		if got := redact.Fragments("denied: "+part+" is weak", data); got != "denied: [redacted] is weak" {
			t.Fatalf("got %q", got)
		}
		if got := redact.Values("a"+value+"b", data); strings.Contains(got, value) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestVeryShortValueIsCutOnlyAsAWord(t *testing.T) {
	if got := redact.Values(`cannot apply "app"`, map[string][]byte{"user": []byte("app\n")}); got != `cannot apply "[redacted]"` {
		t.Errorf("got %q", got)
	}
}

func TestAValueIsCutHoweverAURIEscapesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`X[Y @/+%:é!$]{3,8}Z`).Draw(t, "value")
		for _, escaped := range []string{
			url.QueryEscape(value), url.PathEscape(value), url.User(value).String(), strings.ReplaceAll(url.QueryEscape(value), "%2F", "%2f"),
		} {
			if got := redact.Values("100% bad: db://app:"+escaped+"@db", map[string][]byte{"k": []byte(value)}); got != "100% bad: db://app:[redacted]@db" {
				t.Fatalf("got %q", got)
			}
		}
	})
}
