package pki

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// copySupplied returns the user's CA in a canonical form, or the stored copy if that has
// the same key and certificates. Reformatting or reordering the files changes nothing.
func (c CA) copySupplied(ctx context.Context, current, settled policy.Data) (policy.Data, error) {
	data, err := c.Supplied(ctx, current, settled)
	if err != nil {
		return nil, err
	}
	if c.isCopyOf(data, current) {
		return current, nil
	}
	ca, copied, err := c.keys().copyAuthority(c.now(), data)
	if err == nil {
		err = ca.admit(c.now(), c.Leaves)
	}
	if err == nil {
		err = c.checkSuccessor(ca, current, copied)
	}
	if err != nil {
		return nil, fmt.Errorf("the supplied CA: %w", err)
	}
	return copied, nil
}

// isCopyOf reports whether current has the key and certificates of the user's CA, which can sign.
func (c CA) isCopyOf(data, current policy.Data) bool {
	now, keys := c.now(), c.keys()
	v, _ := remembered(now, ask("copy").texts(data.String()), append(textsOfUsersCA(data), current[keys.cert], current[keys.key]), func() (verdict, error) {
		ca, copied, err := keys.copyAuthority(now, data)
		if err != nil || !sameBundle(current[keys.cert], copied[keys.cert]) || !bytes.Equal(current[keys.key], copied[keys.key]) {
			return verdict{}, err
		}
		return verdict{at: ca.expiry()}, nil
	})
	return !v.at.IsZero()
}

func textsOfUsersCA(data policy.Data) [][]byte {
	return [][]byte{data[CACert], data[CAKey], data[TLSCert], data[TLSKey]}
}

// copyAuthority returns the CA in a user's data, and the data to store for it.
func (k dataKeys) copyAuthority(now time.Time, data policy.Data) (*authority, policy.Data, error) {
	ca, err := parseUsersAuthority(now, data)
	if err == nil {
		err = ca.check(now)
	}
	if err != nil {
		return nil, nil, err
	}
	key, err := PKCS8.encode(ca.key)
	return ca, policy.Data{k.cert: encodeCertificates(ca.certs...), k.key: key}, err
}

// admit returns an error if a peer would refuse one of the leaves from this CA.
func (a *authority) admit(now time.Time, leaves []Leaf) error {
	if err := a.checkStrength(); err != nil {
		return fault.Preconditions.Wrap(err)
	}
	if len(leaves) == 0 { // Try a leaf without names, which no name constraint forbids.
		if _, err := (Leaf{Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}).sign(now, a, &x509.Certificate{}); err != nil {
			return err
		}
	}
	for _, leaf := range leaves {
		if err := leaf.try(now, a); err != nil {
			return err
		}
	}
	if a.confusedBy(now, a.certs) {
		return fault.Preconditions.Errorf("OpenSSL could not tell it from another of its certificates that has the same name; remove that one")
	}
	return nil
}

// checkSuccessor rejects a CA on which OpenSSL would fail in a later stage. copied is the
// data of next.
func (c CA) checkSuccessor(next *authority, current, copied policy.Data) error {
	if root := next.root(); !isSelfSigned(root) || !fitsSerial(root, root) {
		return fault.Preconditions.Errorf("its chain does not end in a self-signed root, which OpenSSL asks for; add that to %s", CACert)
	}
	if was, err := c.parse(current); err == nil && !c.inPlace(current, copied) && next.confusedWith(c.now(), was) {
		return fault.Preconditions.Errorf("OpenSSL could not tell it from the current CA; give it another name, or both a subject key identifier")
	}
	return nil
}
