package gauges

import (
	"context"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func TestExpiryIsThatOfTheFirstCertificateToExpire(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	rapid.Check(t, func(t *rapid.T) {
		hours := rapid.SliceOfN(rapid.IntRange(1, 1e5), 1, 3).Draw(t, "hours")
		var text []byte
		for _, h := range hours {
			ca, err := policy.Decide(context.Background(), policy.Stored{}, []policy.Entry{pki.CA{CommonName: "ca", Lifetime: time.Duration(h) * time.Hour, Now: now}.Entry()})
			if err != nil {
				t.Fatal(err)
			}
			between := rapid.SampledFrom([]string{"", "# a comment\r\n", string(ca.Data[pki.CAKey]), "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"}).Draw(t, "between")
			text = slices.Concat(text, []byte(between), ca.Data[pki.CACert])
		}
		if got, want := firstExpiry(text), now.Add(time.Duration(slices.Min(hours))*time.Hour); !got.Equal(want) {
			t.Fatalf("it expires at %s, want %s", got, want)
		}
	})
}
