package main

import (
	"context"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/secrettest"
)

func TestSecrets(t *testing.T) {
	secrettest.Check(t, secrettest.Subject{
		Scheme:    newScheme(),
		Manifests: []string{"config/crd.yaml", "config/sample.yaml", "config/role.yaml"},
		Options:   func(options *manager.Options) { *options = managerOptions() },
		Setup:     func(mgr manager.Manager) error { return setup(context.Background(), mgr) },
	})
}
