package harness

import (
	"context"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/secrettest/sim"
)

func TestAKeptRunStandsInForANewOne(t *testing.T) {
	server, err := cluster.Connect(nil, sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	// It writes a value that differs between variants.
	newReconciler := func(env driver.Env) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			owner := &corev1.ConfigMap{}
			if err := env.Client.Get(ctx, req.NamespacedName, owner); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, StringData: map[string]string{"version": owner.ResourceVersion}}
			return reconcile.Result{}, client.IgnoreAlreadyExists(env.Client.Create(ctx, secret))
		})
	}
	subject := &execute.Subject{
		Server:  server,
		Allowed: schedule.Allowed{Can: driver.Abilities},
		Objects: func(string) ([]execute.Object, error) { return nil, nil },
		Driver: func(w driver.World, owners []state.ID, _ bool) driver.Driver {
			return &driver.Reconciler{World: w, Owners: owners, New: newReconciler}
		},
	}
	first := schedule.Schedule{Owners: []client.Object{&corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
	}}}
	plans := []schedule.Schedule{first, first.With(schedule.Step{Op: schedule.Delete})}
	rapid.Check(t, func(t *rapid.T) {
		kept := &runs{subject: subject}
		for range 3 {
			plan := plans[rapid.IntRange(0, 1).Draw(t, "plan")]
			last := rapid.SampledFrom([]trace.Phase{trace.Steps, trace.Ending, trace.Idle}).Draw(t, "last")
			n := rapid.IntRange(1, 2).Draw(t, "n")
			got, err := kept.traces(plan, last, n)
			if err != nil {
				t.Fatal(err)
			}
			want, err := subject.Run(plan, last, n-1)
			if err != nil {
				t.Fatal(err)
			}
			if d := cmp.Diff(want.Final, got[n-1].Final); d != "" || len(got[n-1].Lines) < len(want.Lines) {
				t.Fatalf("%d lines of %d; final state (-new +kept):\n%s", len(got[n-1].Lines), len(want.Lines), d)
			}
			before := kept.count
			if _, err := kept.traces(plan, last, n); err != nil || kept.count != before {
				t.Fatalf("asking again made %d more runs, with error %v", kept.count-before, err)
			}
		}
	})
}
