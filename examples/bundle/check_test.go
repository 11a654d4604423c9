package main

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest"
)

func TestSecrets(t *testing.T) {
	secrettest.Check(t, secrettest.Subject{
		Scheme:    newScheme(),
		Manifests: []string{"config/crd.yaml", "config/sample.yaml", "config/role.yaml"},
		Options:   func(options *manager.Options) { options.Cache = ownership.CacheOptions() },
		Setup: func(mgr manager.Manager) error {
			r := &Reconciler{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Secrets: secretkit.NewWriter(mgr)}
			return r.SetupWithManager(context.Background(), mgr)
		},
		Stable: []string{"*-digest/key"},
	})
}
