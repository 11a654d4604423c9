package pki_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func pemBlock(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func caTexts(cert, key string) policy.Data {
	return policy.Data{pki.CACert: []byte(cert), pki.CAKey: []byte(key)}
}

func TestUsersCAWorksAsPeopleSaveIt(t *testing.T) {
	rsa2048, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	_, ed, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	root, rsaCA, edCA := newUsersCA(t, nil, nil, nil), newUsersCA(t, nil, rsa2048, nil), newUsersCA(t, nil, ed, nil)
	sec1, err := x509.MarshalECPrivateKey(root.key.(*ecdsa.PrivateKey))
	must(t, err)
	middle := newUsersCA(t, root, nil, nil)
	issuing := newUsersCA(t, middle, nil, nil)
	expired := newUsersCA(t, nil, root.key, expiresIn(-time.Hour))
	text := func(ca *usersCA) string { return string(ca.certPEM()) }
	cert, key, issuingKey := text(root), string(root.keyPEM(t)), string(issuing.keyPEM(t))
	windows := func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }

	for name, tc := range map[string]struct {
		data policy.Data
		root *usersCA
	}{
		"PKCS#8":                                 {caTexts(cert, key), root},
		"PKCS#1":                                 {caTexts(text(rsaCA), pemBlock("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsa2048))), rsaCA},
		"SEC 1 after its parameters":             {caTexts(cert, pemBlock("EC PARAMETERS", []byte("\x06\x08*\x86H\xce=\x03\x01\x07"))+pemBlock("EC PRIVATE KEY", sec1)), root},
		"RSA in PKCS#8":                          {rsaCA.data(t), rsaCA},
		"CRLF and a byte-order mark":             {caTexts(windows(cert), windows(key)), root},
		"Ed25519":                                {edCA.data(t), edCA},
		"a chain":                                {caTexts(text(issuing)+text(middle)+cert, issuingKey), root},
		"key and certificate in one file":        {caTexts(key+cert, cert+key), root},
		"a chain of Windows files, root first":   {caTexts(windows(cert)+windows(text(middle))+windows(text(issuing)), issuingKey), root},
		"the expired certificate beside the new": {caTexts(text(expired)+cert, key), root},
		"as cert-manager writes it":              {policy.Data{pki.TLSCert: []byte(text(issuing) + text(middle)), pki.TLSKey: issuing.keyPEM(t), pki.CACert: root.certPEM()}, root},
		"as kubectl create secret tls writes it": {policy.Data{pki.TLSCert: root.certPEM(), pki.TLSKey: root.keyPEM(t)}, root},
		"an intermediate alone":                  {issuing.data(t), issuing},
	} {
		t.Run(name, func(t *testing.T) {
			store, err := pki.Fixed(tc.data, epoch, serverLeaf, clientLeaf)
			must(t, err)
			issuer := pki.Issuer{CA: store, Now: epoch}
			var server, client secret
			for s, leaf := range map[*secret]pki.Leaf{&server: serverLeaf, &client: clientLeaf} {
				for _, want := range []bool{true, false} {
					changed, err := s.keep(policy.Decide(t.Context(), s.Stored, []policy.Entry{issuer.Leaf(leaf), issuer.Bundle(pki.CACert)}))
					if must(t, err); changed != want {
						t.Fatalf("changed = %t, want %t", changed, want)
					}
				}
			}
			must(t, connect(epoch, server.Data, client.Data))
			if bytes.Contains(server.Data[pki.CACert], []byte("PRIVATE KEY")) {
				t.Error("the CA's key reached the bundle")
			}
			server.Data[pki.CACert], client.Data[pki.CACert] = tc.root.certPEM(), tc.root.certPEM()
			must(t, connect(epoch, server.Data, client.Data)) // for peers that know only the root
		})
	}
}

func TestUnusableCAGetsAnErrorThatQuotesNothing(t *testing.T) {
	with := func(change func(*x509.Certificate)) *usersCA { return newUsersCA(t, nil, nil, change) }
	under := func(root *usersCA) policy.Data {
		ca := newUsersCA(t, root, nil, nil)
		return caTexts(string(ca.certPEM())+string(root.certPEM()), string(ca.keyPEM(t)))
	}
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	good := with(nil)
	cert, key, noise := string(good.certPEM()), string(good.keyPEM(t)), []byte(rand.Text())
	legacyEncrypted := string(pem.EncodeToMemory(&pem.Block{
		Type: "RSA PRIVATE KEY", Bytes: noise, Headers: map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-256-CBC,00"},
	}))

	for name, tc := range map[string]struct {
		data  policy.Data
		cause string
	}{
		"another key":       {caTexts(cert, string(with(nil).keyPEM(t))), "ca.key does not match any certificate in ca.crt"},
		"expired":           {with(expiresIn(-time.Hour)).data(t), "its certificate expired at"},
		"expired root":      {under(with(expiresIn(-time.Hour))), "an issuer in its chain expired at"},
		"not yet valid":     {with(func(c *x509.Certificate) { c.NotBefore = epoch.Add(day) }).data(t), "is not valid until"},
		"not a CA":          {with(func(c *x509.Certificate) { c.IsCA = false }).data(t), "CA:TRUE"},
		"may not sign":      {with(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }).data(t), "keyCertSign"},
		"for other names":   {with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"company.example"} }).data(t), "name constraints"},
		"for mail":          {with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageEmailProtection} }).data(t), "extended key usage"},
		"too long a chain":  {under(with(func(c *x509.Certificate) { c.MaxPathLenZero = true })), "path length"},
		"weak key":          {newUsersCA(t, nil, weak, nil).data(t), "1024 bits"},
		"encrypted PKCS#8":  {caTexts(cert, pemBlock("ENCRYPTED PRIVATE KEY", noise)), "ca.key is encrypted"},
		"encrypted PKCS#1":  {caTexts(cert, legacyEncrypted), "ca.key is encrypted"},
		"an SSH key":        {caTexts(cert, pemBlock("OPENSSH PRIVATE KEY", noise)), "ca.key is not an RSA, Ed25519 or NIST-curve ECDSA key"},
		"swapped":           {caTexts(key, cert), "ca.key holds no private key"},
		"the key twice":     {caTexts(key, key), "ca.crt holds no certificate"},
		"base64 twice":      {caTexts(cert, base64.StdEncoding.EncodeToString([]byte(key))), "ca.key is not PEM"},
		"cut short":         {caTexts(cert+cert[:200], key), "ca.crt has a PEM block that is cut short"},
		"not X.509":         {caTexts(cert+pemBlock("CERTIFICATE", noise), key), "certificate 2 in ca.crt is not valid X.509"},
		"a whole CA bundle": {caTexts(strings.Repeat(cert, 201), key), "201 certificates"},
		"empty":             {caTexts(cert, ""), "ca.key is empty"},
		"misnamed key":      {policy.Data{pki.CACert: []byte(cert), "CA.key": []byte(key)}, "CA.key"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := pki.Fixed(tc.data, epoch, serverLeaf, clientLeaf)
			refused(t, err, tc.cause)
			if strings.Contains(strings.ToLower(err.Error()), "company") {
				t.Errorf("the error has a name from the certificate: %v", err)
			}
			for key, value := range tc.data {
				for i := 0; i+10 <= len(value); i++ {
					if strings.Contains(err.Error(), string(value[i:i+10])) {
						t.Fatalf("the error quotes %s: %v", key, err)
					}
				}
			}
		})
	}
}

