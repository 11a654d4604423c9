package pki

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Issuer builds entries for leaf certificates and trust bundles from a stored CA. The
// entries call [Store.Confirm] before each write, and at no other time. A CA from a stale
// cache therefore never signs a certificate or ends up in a bundle.
type Issuer struct {
	CA Store
	// CAName is the CA's [CA.Name], if it has one.
	CAName string
	// Trust lists further CAs for the bundles, such as the user's or another cluster's. Each source
	// returns PEM, of which only the certificates are used. A nil source or an empty value adds
	// nothing.
	Trust []policy.Source
	// Window, if set, holds the renewal of a leaf until it is open, but never for more than half of
	// the time that the leaf has left. A change of the CA or of the [Leaf] is followed at once.
	Window policy.Window
	// Now is the time to decide and to sign at. Zero means the current time.
	Now time.Time
}

// Leaf returns an entry for a certificate and its private key. The current CA signs the
// certificate. If it forbids a new host, the stored certificate keeps its names while a CA that
// permits the host is proposed, and until a published replacement has ended. A proposed CA signs
// only if there is no certificate that could stay.
//
// The certificate is reissued with a new key when:
//
//   - it is due for renewal, or was issued by a clock that was over 15 minutes ahead
//   - it has more than its Lifetime left
//   - its subject, Hosts, URIs, Algorithm or Encoding change
//   - it lacks one of its Usages, or has another
//   - it was not signed by the current CA
//   - someone else has changed it or its key
//
// The certificate may expire later than the CA's, because the CA's can be renewed without
// invalidating it. If the CA cannot sign, the error says why.
func (i Issuer) Leaf(leaf Leaf) policy.Entry {
	keys := leaf.keys()
	generate := func(ctx context.Context, current, _ policy.Data) (policy.Data, error) {
		leaf, ca, err := i.choose(leaf, current)
		if err == nil {
			err = cmp.Or(i.CA.Confirm(ctx), ca.check(i.now()))
		}
		var data policy.Data
		if err == nil {
			data, err = leaf.issue(i.now(), ca)
		}
		if err != nil && i.wouldDropIssuerOf(keys.chain(current)) {
			return nil, staging.BlockingError{Err: err}
		}
		return data, standalone(err)
	}
	judge := func(current policy.Data) (time.Time, policy.Reason, error) {
		return i.judge(ask("leaf").leaf(leaf), [][]byte{current[keys.cert], current[keys.key]}, func(i Issuer) (verdict, error) {
			return i.judgeLeaf(leaf, current)
		})
	}
	return policy.Entry{
		Update: policy.Replace,
		Group:  policy.Group{Keys: []string{keys.cert, keys.key}, Generate: generate},
		When: policy.Triggers{
			Inputs: policy.Text(leaf.CommonName), Window: i.Window, Now: i.Now,
			Due: func(_ context.Context, current, _ policy.Data) (time.Time, error) {
				at, _, err := judge(current)
				return at, standalone(err)
			},
			DueReason: func(current policy.Data) policy.Reason {
				_, reason, _ := judge(current)
				return reason
			},
			Expires: func(current policy.Data) time.Time {
				if certs := keys.chain(current); certs != nil {
					return certs[0].NotAfter
				}
				return time.Time{}
			},
		},
	}
}

// judge returns the verdict on texts, which also depends on all that is stored of the CA.
func (i Issuer) judge(question question, texts [][]byte, judge func(Issuer) (verdict, error)) (time.Time, policy.Reason, error) {
	if i.CA == nil {
		return time.Time{}, "", errNoCA
	}
	i.Now = i.now()
	keys := keysOfCA(i.CAName)
	certs := i.CA.Values(keys.cert)
	proposed := 0
	if len(certs) > 1 {
		proposed = len(i.certificates(staging.Next))
	}
	question = question.numbers(int64(len(texts)), int64(len(certs)), int64(proposed))
	v, err := remembered(i.Now, question, slices.Concat(texts, certs, i.CA.Values(keys.key)), func() (verdict, error) { return judge(i) })
	return v.due(i.Now), v.reason, err
}

