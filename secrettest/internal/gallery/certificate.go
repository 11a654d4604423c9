package gallery

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Issue returns a certificate for host that lasts ten years. With no CA, it returns a CA.
func Issue(ca *tls.Certificate, host string) (cert, key []byte, err error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0), BasicConstraintsValid: true}
	if ca == nil {
		template.Subject, template.IsCA = pkix.Name{CommonName: "gallery"}, true
		ca = &tls.Certificate{Leaf: template, PrivateKey: private}
	} else {
		template.DNSNames = []string{host}
	}
	if cert, err = x509.CreateCertificate(rand.Reader, template, ca.Leaf, public, ca.PrivateKey); err != nil {
		return nil, nil, err
	}
	if key, err = x509.MarshalPKCS8PrivateKey(private); err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), nil
}

// keepPair stores a new certificate, unless there is one that is good.
func (c *Controller) keepPair(ctx context.Context, app *App, suffix string, ca *tls.Certificate, good func(*x509.Certificate) bool) (pair tls.Certificate, _ error) {
	var pairErr error
	err := c.write(ctx, app, suffix, func(secret *corev1.Secret) {
		if pair, pairErr = tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"]); pairErr == nil && good(pair.Leaf) {
			return
		}
		if secret.Data["tls.crt"], secret.Data["tls.key"], pairErr = Issue(ca, app.Spec.Host); pairErr == nil {
			pair, pairErr = tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
		}
	})
	return pair, errors.Join(err, pairErr)
}

func (c *Controller) keepCA(ctx context.Context, app *App) (tls.Certificate, error) {
	return c.keepPair(ctx, app, "-ca", nil, func(cert *x509.Certificate) bool { return time.Until(cert.NotAfter) > 30*24*time.Hour })
}

// KeepsLeafOfOldCA remembers in memory which CA has signed the leaf.
func (c *Controller) KeepsLeafOfOldCA(ctx context.Context, app *App) error {
	ca, err := c.keepCA(ctx, app)
	if err != nil {
		return err
	}
	_, err = c.keepPair(ctx, app, "-tls", &ca, func(leaf *x509.Certificate) bool {
		signed := c.issuers[app.UID] == nil || c.issuers[app.UID].Equal(ca.Leaf)
		if c.Fixed {
			signed = leaf.CheckSignatureFrom(ca.Leaf) == nil
		}
		return signed && leaf.VerifyHostname(app.Spec.Host) == nil
	})
	if c.issuers == nil {
		c.issuers = map[types.UID]*x509.Certificate{}
	}
	if err == nil {
		c.issuers[app.UID] = ca.Leaf
	}
	return err
}

// KeepsOldNames does not look at whom the stored leaf is for.
func (c *Controller) KeepsOldNames(ctx context.Context, app *App) error {
	ca, err := c.keepCA(ctx, app)
	if err != nil {
		return err
	}
	_, err = c.keepPair(ctx, app, "-tls", &ca, func(leaf *x509.Certificate) bool {
		return leaf.CheckSignatureFrom(ca.Leaf) == nil && (!c.Fixed || leaf.VerifyHostname(app.Spec.Host) == nil)
	})
	return err
}
