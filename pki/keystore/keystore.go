package keystore

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// Keystore returns an entry for key, which holds the private key and the certificates of an
// earlier leaf, under the password in the earlier key passwordKey. leafName is the leaf's Name, so
// the store is made from leafName+".crt" and leafName+".key". Empty means "tls".
//
// The store has one item, to which Java gives the alias "1". Its key has the store's password.
func Keystore(key, leafName, passwordKey string) policy.Entry {
	certKey, keyKey := cmp.Or(leafName, "tls")+".crt", cmp.Or(leafName, "tls")+".key"
	return entry(key, passwordKey, []string{certKey, keyKey}, func(settled policy.Data) (content, error) {
		chain, certErr := pemtext.Of(settled, certKey).Certificates()
		private, keyErr := pemtext.Of(settled, keyKey).PrivateKey()
		if err := cmp.Or(certErr, keyErr); err != nil {
			return nil, err
		}
		if !pemtext.SameKey(private.Public(), chain[0].PublicKey) {
			return nil, fmt.Errorf("%s does not match the first certificate in %s", keyKey, certKey)
		}
		return identity{private, chain}, nil
	})
}

// Truststore returns an entry for key, which holds the certificates of the earlier key bundleKey
// as trusted ones, under the password in the earlier key passwordKey. Each one's alias is its
// SHA-256 fingerprint, because the two CAs of a replacement have the same subject.
func Truststore(key, bundleKey, passwordKey string) policy.Entry {
	return entry(key, passwordKey, []string{bundleKey}, func(settled policy.Data) (content, error) {
		certs, err := pemtext.Of(settled, bundleKey).Certificates()
		return trustedOf(certs), err
	})
}

// content is what a store should hold.
type content interface {
	encode(password string) ([]byte, error)
	isIn(store []byte, password string) bool
}

func entry(key, passwordKey string, from []string, parse func(policy.Data) (content, error)) policy.Entry {
	values := policy.ValuesOf(append(from, passwordKey)...)
	inputs := func(ctx context.Context, settled policy.Data) ([]byte, error) {
		joined, err := values(ctx, settled)
		if err != nil {
			return nil, err
		}
		password := settled[passwordKey]
		if len(password) == 0 || slices.ContainsFunc(password, func(b byte) bool { return b < ' ' || b > '~' }) {
			return nil, fault.Invalid.Errorf("the password in %q is empty or not printable ASCII, which Java asks for", passwordKey)
		}
		return append([]byte("pkcs12:"), joined...), nil
	}
	generate := func(ctx context.Context, settled policy.Data) ([]byte, error) {
		if _, err := inputs(ctx, settled); err != nil {
			return nil, err
		}
		want, err := parse(settled)
		if err != nil {
			return nil, fault.Preconditions.Wrap(err)
		}
		return want.encode(string(settled[passwordKey]))
	}
	verify := func(_ context.Context, current, settled policy.Data) (bool, error) {
		want, err := parse(settled)
		if err != nil {
			return false, fault.Preconditions.Wrap(err)
		}
		return iterationsIn(current[key]) <= maxIterations && want.isIn(current[key], string(settled[passwordKey])), nil
	}
	e := policy.Rotating(key, generate, policy.Triggers{Inputs: inputs, Verify: verify})
	e.Derived = true
	return e
}

type identity struct {
	key   crypto.Signer
	chain []*x509.Certificate
}

func (id identity) encode(password string) ([]byte, error) {
	return pkcs12.Modern2023.Encode(id.key, id.chain[0], id.chain[1:], password)
}

// isIn accepts further certificates after the chain, since most tools add the root.
func (id identity) isIn(store []byte, password string) bool {
	key, leaf, rest, err := pkcs12.DecodeChain(store, password)
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok || !pemtext.SameKey(signer.Public(), id.key.Public()) {
		return false
	}
	chain := slices.Insert(rest, 0, leaf)
	return len(chain) >= len(id.chain) && slices.EqualFunc(chain[:len(id.chain)], id.chain, (*x509.Certificate).Equal)
}

// trusted is in bytewise order, without duplicates.
type trusted []*x509.Certificate

func trustedOf(certs []*x509.Certificate) trusted {
	slices.SortFunc(certs, func(x, y *x509.Certificate) int { return bytes.Compare(x.Raw, y.Raw) })
	return slices.CompactFunc(certs, (*x509.Certificate).Equal)
}

func (t trusted) encode(password string) ([]byte, error) {
	items := make([]pkcs12.TrustStoreEntry, len(t))
	for i, cert := range t {
		items[i] = pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: fmt.Sprintf("%x", sha256.Sum256(cert.Raw))}
	}
	return pkcs12.Modern2023.EncodeTrustStoreEntries(items, password)
}

// isIn rejects any store for two certificates of one subject. Tools make an alias from the subject,
// Java keeps one item for each alias, and the decoder does not show aliases.
func (t trusted) isIn(store []byte, password string) bool {
	subjects := map[string]bool{}
	for _, cert := range t {
		subjects[cert.Subject.String()] = true
	}
	certs, err := pkcs12.DecodeTrustStore(store, password)
	return err == nil && len(subjects) == len(t) && slices.EqualFunc(trustedOf(certs), t, (*x509.Certificate).Equal)
}
