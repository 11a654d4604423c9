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
		Manifests: []string{"config/crd.yaml", "config/sample.yaml", "config/sample-copy.yaml", "config/role.yaml"},
		Options:   func(options *manager.Options) { options.Cache = ownership.CacheOptions(ownNamespace) },
		Setup: func(mgr manager.Manager) error {
			r := &Reconciler{Writer: secretkit.NewWriter(mgr), Namespace: ownNamespace, SharedNamespace: sharedNamespace}
			return r.SetupWithManager(context.Background(), mgr)
		},
		// The schedule decides when the sweeper runs, and removes finalizers by hand.
		Background: func(env secrettest.Env) func(context.Context) error {
			sweeper := (&Reconciler{Namespace: ownNamespace}).sweeper(&secretkit.Writer{Client: env.Client, Live: env.Live})
			return func(ctx context.Context) error {
				_, err := sweeper.Sweep(ctx)
				return err
			}
		},
		Stable: []string{"token"},
	})
}
