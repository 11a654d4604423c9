package main

import (
	"context"
	"crypto/x509"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/secrettest"
)

func subject(sample string, stable ...string) secrettest.Subject {
	return secrettest.Subject{
		Scheme:    newScheme(),
		Manifests: []string{"config/crd.yaml", sample},
		Options:   func(options *manager.Options) { *options = managerOptions() },
		Setup:     func(mgr manager.Manager) error { return setup(context.Background(), mgr, false) },
		Stable:    stable,
	}
}

func TestSecrets(t *testing.T) {
	t.Parallel()
	secrettest.Check(t, subject("config/sample.yaml", "*-superuser/password", "*-ca/ca.key"))
}

// The source is drawn, so that no private key is kept in a manifest.
func TestSecretsWithTheUsersCA(t *testing.T) {
	t.Parallel()
	var cas []map[string]string
	for range 3 {
		cas = append(cas, newCA(t, time.Unix(0, 0), nil, ecKey(t), func(c *x509.Certificate) { c.NotAfter = time.Now().AddDate(10, 0, 0) }).data(t))
	}
	s := subject("testdata/users-ca.yaml", "*-superuser/password")
	s.Sources = func(t *rapid.T, _ client.Object) []*corev1.Secret {
		return []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "company"}, StringData: rapid.SampledFrom(cas).Draw(t, "CA")}}
	}
	secrettest.Check(t, s)
}
