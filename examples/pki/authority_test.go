package main

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/secretkit/secretkit/outcome"
)

// A testCA is made without the operator's code.
type testCA struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// newCA makes a CA that lasts a year, signed by parent or else by itself.
func newCA(t tester, now time.Time, parent *testCA, key crypto.Signer, change func(*x509.Certificate)) *testCA {
	t.Helper()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Confidential Root"}, NotBefore: now.Add(-day), NotAfter: now.Add(365 * day),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if parent == nil {
		parent = &testCA{template, key}
	} else {
		template.Subject.CommonName = "Under " + parent.cert.Subject.CommonName
	}
	if change != nil {
		change(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &testCA{cert, key}
}

func (c *testCA) pem() string { return block("CERTIFICATE", c.cert.Raw) }

func (c *testCA) data(t tester) map[string]string { return caData(c.pem(), pkcs8(t, c.key)) }

// leafData makes a TLS Secret's data: a server's with names, a client's without.
func (c *testCA) leafData(t tester, now time.Time, names ...string) map[string]string {
	leaf := newCA(t, now, c, ecKey(t), func(cert *x509.Certificate) {
		cert.IsCA, cert.KeyUsage, cert.DNSNames = false, x509.KeyUsageDigitalSignature, names
		cert.NotAfter = now.Add(lifetime) // One that lasts longer than is declared is issued again.
	})
	return map[string]string{"tls.crt": leaf.pem(), "tls.key": pkcs8(t, leaf.key), "ca.crt": c.pem()}
}

func caData(cert, key string) map[string]string {
	return map[string]string{"ca.crt": cert, "ca.key": key}
}

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func ecKey(t tester) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func rsaKey(t tester, bits int) *rsa.PrivateKey {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, bits)
	must(t, err)
	return key
}

func pkcs8(t tester, key crypto.Signer) string {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return block("PRIVATE KEY", der)
}

func usersCA() ClusterSpec { return ClusterSpec{Certificates: Certificates{CASecretName: "company"}} }

func TestUsersCAWorksAsPeopleSaveIt(t *testing.T) {
	now, ec, rsa2048 := time.Now(), ecKey(t), rsaKey(t, 2048)
	_, ed, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	sec1, err := x509.MarshalECPrivateKey(ec)
	must(t, err)
	root, rsaCA, edCA := newCA(t, now, nil, ec, nil), newCA(t, now, nil, rsa2048, nil), newCA(t, now, nil, ed, nil)
	middle := newCA(t, now, root, ecKey(t), nil)
	issuing := newCA(t, now, middle, ecKey(t), nil)
	expired := newCA(t, now.Add(-400*day), nil, ec, nil)
	cert, key, issuingKey := root.pem(), pkcs8(t, ec), pkcs8(t, issuing.key)
	windows := func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }
	wide := func(s string) string {
		out, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows(s))))
		must(t, err)
		return string(out)
	}

	w := newWorld(t)
	w.create(usersCA())
	for _, tc := range []struct {
		name         string
		data         map[string]string
		signer, root *testCA
	}{
		{"PKCS#8", caData(cert, key), root, root},
		{"PKCS#1", caData(rsaCA.pem(), block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsa2048))), rsaCA, rsaCA},
		{"SEC 1 after its parameters", caData(cert, block("EC PARAMETERS", []byte("\x06\x08*\x86H\xce=\x03\x01\x07"))+block("EC PRIVATE KEY", sec1)), root, root},
		{"RSA in PKCS#8", rsaCA.data(t), rsaCA, rsaCA},
		{"CRLF and a byte-order mark", caData(windows(cert), windows(key)), root, root},
		{"Ed25519", edCA.data(t), edCA, edCA},
		{"UTF-16", caData(wide(cert), wide(key)), root, root},
		{"a chain", caData(issuing.pem()+middle.pem()+cert, issuingKey), issuing, root},
		{"key and certificate in one file", caData(key+cert, cert+key), root, root},
		{"a chain of Windows files, root first", caData(windows(cert)+windows(middle.pem())+windows(issuing.pem()), issuingKey), issuing, root},
		{"the expired certificate beside the new one", caData(expired.pem()+cert, key), root, root},
		{"as cert-manager writes it", map[string]string{"tls.crt": issuing.pem() + middle.pem(), "tls.key": issuingKey, "ca.crt": cert}, issuing, root},
		{"as kubectl create secret tls writes it", map[string]string{"tls.crt": cert, "tls.key": key}, root, root},
		{"an intermediate alone", issuing.data(t), issuing, issuing},
	} {
		t.Run(tc.name, func(t *testing.T) {
			parent := w.t
			defer func() { w.t = parent }()
			w.t = t
			brought := w.put("company", nil)
			brought.Data = map[string][]byte{}
			for k, v := range tc.data {
				brought.Data[k] = []byte(v)
			}
			must(t, w.admin.Update(t.Context(), brought))

			w.reconcile()
			w.expect(outcome.ReasonReconciled, "")
			must(t, w.handshake())
			must(t, w.certificate("db-server").CheckSignatureFrom(tc.signer.cert))
			server, replica := w.secret("db-server").Data, w.secret("db-replication").Data
			if bytes.Contains(server["ca.crt"], []byte("PRIVATE KEY")) {
				t.Error("the CA's key reached the server's ca.crt")
			}
			server["ca.crt"], replica["ca.crt"] = []byte(tc.root.pem()), []byte(tc.root.pem())
			must(t, handshake(w.now, "db", server, replica)) // for peers that know only the root

			w.takeWrites()
			w.reconcile()
			if writes := w.takeWrites(); len(writes) > 0 {
				t.Errorf("with nothing to do: %q", writes)
			}
			if w.secret("company").ResourceVersion != brought.ResourceVersion || w.find("db-ca") != nil {
				t.Error("the user's CA was written, or another was made")
			}
		})
	}
}