func (i Issuer) judgeLeaf(leaf Leaf, stored policy.Data) (verdict, error) {
	leaf, ca, err := i.choose(leaf, stored)
	if err != nil {
		return verdict{}, err
	}
	certs := leaf.keys().chain(stored)
	switch {
	case certs == nil:
		return verdict{reason: policy.ReasonUnusable}, nil
	case signedBy(certs[0], ca.chain[0]):
	case i.outlastsItsRoot(certs[0]):
		return verdict{after: staging.Poll, reason: policy.ReasonCAChanged}, nil
	default:
		return verdict{reason: policy.ReasonCAChanged}, nil
	}
	if err := ca.check(i.now()); err != nil {
		return verdict{}, err
	}
	return leaf.due(i.now(), ca, certs, stored[leaf.keys().key])
}

// choose returns the certificate to have now, and the CA that signs it. A replacement goes on
// only while every leaf is in order, so one that needs a later CA must not fail meanwhile.
func (i Issuer) choose(leaf Leaf, stored policy.Data) (Leaf, *authority, error) {
	ca, err := i.authority("")
	if err != nil {
		return leaf, nil, err
	}
	canSign := func(ca *authority, leaf Leaf) bool { return leaf.try(i.now(), ca) == nil && ca.check(i.now()) == nil }
	if len(i.certificates("")) < 2 || canSign(ca, leaf) {
		return leaf, ca, nil
	}
	signer := ca
	// A proposed CA that is no better should be corrected before it is published.
	if len(i.certificates(staging.Next)) > 0 {
		if signer, err = i.authority(staging.Next); err != nil || !canSign(signer, leaf) {
			return leaf, ca, nil
		}
	}
	if certs := leaf.keys().chain(stored); certs != nil && canSign(ca, leaf.namedLike(certs[0])) {
		return leaf.namedLike(certs[0]), ca, nil
	}
	return leaf, signer, nil
}

// wouldDropIssuerOf reports whether a bundle beside a stored leaf would no longer verify it.
func (i Issuer) wouldDropIssuerOf(chain []*x509.Certificate) bool {
	trusted, _, err := i.ownCAs()
	return chain != nil && err == nil && !slices.ContainsFunc(trusted, func(ca *x509.Certificate) bool { return signedBy(chain[0], ca) })
}

// outlastsItsRoot reports whether cert is valid and from the current CA, which can no longer
// sign. Peers that trust that CA itself still accept cert, and may not have the proposed one yet.
func (i Issuer) outlastsItsRoot(cert *x509.Certificate) bool {
	ca, err := i.authority("")
	return err == nil && validAt(cert, i.now()) && signedBy(cert, ca.chain[0]) && ca.check(i.now()) != nil
}

// standalone lets the Secret's earlier entries go on after err, which may be nil.
func standalone(err error) error {
	if err == nil {
		return nil
	}
	return staging.StandaloneError{Err: err}
}

func (i Issuer) now() time.Time { return orCurrent(i.Now) }

var errNoCA = fault.Invalid.Errorf("the Issuer has no CA")

// certificates returns the values of the CA's certificate key with the suffix.
func (i Issuer) certificates(suffix string) [][]byte {
	return i.CA.Values(keysOfCA(i.CAName).cert + suffix)
}

// authority returns the CA under the keys with the suffix.
func (i Issuer) authority(suffix string) (*authority, error) {
	if i.CA == nil {
		return nil, errNoCA
	}
	keys, data := keysOfCA(i.CAName), policy.Data{}
	for _, key := range []string{keys.cert, keys.key} {
		if values := i.CA.Values(key + suffix); len(values) > 0 {
			data[key] = values[0]
		}
	}
	ca, err := keys.parseAuthority(i.now(), data)
	if len(data) == 0 {
		return nil, fmt.Errorf("%w; set the Issuer's CAName to the CA's Name, or leave it empty for a CA without one or from Fixed", err)
	}
	return ca, err
}
