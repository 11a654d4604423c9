package pemtext_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki/internal/pemtext"
)

func TestKeysAreFoundHoweverTheFileWasSaved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key := ed25519.NewKeyFromSeed(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "seed"))
		private, _ := x509.MarshalPKCS8PrivateKey(key)
		public, _ := x509.MarshalPKIXPublicKey(key.Public())
		file := strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}))) +
			rapid.SampledFrom([]string{"", "\n", "\n# a comment\n", "\n\ufeff"}).Draw(t, "between") +
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
		text := pemtext.Text{Key: "file", Content: strings.ReplaceAll(file, "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r", " \n  "}).Draw(t, "line end"))}

		signer, err := text.PrivateKey()
		keys, keysErr := text.PublicKeys()
		if err != nil || keysErr != nil || !key.Equal(signer) || len(keys) != 1 || !pemtext.SameKey(keys[0], key.Public()) {
			t.Fatalf("got other keys, or the errors %v and %v", err, keysErr)
		}
	})
}
