package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/secrettest"
)

const (
	noRefusedLogin = "no-refused-login"
	rotationEnds   = "rotation-ends"
	stampKey       = "secretkit/digest.orders-app"
)

// A fakeServer stands for the sample's Valkey, and knows which password each client has.
type fakeServer struct {
	env      secrettest.Env
	database types.UID // whose passwords it has
	accepted [][]byte
	stamped  map[string][]byte // the password behind each stamp
}

func (f *fakeServer) SetPasswords(_ context.Context, login Login, passwords [][]byte) error {
	return f.env.WriteOutside(func() error {
		if login.Database.Namespace == "default" && login.Database.Name == "orders" {
			f.database, f.accepted = login.Database.UID, passwords
		}
		return nil
	})
}

func (f *fakeServer) LoadCertificate(context.Context, Login, []byte) (bool, error) {
	err := f.env.ReadOutside(func() error { return nil })
	return err == nil, err
}

// checkLogins states the order: the server accepts the password that a new pod would
// get, and that of each pod that runs.
func (f *fakeServer) checkLogins(ctx context.Context, reader client.Reader) error {
	var app corev1.Secret
	var shop appsv1.Deployment
	var pods corev1.PodList
	err := errors.Join(
		reader.Get(ctx, client.ObjectKey{Namespace: "default", Name: "orders-app"}, &app),
		reader.Get(ctx, client.ObjectKey{Namespace: "default", Name: "shop"}, &shop),
		reader.List(ctx, &pods, client.InNamespace("default"), client.MatchingLabels{"app": "shop"}))
	// Between a Database and its successor, there is no server to log in to.
	if err != nil || len(app.OwnerReferences) == 0 || app.OwnerReferences[0].UID != f.database {
		clear(f.stamped)
		return client.IgnoreNotFound(err)
	}
	accepts := func(password []byte) bool {
		return slices.ContainsFunc(f.accepted, func(p []byte) bool { return bytes.Equal(p, password) })
	}
	if !accepts(app.Data["password"]) {
		return errors.New("the password is published, and the server does not accept it")
	}
	if stamp := shop.Spec.Template.Annotations[stampKey]; stamp != "" && f.stamped[stamp] == nil {
		f.stamped[stamp] = app.Data["password"]
	}
	for _, pod := range pods.Items {
		if password, known := f.stamped[pod.Annotations[stampKey]]; known && !accepts(password) {
			return fmt.Errorf("pod %s has a password that is revoked", pod.Name)
		}
	}
	return nil
}

func checkRest(ctx context.Context, reader client.Reader) error {
	var app corev1.Secret
	err := reader.Get(ctx, client.ObjectKey{Namespace: "default", Name: "orders-app"}, &app)
	if app.Data["password.next"] != nil || app.Data["password.previous"] != nil {
		return errors.New("a rotation is stuck")
	}
	return client.IgnoreNotFound(err)
}

// subject is the operator. wrap, if set, gives it a faulty client for the server.
func subject(wrap func(*fakeServer) Server) secrettest.Subject {
	server := &fakeServer{}
	return secrettest.Subject{
		Scheme:    newScheme(),
		Manifests: []string{"config/crd.yaml", "config/sample.yaml"},
		Options:   func(options *manager.Options) { *options = managerOptions() },
		Setup: func(mgr manager.Manager) error {
			server.env = secrettest.EnvOf(mgr)
			if wrap != nil {
				return newReconciler(mgr, wrap(server)).SetupWithManager(context.Background(), mgr)
			}
			return newReconciler(mgr, server).SetupWithManager(context.Background(), mgr)
		},
		Reset:      func() { *server = fakeServer{stamped: map[string][]byte{}} },
		Stable:     []string{operatorPassword},
		Invariants: []secrettest.Invariant{{Name: noRefusedLogin, Check: server.checkLogins}, {Name: rotationEnds, Settled: true, Check: checkRest}},
	}
}

func TestSecrets(t *testing.T) {
	secrettest.Check(t, subject(nil))
}

func TestSecretsWithTheUsersPassword(t *testing.T) {
	s := subject(nil)
	s.Manifests[1] = "testdata/supplied.yaml"
	secrettest.Check(t, s)
}
