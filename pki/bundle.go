package pki

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// Bundle returns an entry for the certificates that peers should trust. These are the CA's
// certificates, or those of both CAs during a replacement, followed by those of [Issuer.Trust].
// The bundle is identical in both stages, and keeps its order for as long as it has the same
// certificates.
//
// If a source in Trust fails, the bundle stays as it is, and Ensure returns a usable Result with the
// error. A replacement of the CA waits. If the bundle lacks the current CA, nothing else in its
// Secret changes either.
func (i Issuer) Bundle(key string) policy.Entry {
	// Use a generator, because it runs only before a write and so can afford to confirm the
	// CA.
	generate := func(ctx context.Context, settled policy.Data) ([]byte, error) {
		further, err := i.readTrust(ctx, settled)
		var bundle []byte
		if err == nil {
			bundle, _, err = i.bundle(further)
		}
		if err == nil {
			err = i.CA.Confirm(ctx)
		}
		return bundle, standalone(err)
	}
	due := func(ctx context.Context, current, settled policy.Data) (at time.Time, _ error) {
		further, err := i.readTrust(ctx, settled)
		if err == nil {
			at, _, err = i.judge(ask("bundle"), append([][]byte{current[key]}, further...), func(i Issuer) (verdict, error) {
				return i.judgeBundle(current[key], further)
			})
		}
		if err != nil && len(i.Trust) > 0 {
			return at, i.classify(err, pemtext.Of(current, key))
		}
		return at, standalone(err)
	}
	reason := func(current policy.Data) policy.Reason {
		if _, err := pemtext.Of(current, key).Certificates(); err != nil {
			return policy.ReasonUnusable
		}
		return policy.ReasonCAChanged
	}
	entry := policy.Rotating(key, generate, policy.Triggers{Now: i.Now, Due: due, DueReason: reason})
	entry.Derived = true
	return entry
}

func (i Issuer) judgeBundle(stored []byte, further [][]byte) (verdict, error) {
	bundle, ca, err := i.bundle(further)
	if err != nil || !sameBundle(stored, bundle) {
		return verdict{}, err
	}
	switch err := ca.check(i.now()); {
	case err == nil:
		return verdict{at: ca.expiry()}, nil
	case len(i.certificates("")) > 1: // Peers need this bundle for the CA to be replaced.
		return verdict{after: staging.Poll}, nil
	default:
		return verdict{}, err
	}
}

// classify says what may go on after err, while the stored bundle stays.
func (i Issuer) classify(err error, stored pemtext.Text) error {
	own, ca, caErr := i.ownCAs()
	trusted, storedErr := stored.Certificates()
	if caErr != nil || storedErr != nil {
		return standalone(err)
	}
	isMissing := func(c *x509.Certificate) bool { return !slices.ContainsFunc(trusted, c.Equal) }
	switch {
	case !slices.ContainsFunc(trusted, func(c *x509.Certificate) bool { return sameIssuer(c, ca.root()) }):
		return staging.BlockingError{Err: err}
	case slices.ContainsFunc(own, isMissing), ca.check(i.now()) != nil:
		return standalone(err)
	}
	return staging.SupplyError{Err: err}
}

// readTrust returns a text for each item of Trust.
func (i Issuer) readTrust(ctx context.Context, settled policy.Data) (_ [][]byte, err error) {
	texts := make([][]byte, len(i.Trust))
	for n, source := range i.Trust {
		if source == nil {
			continue
		}
		if texts[n], err = source(ctx, settled); err != nil {
			return nil, fmt.Errorf("reading Trust[%d]: %w", n, err)
		}
	}
	return texts, nil
}

// bundle also returns the current CA.
func (i Issuer) bundle(further [][]byte) ([]byte, *authority, error) {
	all, ca, err := i.ownCAs()
	if err != nil {
		return nil, nil, err
	}
	for n, text := range further {
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		if bytes.Contains(text, []byte("BEGIN TRUSTED CERTIFICATE")) {
			return nil, nil, fault.Preconditions.Errorf("Trust[%d] has a TRUSTED CERTIFICATE, which only OpenSSL reads; convert it with openssl x509", n)
		}
		certs, err := pemtext.Text{Key: fmt.Sprintf("Trust[%d]", n), Content: string(text)}.Certificates()
		if err != nil {
			return nil, nil, fault.Preconditions.Wrap(err)
		}
		// A source may list our own CAs too, which have been checked against each other.
		certs = slices.DeleteFunc(certs, func(c *x509.Certificate) bool { return slices.ContainsFunc(all, c.Equal) })
		if ca.confusedBy(i.now(), certs) {
			return nil, nil, fault.Preconditions.Errorf("OpenSSL could not tell the CA from a certificate in Trust[%d] that has the same name; remove that one", n)
		}
		all = append(all, certs...)
	}
	return encodeCertificates(all...), ca, nil
}

// ownCAs returns the certificates of the current CA, or of both during a replacement. It also
// returns the current CA.
func (i Issuer) ownCAs() (all []*x509.Certificate, _ *authority, _ error) {
	ca, err := i.authority("")
	if err != nil {
		return nil, nil, err
	}
	for _, text := range slices.SortedFunc(slices.Values(i.certificates("")), bytes.Compare) {
		certs, err := pemtext.Text{Key: keysOfCA(i.CAName).cert, Content: string(text)}.Certificates()
		if err != nil {
			return nil, nil, fault.Preconditions.Wrap(err)
		}
		all = append(all, certs...)
	}
	return all, ca, nil
}
