package content

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// An Expiring is a certificate or a JWT.
type Expiring struct {
	Expires time.Time
	Cert    *x509.Certificate // nil for a JWT

	token  string
	claims map[string]any
}

var jwt = regexp.MustCompile(`eyJ[\w-]+\.(eyJ[\w-]+)\.[\w-]*`)

// ExpiringIn returns what decides when text stops working: its first leaf certificate, else the
// CA that lasts longest, else its first JWT. It returns nil if nothing in text expires.
func ExpiringIn(text string) *Expiring {
	if certs := Embedded(text); len(certs) > 0 {
		cert := slices.MaxFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if i := slices.IndexFunc(certs, func(c *x509.Certificate) bool { return !c.IsCA }); i >= 0 {
			cert = certs[i]
		}
		return &Expiring{Expires: cert.NotAfter, Cert: cert}
	}
	match := jwt.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	e := &Expiring{token: match[0]}
	payload, _ := base64.RawURLEncoding.DecodeString(match[1])
	_ = json.Unmarshal(payload, &e.claims) // What does not decode has no expiry.
	seconds, ok := e.claims["exp"].(float64)
	if !ok {
		return nil
	}
	e.Expires = time.Unix(int64(seconds), 0)
	return e
}

// Noun returns what e is, for a message.
func (e *Expiring) Noun() string {
	if e.Cert == nil {
		return "JWT"
	}
	return "certificate"
}

// In reports whether text has e.
func (e *Expiring) In(text string) bool {
	if e.Cert == nil {
		return strings.Contains(text, e.token)
	}
	return Holds(text, e.Cert)
}

// Backdate returns e as text, and a copy that was issued earlier by age. A certificate keeps its
// key, and is signed again if stored has its issuer and that issuer's key. Otherwise, and for a
// JWT, the signature of the copy is wrong.
func (e *Expiring) Backdate(age time.Duration, stored []string) (text, older string, err error) {
	if e.Cert == nil {
		claims := map[string]any{}
		for name, value := range e.claims {
			if seconds, ok := value.(float64); ok && slices.Contains([]string{"exp", "iat", "nbf"}, name) {
				value = int64(seconds - age.Seconds())
			}
			claims[name] = value
		}
		payload, err := json.Marshal(claims)
		parts := strings.Split(e.token, ".")
		return e.token, parts[0] + "." + base64.RawURLEncoding.EncodeToString(payload) + "." + parts[2], err
	}
	template := *e.Cert
	template.NotBefore = template.NotBefore.Add(-age)
	template.NotAfter = template.NotAfter.Add(-age)
	template.SignatureAlgorithm = x509.UnknownSignatureAlgorithm
	issuer := &x509.Certificate{RawSubject: e.Cert.RawIssuer, SubjectKeyId: e.Cert.AuthorityKeyId}
	der, err := x509.CreateCertificate(rand.Reader, &template, issuer, e.Cert.PublicKey, signerOf(e.Cert, stored))
	encode := func(der []byte) string {
		return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	}
	return encode(e.Cert.Raw), encode(der), err
}

// signerOf returns the stored key that has signed cert, or a new one.
func signerOf(cert *x509.Certificate, stored []string) crypto.Signer {
	for _, text := range stored {
		key, _ := keyutil.ParsePrivateKeyPEM([]byte(text))
		signer, ok := key.(crypto.Signer)
		if ok && (&x509.Certificate{PublicKey: signer.Public()}).CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil {
			return signer
		}
	}
	_, key, _ := ed25519.GenerateKey(rand.Reader) // The system's source does not fail.
	return key
}
