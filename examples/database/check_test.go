package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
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

// subject is the operator, with its last step replaced if password is not nil.
func subject(password step) secrettest.Subject {
	server := &fakeServer{}
	return secrettest.Subject{
		Scheme:    newScheme(),
		Manifests: []string{"config/crd.yaml", "config/sample.yaml"},
		Options:   func(options *manager.Options) { *options = managerOptions() },
		Setup: func(mgr manager.Manager) error {
			server.env = secrettest.EnvOf(mgr)
			r := newReconciler(mgr, server)
			if password != nil {
				r.steps[len(r.steps)-1] = password
			}
			return r.SetupWithManager(context.Background(), mgr)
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

func TestWrongOrderIsFound(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the harness three more times")
	}
	type mistake func(context.Context, *pass, secretkit.Result) error
	advance := func(ctx context.Context, app secretkit.Result) (secretkit.Result, error) {
		if app.Rotation("password").Stage == "" {
			return app, nil
		}
		return app.Advance(ctx, "password")
	}
	for cause, rotate := range map[string]mistake{
		"the password is published, and the server does not accept it": func(ctx context.Context, p *pass, app secretkit.Result) (err error) {
			if app.Rotation("password").Stage == policy.Proposed {
				_, err = advance(ctx, app)
				return err
			}
			return ensurePassword(ctx, p)
		},
		"a rotation is stuck": func(ctx context.Context, p *pass, app secretkit.Result) error {
			return p.acceptPasswords(ctx, app.Values("password"), app.Confirm)
		},
		"has a password that is revoked": func(ctx context.Context, p *pass, app secretkit.Result) error {
			if err := p.acceptPasswords(ctx, app.Values("password"), app.Confirm); err != nil {
				return err
			}
			_, err := p.rollClients(ctx, app, false)
			if err == nil {
				_, err = advance(ctx, app)
			}
			return err
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := subject(func(ctx context.Context, p *pass) error {
				password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: p.request(rotatePassword), MaxAge: 30 * 24 * time.Hour, Now: p.now})
				password.Staged = true
				app, err := p.ensure(ctx, "app", policy.Always("username", policy.Text(appUser)), password)
				if err != nil {
					return err
				}
				return rotate(ctx, p, app)
			})
			// These mistakes need no rare schedule, and the built-in rules would ask for many more runs.
			s.Schedules = 8
			s.Skip = []secrettest.Rule{secrettest.Deterministic, secrettest.HistoryFree, secrettest.CrashSafe, secrettest.Converges, secrettest.Quiet}
			findings, err := secrettest.Find(t, s)
			if err != nil {
				t.Fatal(err)
			}
			if !slices.ContainsFunc(findings, func(f secrettest.Finding) bool {
				return (f.Rule == noRefusedLogin || f.Rule == rotationEnds) && strings.Contains(fmt.Sprint(f), cause)
			}) {
				t.Errorf("the findings are %v", findings)
			}
		})
	}
}
