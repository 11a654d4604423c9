package content_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/content"
)

// selfSigned returns a certificate and its key as one PEM text.
func selfSigned(t *rapid.T, names []string) string {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{DNSNames: names}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestCertificatesAreToldApartByKeyAndAlikeByNames(t *testing.T) {
	genNames := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a.example.com", "b.example.com", "c"}), rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		names, others := genNames.Draw(t, "names"), genNames.Draw(t, "others")
		text := selfSigned(t, names)
		one, another := content.Certificates(text), content.Certificates(selfSigned(t, others))
		if key := content.KeyOf(text); !key.Equal(one[0].PublicKey) || key.Equal(another[0].PublicKey) || !content.Signs(one, one[0]) || content.Signs(another, one[0]) {
			t.Fatal("a key or a signature is misjudged")
		}
		cert, key, err := content.Rekeyed(text, text)
		if err != nil {
			t.Fatal(err)
		}
		rekeyed := content.Certificates(string(cert))
		if !content.KeyOf(string(key)).Equal(rekeyed[0].PublicKey) || content.Signs(one, rekeyed[0]) || content.Names(rekeyed[0]) != content.Names(one[0]) {
			t.Fatal("Rekeyed has kept the key, or changed the names")
		}
		same := slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(others)))
		if a, b := content.Names(one[0]), content.Names(another[0]); (a == b) != same {
			t.Fatalf("the names are %q and %q", a, b)
		}
	})
}