func TestUnusableCAGetsAConditionThatQuotesNothing(t *testing.T) {
	now, ec := time.Now(), ecKey(t)
	with := func(change func(*x509.Certificate)) *testCA { return newCA(t, now, nil, ec, change) }
	under := func(root *testCA) map[string]string {
		ca := newCA(t, now, root, ecKey(t), nil)
		return caData(ca.pem()+root.pem(), pkcs8(t, ca.key))
	}
	good := with(nil)
	cert, key, noise := good.pem(), pkcs8(t, ec), []byte(rand.Text())
	expire := func(c *x509.Certificate) { c.NotAfter = now.Add(-time.Hour) }
	legacyEncrypted := string(pem.EncodeToMemory(&pem.Block{
		Type: "RSA PRIVATE KEY", Bytes: noise, Headers: map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-256-CBC,00"},
	}))

	w := newWorld(t)
	w.create(usersCA())
	w.reconcile()
	w.expect(outcome.ReasonPreconditionsNotMet, "company")
	if w.find("db-server") != nil || w.find("db-app") == nil {
		t.Fatal("without its CA a cluster should have passwords, and no certificates")
	}
	w.put("company", good.data(t))
	w.reconcile()
	leaves := w.data("db-server", "db-replication")

	for _, tc := range []struct {
		name  string
		data  map[string]string
		cause string
	}{
		{"another key", caData(cert, pkcs8(t, ecKey(t))), "ca.key does not match any certificate in ca.crt"},
		{"expired", with(expire).data(t), "its certificate expired at"},
		{"expired root", under(with(expire)), "an issuer in its chain expired at"},
		{"not yet valid", with(func(c *x509.Certificate) { c.NotBefore = now.Add(day) }).data(t), "is not valid until"},
		{"not a CA", with(func(c *x509.Certificate) { c.IsCA = false }).data(t), "CA:TRUE"},
		{"may not sign", with(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }).data(t), "keyCertSign"},
		{"for other names", with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"confidential.example"} }).data(t), "name constraints"},
		{"for mail", with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageEmailProtection} }).data(t), "extended key usage"},
		{"under a root that permits no intermediate", under(with(func(c *x509.Certificate) { c.MaxPathLenZero = true })), "path length"},
		{"weak key", newCA(t, now, nil, rsaKey(t, 1024), nil).data(t), "1024 bits"},
		{"encrypted PKCS#8", caData(cert, block("ENCRYPTED PRIVATE KEY", noise)), "ca.key is encrypted"},
		{"encrypted PKCS#1", caData(cert, legacyEncrypted), "ca.key is encrypted"},
		{"an SSH key", caData(cert, block("OPENSSH PRIVATE KEY", noise)), "ca.key is not an RSA, Ed25519 or NIST-curve ECDSA key"},
		{"swapped", caData(key, cert), "ca.key holds no private key"},
		{"the key twice", caData(key, key), "ca.crt holds no certificate"},
		{"base64 twice", caData(cert, base64.StdEncoding.EncodeToString([]byte(key))), "ca.key is not PEM"},
		{"cut short", caData(cert+cert[:200], key), "ca.crt has a PEM block that is cut short"},
		{"not X.509", caData(cert+block("CERTIFICATE", noise), key), "certificate 2 in ca.crt is not valid X.509"},
		{"a whole trust store", caData(strings.Repeat(cert, 201), key), "201 certificates"},
		{"empty", caData(cert, ""), "ca.key is empty"},
		{"misnamed key", map[string]string{"ca.crt": cert, "CA.key": key}, "CA.key"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			parent := w.t
			defer func() { w.t = parent }()
			w.t = t
			w.put("company", tc.data)
			if res := w.reconcile(); res.RequeueAfter != 10*time.Second {
				t.Errorf("it comes back in %s", res.RequeueAfter)
			}
			w.expect(outcome.ReasonPreconditionsNotMet, tc.cause)
			message := w.ready().Message
			if !strings.Contains(message, "company") || strings.Contains(strings.ToLower(message), "confidential") {
				t.Errorf("the message should name the Secret, and nothing in it: %s", message)
			}
			for key, value := range tc.data {
				for i := 0; i+10 <= len(value); i++ {
					if strings.Contains(message, value[i:i+10]) {
						t.Fatalf("the message quotes %s: %s", key, message)
					}
				}
			}
			w.takeWrites()
			w.reconcile()
			if writes := w.takeWrites(); len(writes) > 0 {
				t.Errorf("a retry wrote %q", writes)
			}
			if !maps.Equal(leaves, w.data("db-server", "db-replication")) {
				t.Error("the leaves changed")
			}
			w.put("company", good.data(t))
			w.reconcile()
			w.expect(outcome.ReasonReconciled, "")
		})
	}
}

