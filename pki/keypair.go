package pki

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// KeyPair declares a key that signs tokens, and the public keys that verify them.
type KeyPair struct {
	// Name makes the data keys Name+".key" and Name+".pub". Empty means "signing". Another name
	// declares another key, and removes this one.
	Name string
	// Algorithm and Encoding describe the private key. If the stored key has another Algorithm, it
	// is replaced in stages. Encoding applies only to new keys.
	Algorithm Algorithm
	Encoding  Encoding

	// Token and MaxAge trigger a replacement, Window holds it, and Now is the time to decide for.
	// See [policy.Triggers].
	Token  policy.Source
	MaxAge time.Duration
	Window policy.Window
	Now    time.Time
}

// Entries returns a staged entry for the private key, and an entry for the public keys as PEM.
// Use the private key's data key, such as signing.key, to refer to the rotation.
//
// During a rotation both public keys are listed, with the same bytes in both stages. End the stage
// Proposed once every verifier has loaded them, and the stage Published once the tokens that the
// old key signed have expired.
//
// A private key that is missing or damaged is an error, because a new one would void every token.
func (k KeyPair) Entries() []policy.Entry {
	private, public := k.privateKey(), cmp.Or(k.Name, "signing")+".pub"
	signing := policy.Rotating(private, k.generate, policy.Triggers{Token: k.Token, MaxAge: k.MaxAge, Window: k.Window, Now: k.Now})
	signing.Staged = true
	if k.Algorithm != "" {
		signing.When.Inputs = policy.Text(string(k.Algorithm))
		signing.When.Verify = func(_ context.Context, current, _ policy.Data) (bool, error) {
			key, err := pemtext.Of(current, private).PrivateKey()
			return err == nil && k.Algorithm.accepts(key.Public()), fault.Preconditions.Wrap(err)
		}
	}
	verifying := policy.Rotating(public, k.list, policy.Triggers{
		Inputs: policy.ValuesOf(private, private+staging.Next, private+staging.Previous),
		Verify: func(ctx context.Context, current, settled policy.Data) (bool, error) {
			want, err := k.list(ctx, settled)
			stored, _ := pemtext.Of(current, public).PublicKeys() // A damaged list is made again.
			return bytes.Equal(encodePublicKeys(stored), want), err
		},
	})
	verifying.Derived = true
	return []policy.Entry{signing, verifying}
}

func (k KeyPair) privateKey() string { return cmp.Or(k.Name, "signing") + ".key" }

func (k KeyPair) generate(context.Context, policy.Data) ([]byte, error) {
	key, err := k.Algorithm.newKey()
	if err != nil {
		return nil, err
	}
	return k.Encoding.encode(key)
}

func (k KeyPair) list(_ context.Context, settled policy.Data) ([]byte, error) {
	var public []crypto.PublicKey
	for _, suffix := range []string{"", staging.Next, staging.Previous} {
		if _, stored := settled[k.privateKey()+suffix]; !stored && suffix != "" {
			continue
		}
		key, err := pemtext.Of(settled, k.privateKey()+suffix).PrivateKey()
		if err != nil {
			return nil, fault.Preconditions.Wrap(err)
		}
		public = append(public, key.Public())
	}
	return encodePublicKeys(public), nil
}

// encodePublicKeys gives the same bytes for the same keys in any order.
func encodePublicKeys(keys []crypto.PublicKey) []byte {
	var blocks [][]byte
	for _, key := range keys {
		der, _ := x509.MarshalPKIXPublicKey(key) // It fails only for DSA, which matches no private key here.
		blocks = append(blocks, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
	}
	slices.SortFunc(blocks, bytes.Compare)
	return slices.Concat(slices.CompactFunc(blocks, bytes.Equal)...)
}