func TestFixedCAIsRecheckedAtItsExpiryAndItsRenewalKeepsTheLeaf(t *testing.T) {
	ca := newUsersCA(t, nil, nil, expiresIn(10*day))
	var server secret
	decide := func(ca *usersCA, now time.Time) policy.Decision {
		store, err := pki.Fixed(ca.data(t), now, serverLeaf)
		must(t, err)
		issuer := pki.Issuer{CA: store, Now: now}
		d, err := policy.Decide(t.Context(), server.Stored, []policy.Entry{issuer.Leaf(serverLeaf), issuer.Bundle(pki.CACert)})
		_, err = server.keep(d, err)
		must(t, err)
		return d
	}
	first := decide(ca, epoch)
	if !first.RecheckAt.Equal(ca.cert.NotAfter) {
		t.Fatalf("it comes back at %s, want at the CA's expiry", first.RecheckAt)
	}
	renewed := newUsersCA(t, nil, ca.key, nil)
	next := decide(renewed, first.RecheckAt)
	if !bytes.Equal(first.Data[pki.TLSCert], next.Data[pki.TLSCert]) || !bytes.Equal(next.Data[pki.CACert], renewed.certPEM()) {
		t.Errorf("only the bundle should follow the renewal: %v", next)
	}
}

func TestCertificatesPEMLeavesThePrivateKeyOut(t *testing.T) {
	ca := newUsersCA(t, nil, nil, nil)
	got, err := pki.CertificatesPEM(policy.Data{"both": append(ca.keyPEM(t), ca.certPEM()...)}, "both")
	if must(t, err); !bytes.Equal(got, ca.certPEM()) {
		t.Error("the result is not just the certificate")
	}
	_, err = pki.CertificatesPEM(ca.data(t), pki.CAKey)
	refused(t, err, "ca.key holds no certificate")
}

func TestDamagedLeafIsReissuedAndADamagedCAIsNot(t *testing.T) {
	stranger := newUsersCA(t, nil, nil, nil).keyPEM(t)
	for name, key := range map[string][]byte{"a blank key": []byte(" "), "another key": stranger} {
		c := newCluster(t)
		must(t, c.reconcile())
		c.server.Data[pki.TLSKey] = key
		must(t, c.reconcile())
		if err := c.connect(); err != nil {
			t.Errorf("after %s: %v", name, err)
		}
	}
	c := newCluster(t)
	must(t, c.reconcile())
	c.ca.Data[pki.CAKey] = stranger
	refused(t, c.reconcile(), "the stored CA has to be restored")
}
