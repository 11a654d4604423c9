package pki_test

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func publicKeyOf(t rapid.TB, private []byte) string {
	block, _ := pem.Decode(private)
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	must(t, err)
	der, err := x509.MarshalPKIXPublicKey(key.(crypto.Signer).Public())
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

func TestPublicKeysAreThoseOfEveryStoredPrivateKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s secret
		pair, requests := pki.KeyPair{Token: policy.Text(""), Now: epoch}, 0
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			event := rapid.SampledFrom([]string{"request", "advance", "advance", "abandon", "algorithm", "edit the list", "lose the state"}).Draw(t, "event")
			wasProposed, before := len(s.Data["signing.key.next"]) > 0, s.Data["signing.pub"]
			switch {
			case event == "request":
				requests++
				pair.Token = policy.Text(fmt.Sprint(requests))
			case event == "algorithm":
				pair.Algorithm = rapid.SampledFrom([]pki.Algorithm{"", pki.P256, pki.Ed25519}).Draw(t, "algorithm")
			case event == "edit the list" && s.Data != nil:
				s.Data["signing.pub"] = before[1:]
			case event == "lose the state":
				s.State = nil
			}
			signer := s.Data["signing.key"]
			var err error
			switch {
			case event == "advance" && len(s.Values("signing.key")) == 2:
				_, err = s.keep(policy.Advance(ctx, s.Stored, pair.Entries(), "signing.key"))
			case event == "abandon" && wasProposed:
				_, err = s.keep(policy.Abandon(ctx, s.Stored, pair.Entries(), "signing.key"))
			default:
				_, err = s.keep(policy.Decide(ctx, s.Stored, pair.Entries()))
			}
			must(t, err)

			var want []string
			for _, private := range s.Values("signing.key") {
				want = append(want, publicKeyOf(t, private))
			}
			if slices.Sort(want); string(s.Data["signing.pub"]) != strings.Join(want, "") {
				t.Fatalf("signing.pub does not list the keys of %v", s.Data)
			}
			if signer != nil && !bytes.Equal(signer, s.Data["signing.key"]) && !bytes.Equal(before, s.Data["signing.pub"]) {
				t.Fatal("a key signs that verifiers did not have")
			}
		}
	})
}

func TestAdoptedKeyPairStays(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	adopted := policy.Data{
		"sa.key": pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		"sa.pub": pem.EncodeToMemory(&pem.Block{Type: "RSA PUBLIC KEY", Bytes: x509.MarshalPKCS1PublicKey(&key.PublicKey)}),
	}
	for algorithm, stage := range map[pki.Algorithm]policy.Stage{"": "", pki.RSA2048: "", pki.P256: policy.Proposed} {
		d, err := policy.Decide(ctx, policy.Stored{Data: adopted}, pki.KeyPair{Name: "sa", Algorithm: algorithm}.Entries())
		if must(t, err); d.Stages["sa.key"] != stage || d.Changed() != (stage != "") {
			t.Errorf("with the algorithm %q, got %v", algorithm, d)
		}
	}
	for _, algorithm := range []pki.Algorithm{"", pki.P256} {
		damaged := maps.Clone(adopted)
		damaged["sa.key"] = damaged["sa.key"][:100]
		d, err := policy.Decide(ctx, policy.Stored{Data: damaged}, pki.KeyPair{Name: "sa", Algorithm: algorithm}.Entries())
		if refused(t, err, "sa.key has a PEM block that is cut short"); d.Changed() {
			t.Errorf("with a damaged key, got %v", d)
		}
	}
}
