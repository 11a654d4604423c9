package webhookcert_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"math/big"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func newCA(t testing.TB, now time.Time) policy.Data {
	data, err := pki.CA{CommonName: "earlier", Now: now}.Entry().Group.Generate(t.Context(), nil, nil)
	must(t, err)
	return data
}

func TestSecretWithoutAUsableCAGetsOne(t *testing.T) {
	t.Parallel()
	for name, data := range map[string]policy.Data{
		"empty, from a chart":       nil,
		"blank keys, from a chart":  {pki.CACert: {}, pki.CAKey: {}, pki.TLSCert: {}, pki.TLSKey: {}},
		"expired during a downtime": newCA(t, time.Now().AddDate(-11, 0, 0)),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			secret := w.blankSecret()
			secret.Data = data
			w.create(secret)
			w.setBundles(data[pki.CACert])
			must(t, w.startReady().serves(w.host(), w.ca()))
			eventually(t, "a request is admitted", w.admit)
		})
	}
}

func TestEmptiedSecretIsFilledAgain(t *testing.T) {
	w := newWorld(t)
	p, old, secret := w.startReady(), w.ca(), w.secret()
	w.edit(secret, func() { secret.Data = nil })
	w.awaitNewCA(old, p)
	must(t, w.trustOnly(old, w.ca()))
}

// rsaCA returns a CA like cert-controller's, which may sign for the given domains or else for all.
func rsaCA(t testing.TB, domains ...string) policy.Data {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(0), Subject: pkix.Name{CommonName: "app-ca", Organization: []string{"app"}}, DNSNames: []string{"app-ca"},
		NotBefore: time.Now().AddDate(-2, 0, 0), NotAfter: time.Now().AddDate(8, 0, 0), BasicConstraintsValid: true, IsCA: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageCertSign, PermittedDNSDomains: domains,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	return policy.Data{
		pki.CACert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pki.CAKey:  pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
	}
}

func TestCAThatCannotSignForTheServiceIsReported(t *testing.T) {
	w := newWorld(t)
	secret := w.blankSecret()
	secret.Data = rsaCA(t, "example.com")
	w.create(secret)
	p := w.start(podOptions{})
	eventually(t, "the cause is logged", func() error { return p.logged("name constraints") })
	w.wantUnready(p, "delete the Secret")
	w.deleteSecret()
	eventually(t, "the pod is ready", p.ready)
}

func TestCAOfCertControllerIsTakenOver(t *testing.T) {
	w := newWorld(t)
	secret := w.blankSecret()
	secret.Data = rsaCA(t)
	secret.Data[pki.TLSCert], secret.Data[pki.TLSKey] = []byte("mounted by old pods"), []byte("mounted by old pods")
	ca := secret.Data[pki.CACert]
	w.create(secret)
	w.setBundles(ca)

	must(t, w.startReady().serves(w.host(), ca))
	eventually(t, "a request is admitted", w.admit)
	for key, value := range secret.Data {
		if !bytes.Equal(w.secret().Data[key], value) {
			t.Errorf("key %s has changed", key)
		}
	}
	// Its old pods would undo any change of the bytes.
	if slices.ContainsFunc(w.bundles(), func(text []byte) bool { return !bytes.Equal(text, ca) }) {
		t.Error("a caBundle has changed")
	}
}

func TestSecretThatIsNotForTheCAIsLeftAlone(t *testing.T) {
	t.Parallel()
	for message, change := range map[string]func(*corev1.Secret){
		"has the type kubernetes.io/tls": func(s *corev1.Secret) {
			s.Type = corev1.SecretTypeTLS
			s.Data[pki.TLSCert], s.Data[pki.TLSKey] = nil, nil
		},
		"belongs to another owner": func(s *corev1.Secret) {
			s.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "other", UID: "1"}}
		},
		"needs ca.crt and ca.key":            func(s *corev1.Secret) { delete(s.Data, pki.CAKey) },
		"to get a new CA, delete the Secret": func(s *corev1.Secret) { s.Data[pki.CAKey] = []byte("damaged") },
	} {
		t.Run(message, func(t *testing.T) {
			w := newWorld(t)
			secret := w.blankSecret()
			secret.Data = newCA(t, time.Now())
			change(secret)
			w.create(secret)
			p := w.start(podOptions{})
			eventually(t, "the cause is logged", func() error { return p.logged(message) })
			w.wantUnready(p, message)
			must(t, w.trustOnly())
			if !maps.EqualFunc(w.secret().Data, secret.Data, bytes.Equal) {
				t.Error("the Secret's data has changed")
			}
			w.deleteSecret()
			eventually(t, "the pod is ready", p.ready)
		})
	}
}

func TestCAIsReplacedAtItsMaxAge(t *testing.T) {
	w := newWorld(t)
	w.opts.CAMaxAge = 2 * time.Second
	p := w.startReady()
	old := w.ca()
	eventually(t, "the pod has moved to a new CA", func() error {
		if ca := w.ca(); !bytes.Equal(ca, old) {
			return p.serves(w.host(), ca)
		}
		return holds(false)
	})
}

func TestSecretSurvivesEveryCleanup(t *testing.T) {
	w := newWorld(t)
	w.startReady().stop()
	before := w.secret()
	if len(before.OwnerReferences) > 0 {
		t.Errorf("the garbage collector could follow %v", before.OwnerReferences)
	}
	writer := &secretkit.Writer{Client: w.c, Live: w.c}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.ns}}
	w.reload(namespace)
	for _, family := range []string{"", "webhookcert"} {
		_, err := writer.Cleaner(w.ns).Prune(t.Context(), namespace, ownership.PruneOptions{Family: family, DeleteGenerated: true})
		must(t, err)
	}
	sweeper := writer.Sweeper(&corev1.Namespace{}, &corev1.Service{})
	sweeper.MinAge, sweeper.Namespaces = -1, []string{w.ns}
	report, err := sweeper.Sweep(t.Context())
	must(t, err)
	if len(report.Kept) != 1 || w.secret().UID != before.UID {
		t.Errorf("the Secret was not kept: %+v", report)
	}
}
