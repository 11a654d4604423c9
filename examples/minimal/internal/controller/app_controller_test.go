package controller

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest"

	demov1 "github.com/secretkit/secretkit/examples/minimal/api/v1"
)

func TestSecrets(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), demov1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	secrettest.Check(t, secrettest.Subject{
		Scheme:    scheme,
		Manifests: []string{"../../config/crd/bases", "../../config/rbac/role.yaml", "../../config/samples"},
		Options:   func(options *ctrl.Options) { options.Cache = ownership.CacheOptions() },
		Setup: func(mgr ctrl.Manager) error {
			return (&AppReconciler{Writer: secretkit.NewWriter(mgr)}).SetupWithManager(mgr)
		},
		Stable: []string{"DATABASE_PASSWORD"},
	})
}
