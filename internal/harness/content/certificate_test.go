package content_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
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

func TestRekeyedKeepsTheFormatOfTheKey(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 1024)
	ecKey, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	sec1, _ := x509.MarshalECPrivateKey(ecKey)
	pkcs8, _ := x509.MarshalPKCS8PrivateKey(rsaKey)
	for format, tc := range map[string]struct {
		key crypto.Signer
		der []byte
	}{
		"RSA PRIVATE KEY": {rsaKey, x509.MarshalPKCS1PrivateKey(rsaKey)},
		"EC PRIVATE KEY":  {ecKey, sec1},
		"PRIVATE KEY":     {rsaKey, pkcs8},
	} {
		der, _ := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, tc.key.Public(), tc.key)
		cert, key, err := content.Rekeyed(
			string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: format, Bytes: tc.der})))
		if err != nil {
			t.Fatalf("%s: %v", format, err)
		}
		public := content.KeyOf(string(key))
		if block, _ := pem.Decode(key); block.Type != format || public.Equal(tc.key.Public()) || !public.Equal(content.Certificates(string(cert))[0].PublicKey) {
			t.Errorf("%s: got a %s, the old key, or one that does not fit the certificate", format, block.Type)
		}
	}
}
