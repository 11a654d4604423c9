package parsers_test

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/pki/keystore"
	"github.com/secretkit/secretkit/policy"
)

const storePassword = `p@ss "word" \ $x`

// storedCA is a pki.Store.
type storedCA policy.Stored

func (s storedCA) Values(key string) (values [][]byte) {
	for _, suffix := range []string{"", ".next", ".previous"} {
		if value, ok := s.Data[key+suffix]; ok {
			values = append(values, value)
		}
	}
	return values
}

func (storedCA) Confirm(context.Context) error { return nil }

// replaceCA returns a CA before its replacement, in the stage Proposed and in the stage Published.
func replaceCA(t *testing.T, algorithm pki.Algorithm) (before, proposed, published storedCA) {
	entries := func(token string) []policy.Entry {
		return []policy.Entry{pki.CA{CommonName: "db-ca", Organizations: []string{"Shop"}, Algorithm: algorithm, Token: policy.Text(token)}.Entry()}
	}
	stored := func(d policy.Decision, err error) storedCA {
		must(t, err)
		return storedCA{Data: d.Data, State: d.State}
	}
	before = stored(policy.Decide(t.Context(), policy.Stored{}, entries("1")))
	proposed = stored(policy.Decide(t.Context(), policy.Stored(before), entries("2")))
	return before, proposed, stored(policy.Advance(t.Context(), policy.Stored(proposed), entries("2"), pki.CACert))
}

// javaPeer decides a Secret with both stores, and writes its keys into dir.
func javaPeer(t *testing.T, dir string, stored policy.Data, ca pki.Store, leaf pki.Leaf) policy.Decision {
	issuer := pki.Issuer{CA: ca}
	d, err := policy.Decide(t.Context(), policy.Stored{Data: stored}, []policy.Entry{
		issuer.Leaf(leaf), issuer.Bundle("ca.crt"), policy.Always("password", policy.Text(storePassword)),
		keystore.Keystore("keystore.p12", "tls", "password"), keystore.Truststore("truststore.p12", "ca.crt", "password"),
	})
	must(t, err)
	must(t, os.MkdirAll(dir, 0o700))
	for key, value := range d.Data {
		must(t, os.WriteFile(filepath.Join(dir, key), value, 0o600))
	}
	return d
}

func TestJavaConnectsWithEveryAlgorithmWhileTheCAIsReplaced(t *testing.T) {
	t.Parallel()
	java := program(t, "java", "-version")
	args, want := []string{testdata(t, "Handshake.java")}, ""
	connect := func(serverCA, clientCA pki.Store, algorithm pki.Algorithm, result string) {
		dir := t.TempDir()
		javaPeer(t, filepath.Join(dir, "server"), nil, serverCA, pki.Leaf{CommonName: "db", Hosts: []string{"127.0.0.1"}, Algorithm: algorithm})
		javaPeer(t, filepath.Join(dir, "client"), nil, clientCA, pki.Leaf{
			CommonName: "app", Organizations: []string{"Shop"}, OrganizationalUnits: []string{"web"}, URIs: []string{"spiffe://example.com/app"}, Algorithm: algorithm,
		})
		args = append(args, dir)
		want += strings.Repeat(result+"\n", 2)
	}
	const verified = "CN=db <-> CN=app,OU=web,O=Shop"
	for _, algorithm := range []pki.Algorithm{pki.P256, pki.P384, pki.Ed25519, pki.RSA2048} {
		before, proposed, published := replaceCA(t, algorithm)
		connect(published, proposed, algorithm, verified) // Each side has a leaf of another CA.
		connect(published, before, algorithm, "refused")
		if algorithm == pki.P256 {
			connect(before, before, pki.RSA3072, verified)
		}
	}
	cmd := exec.CommandContext(t.Context(), java, args...)
	if d := cmp.Diff(want, string(stdout(t, cmd))); d != "" {
		t.Fatalf("handshakes (-want +got):\n%s\n%s", d, cmd.Stderr)
	}
}

func TestKeytoolReadsBothStoresAndItsOwnAreAdopted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := func(name string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program(t, name), args...)
		cmd.Dir = dir
		return string(stdout(t, cmd))
	}
	keytool := func(args ...string) string {
		return run("keytool", append([]string{"-J-Duser.language=en", "-storepass", storePassword}, args...)...)
	}
	before, proposed, _ := replaceCA(t, pki.P256)
	leaf := pki.Leaf{CommonName: "db"}

	javaPeer(t, dir, nil, proposed, leaf)
	if listed := keytool("-list", "-v", "-keystore", "truststore.p12"); strings.Count(listed, "trustedCertEntry") != 2 || strings.Count(listed, "Owner: CN=db-ca, O=Shop\n") != 2 {
		t.Errorf("the truststore does not list two CAs of one subject:\n%s", listed)
	}
	if listed := keytool("-list", "-v", "-keystore", "keystore.p12", "-alias", "1"); !strings.Contains(listed, "PrivateKeyEntry") || !strings.Contains(listed, "Owner: CN=db\n") {
		t.Errorf("the keystore does not list the leaf:\n%s", listed)
	}

	adopted := maps.Clone(javaPeer(t, dir, nil, before, leaf).Data)
	run("openssl", "pkcs12", "-export", "-in", "tls.crt", "-inkey", "tls.key", "-certfile", "ca.crt", "-name", "db", "-passout", "pass:"+storePassword, "-out", "openssl.p12")
	keytool("-importkeystore", "-srckeystore", "openssl.p12", "-srcstorepass", storePassword, "-destkeystore", "keytool.p12")
	keytool("-importcert", "-noprompt", "-file", "ca.crt", "-alias", "ca", "-keystore", "trusted.p12")
	for file, key := range map[string]string{"openssl.p12": "keystore.p12", "keytool.p12": "keystore.p12", "trusted.p12": "truststore.p12"} {
		var err error
		adopted[key], err = os.ReadFile(filepath.Join(dir, file))
		must(t, err)
		if d := javaPeer(t, t.TempDir(), adopted, before, leaf); d.Changed() {
			t.Errorf("%s was not kept: %v", file, d)
		}
	}
}
