package secrettest_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

// keepsFirstLeaf signs one leaf with the user's CA, and never another.
func keepsFirstLeaf(ctx context.Context, env secrettest.Env, app *gallery.App) error {
	source, err := readSource(ctx, env, app)
	if err != nil {
		return err
	}
	ca, err := tls.X509KeyPair(source["tls.crt"], source["tls.key"])
	if err != nil {
		return err
	}
	cert, key, err := gallery.Issue(&ca, "db")
	if err != nil {
		return err
	}
	_, err = keep(ctx, env, app, "tls", func(secret *corev1.Secret) {
		once(secret, "tls.crt", func() string { return string(cert) })
		once(secret, "tls.key", func() string { return string(key) })
	})
	return err
}

// trustingEveryCA also collects each CA that it has seen, for clients to trust.
func trustingEveryCA(ctx context.Context, env secrettest.Env, app *gallery.App) error {
	source, err := readSource(ctx, env, app)
	if err != nil {
		return err
	}
	bundle := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "trust"}}
	_, err = controllerutil.CreateOrUpdate(ctx, env.Client, bundle, func() error {
		if all := bundle.Data["ca.crt"]; !bytes.Contains([]byte(all), source["tls.crt"]) {
			bundle.Data = map[string]string{"ca.crt": all + string(source["tls.crt"])}
		}
		return own(app, bundle)
	})
	return errors.Join(err, keepsFirstLeaf(ctx, env, app))
}

func TestALeafMustFitTheUsersNewCAUnlessTheOldOneIsStillTrusted(t *testing.T) {
	long(t)
	cert, key, err := gallery.Issue(nil, "")
	ca := filepath.Join(t.TempDir(), "ca.json")
	const manifest = `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": %q, "namespace": "shop"}, "stringData": {"tls.crt": %q, "tls.key": %q}}`
	if err = errors.Join(err, os.WriteFile(ca, fmt.Appendf(nil, manifest, gallery.SourceName, cert, key), 0o600)); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		run  script
		want string
	}{
		"no bundle":               {keepsFirstLeaf, "consistent:Secret/tls:data.tls.crt"},
		"a bundle in a ConfigMap": {trustingEveryCA, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := watching(tc.run)
			s.Schedules, s.Manifests = 30, append(slices.Clip(s.Manifests), ca)
			if got := ofRule(findUntil(t, s, 1, secrettest.Consistent), secrettest.Consistent); got.ID != tc.want {
				t.Errorf("want %q, found %s", tc.want, got)
			}
		})
	}
}