func TestUsersCAExpiresAndIsRenewed(t *testing.T) {
	w, key := newWorld(t), ecKey(t)
	w.put("company", newCA(t, w.now.Add(-355*day), nil, key, nil).data(t))
	w.create(usersCA())
	res, cert := w.reconcile(), w.certificate("db-server")
	if res.RequeueAfter != 10*day {
		t.Fatalf("it comes back in %s, want at the CA's expiry", res.RequeueAfter)
	}
	w.now = w.now.Add(res.RequeueAfter)
	w.reconcile()
	w.expect(outcome.ReasonPreconditionsNotMet, "expired")

	w.put("company", newCA(t, w.now, nil, key, nil).data(t))
	w.reconcile()
	must(t, w.handshake())
	if !cert.Equal(w.certificate("db-server")) {
		t.Error("renewing the CA renewed the server's certificate")
	}
}

func TestUsersCAIsWatchedAndNeverWritten(t *testing.T) {
	w := newWorld(t)
	w.start(true)
	// Even under the name that the operator would use, and with --adopt.
	w.put("db-ca", newCA(t, w.now, nil, ecKey(t), nil).data(t))
	w.create(ClusterSpec{Certificates: Certificates{CASecretName: "db-ca"}})
	w.await(outcome.ReasonReconciled)

	// More than once: the reconcile that follows our own writes could see the first.
	for range 3 {
		next := newCA(t, w.now, nil, ecKey(t), nil)
		w.put("db-ca", next.data(t))
		eventually(t, "the new CA has signed both leaves", func() bool {
			return w.certificate("db-server").CheckSignatureFrom(next.cert) == nil &&
				w.certificate("db-replication").CheckSignatureFrom(next.cert) == nil
		})
	}
	if s := w.secret("db-ca"); len(s.Labels)+len(s.Annotations)+len(s.OwnerReferences) > 0 || slices.Contains(w.takeWrites(), "PUT secrets/db-ca") {
		t.Errorf("the user's CA was written: %v", s.ObjectMeta)
	}
}

func TestBringingACACanBeUndone(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	own, company := w.data("db-ca"), newCA(t, w.now, nil, ecKey(t), nil)

	w.put("company", company.data(t))
	w.edit(func(c *Cluster) {
		c.Spec = usersCA()
		c.Spec.InheritedMetadata.Labels = map[string]string{"team": "a"}
	})
	w.reconcile()
	must(t, w.certificate("db-server").CheckSignatureFrom(company.cert))
	if labels := w.secret("db-ca").Labels; labels["team"] != "a" || labels[publishLabel] != "false" {
		t.Errorf("the retired CA has the labels %v", labels)
	}

	w.edit(func(c *Cluster) { c.Spec = ClusterSpec{} })
	w.reconcile()
	must(t, w.certificate("db-server").CheckSignatureFrom(w.certificate("db-ca")))
	if !maps.Equal(own, w.data("db-ca")) {
		t.Error("the operator's CA changed")
	}
}

func TestRetiredCAIsNotGeneratedAgain(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	own := w.secret("db-ca")
	must(t, w.admin.Delete(t.Context(), own))
	w.put("company", newCA(t, w.now, nil, ecKey(t), nil).data(t))
	w.edit(func(c *Cluster) { c.Spec = usersCA() })

	w.reconcile(own)
	w.expect(outcome.ReasonReconciled, "")
	if w.find("db-ca") != nil {
		t.Error("there is a new CA")
	}
}
