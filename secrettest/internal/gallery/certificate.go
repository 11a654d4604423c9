package gallery

import (
	"bytes"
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
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Issue returns a certificate for host that is valid for ten years, and its key. If
// ca is nil, it returns a self-signed CA instead.
func Issue(ca *tls.Certificate, host string) (cert, key []byte, err error) {
	return issueUntil(time.Now().AddDate(10, 0, 0), ca, host)
}

func issueUntil(end time.Time, ca *tls.Certificate, host string) (cert, key []byte, err error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: end, BasicConstraintsValid: true}
	if ca == nil {
		template.Subject = pkix.Name{CommonName: "gallery"}
		template.IsCA = true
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

// ensurePair returns the stored certificate and key. It first issues a new pair if
// there is none or good rejects the stored certificate.
func (c *Controller) ensurePair(ctx context.Context, app *App, suffix string, ca *tls.Certificate, good func(*x509.Certificate) bool) (pair tls.Certificate, _ error) {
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

func (c *Controller) ensureCA(ctx context.Context, app *App) (tls.Certificate, error) {
	return c.ensurePair(ctx, app, "-ca", nil, func(cert *x509.Certificate) bool { return time.Until(cert.NotAfter) > 30*24*time.Hour })
}

// KeepsLeafOfOldCA tracks only in memory which CA signed the leaf certificate. After
// a restart, it keeps a leaf that an earlier CA signed.
func (c *Controller) KeepsLeafOfOldCA(ctx context.Context, app *App) error {
	ca, err := c.ensureCA(ctx, app)
	if err != nil {
		return err
	}
	_, err = c.ensurePair(ctx, app, "-tls", &ca, func(leaf *x509.Certificate) bool {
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

// KeepsOldNames does not check that the stored leaf certificate matches the host.
func (c *Controller) KeepsOldNames(ctx context.Context, app *App) error {
	ca, err := c.ensureCA(ctx, app)
	if err != nil {
		return err
	}
	_, err = c.ensurePair(ctx, app, "-tls", &ca, func(leaf *x509.Certificate) bool {
		return leaf.CheckSignatureFrom(ca.Leaf) == nil && (!c.Fixed || leaf.VerifyHostname(app.Spec.Host) == nil)
	})
	return err
}

// DropsCAEarly takes a replaced CA out of the clients' bundle as soon as the server has a new
// leaf, while its pods still present the old one.
func (c *Controller) DropsCAEarly(ctx context.Context, app *App) error {
	// A stale Secret from the cache could bring back an earlier CA.
	c = &Controller{Client: liveClient{c.Client, c.Live}, Live: c.Live, Fixed: c.Fixed}
	ca, err := c.ensureCA(ctx, app)
	if err != nil {
		return err
	}
	current := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw})
	err = c.write(ctx, app, "-trust", func(secret *corev1.Secret) {
		if !bytes.Contains(secret.Data["ca.crt"], current) {
			secret.Data["ca.crt"] = append(secret.Data["ca.crt"], current...)
		}
	})
	if err != nil {
		return err
	}
	leaf, err := c.ensurePair(ctx, app, "-tls", &ca, func(leaf *x509.Certificate) bool {
		return leaf.CheckSignatureFrom(ca.Leaf) == nil && leaf.VerifyHostname(app.Spec.Host) == nil
	})
	if err != nil {
		return err
	}
	if err := c.ensureDeployment(ctx, app, checksum(leaf.Leaf.Raw), app.Name+"-tls"); err != nil {
		return err
	}
	if done, err := c.rolledOut(ctx, app); err != nil || c.Fixed && !done {
		return err
	}
	return c.write(ctx, app, "-trust", func(secret *corev1.Secret) { secret.Data["ca.crt"] = current })
}

// liveClient gets objects from the API server.
type liveClient struct {
	client.Client
	live client.Reader
}

func (c liveClient) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.live.Get(ctx, key, obj, opts...)
}
