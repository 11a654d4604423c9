package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/snapshot"
)

// followCA runs a server with a certificate from the user's CA, and publishes a bundle for its
// clients. If o.ca is "hasty", it drops an old CA without waiting for the server's pods.
func (o *operator) followCA(ctx context.Context, owner client.Object) (ctrl.Result, error) {
	writer := &secretkit.Writer{Client: o.Client, Live: o.Client}
	ensure := func(suffix string, entries ...policy.Entry) (secretkit.Result, error) {
		return writer.Ensure(ctx, owner, secretkit.Secret{Name: owner.GetName() + suffix, Data: entries})
	}
	ca, err := ensure("-ca", pki.CA{CommonName: "ca", Supplied: snapshot.New(o.Client).SuppliedKeys(owner, "company-ca")}.Entry())
	if err != nil {
		return ctrl.Result{}, err
	}
	_, trustErr := ensure("-trust", pki.Issuer{CA: ca}.Bundle("ca.crt"))
	tls, err := ensure("-tls", pki.Issuer{CA: ca}.Leaf(pki.Leaf{CommonName: "server"}), pki.Issuer{CA: ca}.Bundle("ca.crt"))
	if err = errors.Join(trustErr, err); err != nil {
		return ctrl.Result{}, err
	}
	server := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: owner.GetName()}}
	_, err = writer.EnsureObject(ctx, owner, server, ownership.Options{}, func() error {
		if template := &server.Spec.Template; server.ResourceVersion == "" {
			template.Labels = map[string]string{"app": "server"}
			template.Spec.Containers = []corev1.Container{{Name: "server", Image: "example.com/server"}}
			template.Spec.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: tls.Name}}}}
			server.Spec.Selector = metav1.SetAsLabelSelector(template.Labels)
		}
		_, err := tls.Stamp(ctx, &server.Spec.Template, "tls")
		return err
	})
	plan := rotation.Plan{Publish: []rotation.Gate{rotation.RolledOut(tls, server, "tls")}}
	plan.Revoke = plan.Publish
	if o.ca == "hasty" {
		plan.Revoke = []rotation.Gate{rotation.GateFunc(func(context.Context) (string, error) { return "", nil })}
	}
	_, driveErr := rotation.Drive(ctx, ca, pki.CACert, plan)
	return ctrl.Result{}, errors.Join(err, driveErr)
}

func TestACAThatIsDroppedEarlyIsFoundWithoutTimePassing(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "company"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0), // Simulated time starts in 2000.
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	const manifest = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "company-ca"}, "stringData": {"tls.crt": %q, "tls.key": %q}}`
	source := filepath.Join(t.TempDir(), "ca.json")
	text := fmt.Appendf(nil, manifest, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	must(t, os.WriteFile(source, text, 0o600))

	for mode, want := range map[string][]string{"patient": nil, "hasty": {"consistent:Secret/<owner>-tls:data.tls.crt"}} {
		t.Run(mode, func(t *testing.T) {
			long(t)
			e := simulated(t, []string{source, "--json"}, "--ca="+mode)
			if _, ids := e.summary(t); !slices.Equal(ids, want) || e.code != len(want) {
				t.Errorf("exit code %d and findings %q, want %q:\n%s", e.code, ids, want, e.stderr)
			}
		})
	}
}
