// Package docs declares what the fragments in the docs take for granted.
package docs

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/pki/keystore"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/sim"
	"github.com/secretkit/secretkit/snapshot"
	"github.com/secretkit/secretkit/webhookcert"
)

type Spec struct {
	Redirect       bool
	Workers        *int32
	Hosts, Users   []string
	SecretName     string
	TrustedCAs     string
	Password       corev1.SecretKeySelector
	CustomSettings *runtime.RawExtension
	Templates      map[string]string
}

type App struct {
	metav1.PartialObjectMetadata
	Spec   Spec
	Status struct {
		Applied    Spec
		Conditions []metav1.Condition
		Baselines  digest.Baselines
		Rotation   rotation.Status
	}
}

type ReleasedReconciler = Reconciler

type Reconciler struct {
	reconcile.Reconciler
	Client client.Client
	Live   client.Reader
	Writer *secretkit.Writer
	Put    func(key string, value []byte) error
}

func (*Reconciler) SetupWithManager(manager.Manager) error { return nil }

func (*Reconciler) apply(context.Context, *App) error { return nil }

func (*Reconciler) syncPassword(context.Context, *App, secretkit.Result) error { return nil }

func (*Reconciler) ensureClients(context.Context, *App, secretkit.Result) (*appsv1.Deployment, error) {
	return nil, nil
}

var (
	ctx     context.Context
	t       *testing.T
	err     error
	scheme  *runtime.Scheme
	mgr     manager.Manager
	r       *Reconciler
	req     ctrl.Request
	app     *App
	spec    Spec
	writer  *secretkit.Writer
	want    secretkit.Secret
	subject secrettest.Subject
	values  []snapshot.Value
	base    []render.Setting
	volume  corev1.Volume
	issuer  pki.Issuer
	store   map[string][]byte

	deploymentSpec                *appsv1ac.DeploymentSpecApplyConfiguration
	configMap                     *corev1.ConfigMap
	res, ca, serverTLS, clientTLS secretkit.Result
	servers                       *appsv1.StatefulSet
	clients, signers, verifiers   *appsv1.Deployment
	setServerPasswords            func(context.Context, [][]byte) error
	acceptPasswords               func(context.Context, []policy.Data) error

	edge        *secretkit.Writer
	edgeCluster cluster.Cluster
	edgeConfig  *rest.Config

	clientNamespaces      []string
	password              string
	databaseIsInitialized bool
)
