package pki

import (
	"crypto/x509"

	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// The default data keys of a CA and of a leaf certificate, as Kubernetes and cert-manager name
// them.
const (
	CACert  = "ca.crt"
	CAKey   = "ca.key"
	TLSCert = "tls.crt"
	TLSKey  = "tls.key"
)

// dataKeys are the keys of a Secret under which a certificate and its private key are stored.
type dataKeys struct{ cert, key string }

func keysNamed(name string) dataKeys { return dataKeys{name + ".crt", name + ".key"} }

func keysOfCA(name string) dataKeys {
	if name == "" {
		return dataKeys{CACert, CAKey}
	}
	return keysNamed(name)
}

// chain returns the certificates if the first one matches the private key, and nil otherwise.
func (k dataKeys) chain(data policy.Data) []*x509.Certificate {
	certs, certErr := pemtext.Of(data, k.cert).Certificates()
	key, keyErr := pemtext.Of(data, k.key).PrivateKey()
	if certErr != nil || keyErr != nil || !pemtext.SameKey(key.Public(), certs[0].PublicKey) {
		return nil
	}
	return certs
}
