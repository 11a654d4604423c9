package main

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/secrettest"
)

var appSecret = client.ObjectKey{Namespace: "default", Name: "orders-app"}

// A fakeServer stands for the sample's Valkey.
type fakeServer struct {
	env      secrettest.Env
	accepted [][]byte
}

func (f *fakeServer) SetPasswords(_ context.Context, login Login, passwords [][]byte) error {
	return f.env.WriteOutside(func() error {
		if login.Database.Namespace == "default" && login.Database.Name == "orders" {
			f.accepted = passwords
		}
		return nil
	})
}

func (f *fakeServer) LoadCertificate(context.Context, Login, []byte) (bool, error) {
	err := f.env.ReadOutside(func() error { return nil })
	return err == nil, err
}

func (f *fakeServer) accepts(login map[string][]byte) bool {
	return slices.ContainsFunc(f.accepted, func(p []byte) bool { return bytes.Equal(p, login["password"]) })
}

func checkRest(ctx context.Context, reader client.Reader) error {
	var app corev1.Secret
	err := reader.Get(ctx, appSecret, &app)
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
		Manifests: []string{"config/crd.yaml", "config/sample.yaml", "config/role.yaml"},
		Options:   func(options *manager.Options) { *options = managerOptions() },
		Setup: func(mgr manager.Manager) error {
			server.env = secrettest.EnvOf(mgr)
			if wrap != nil {
				return newReconciler(mgr, wrap(server)).SetupWithManager(context.Background(), mgr)
			}
			return newReconciler(mgr, server).SetupWithManager(context.Background(), mgr)
		},
		Reset:      func() { *server = fakeServer{} },
		Stable:     []string{operatorPassword},
		Invariants: []secrettest.Invariant{secrettest.Logins(appSecret, "password", server.accepts), {Name: "rotation-ends", Settled: true, Check: checkRest}},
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
