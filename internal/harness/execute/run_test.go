package execute_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// copier is a correct operator: it keeps a ConfigMap's size in a Secret.
func copier(env driver.Env) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		owner := &corev1.ConfigMap{}
		if err := env.Client.Get(ctx, req.NamespacedName, owner); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}}
		_, err := controllerutil.CreateOrUpdate(ctx, env.Client, secret, func() error {
			secret.Data = map[string][]byte{"size": []byte(owner.Data["size"])}
			return controllerutil.SetControllerReference(owner, secret, env.Client.Scheme())
		})
		return reconcile.Result{}, err
	})
}

func newSubject(t *testing.T) *execute.Subject {
	server, err := cluster.Connect(nil, sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &execute.Subject{
		Server: server, Allowed: schedule.Allowed{Can: driver.Abilities}, Start: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		Isolate: func(run func() error) error { return driver.InBubble(t, run) },
		Objects: func(string) ([]execute.Object, error) { return nil, nil },
		Driver: func(w driver.World, owners []state.ID, _ bool) driver.Driver {
			return &driver.Reconciler{World: w, Owners: owners, New: copier}
		},
	}
}

func owner(size string) client.Object {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"},
		Data: map[string]string{"size": size},
	}
}

var genPlan = rapid.Custom(func(t *rapid.T) schedule.Schedule {
	plan := schedule.Schedule{Owners: []client.Object{owner("1")}}
	for range rapid.IntRange(1, 4).Draw(t, "rounds") {
		plan = plan.Then(rapid.SampledFrom([]schedule.Step{
			{Op: schedule.Edit, Object: owner("2")}, {Op: schedule.Lag}, {Op: schedule.Lag, Scope: schedule.LagAll},
			{Op: schedule.Restore}, {Op: schedule.Delete}, {Op: schedule.Restart}, {Op: schedule.Wait, Wait: time.Hour},
		}).Draw(t, "step"), schedule.Step{Op: schedule.Reconcile, Fault: schedule.Fault{
			Kind: rapid.SampledFrom([]schedule.FaultKind{schedule.NoFault, schedule.Crash, schedule.FailRead, schedule.FailWrite, schedule.LoseReply}).Draw(t, "fault"),
			N:    1,
		}})
	}
	return plan
})

func run(t *rapid.T, s *execute.Subject, plan schedule.Schedule, last trace.Phase) *trace.Trace {
	got, err := s.Run(plan, last, 0)
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestTheSameScheduleGivesTheSameTrace(t *testing.T) {
	s := newSubject(t)
	rapid.Check(t, func(t *rapid.T) {
		plan := genPlan.Draw(t, "plan")
		uids := cmpopts.IgnoreFields(trace.Write{}, "UID") // No two runs share one.
		if d := cmp.Diff(run(t, s, plan, trace.Deletion), run(t, s, plan, trace.Deletion), cmpopts.IgnoreUnexported(trace.Trace{}), uids); d != "" {
			t.Fatalf("trace (-first +second):\n%s", d)
		}
	})
}

func TestFaultsLeaveNothingToHoldAgainstACorrectOperator(t *testing.T) {
	s := newSubject(t)
	rapid.Check(t, func(t *rapid.T) {
		plan := genPlan.Draw(t, "plan")
		got := run(t, s, plan, trace.Deletion)
		if got.Ending.Verdict != trace.Settled || got.Ending.Err != "" || trace.Has[trace.Leftover](got) {
			t.Fatalf("it ends with %+v, after %+v", got.Ending, got.Lines)
		}
		if d := cmp.Diff(run(t, s, plan.WithoutFaults(), trace.Ending).Final, got.Final); d != "" {
			t.Fatalf("final state (-calm +faulty):\n%s", d)
		}
	})
}

func TestTheErrorOfARunHoldsNoValue(t *testing.T) {
	s := newSubject(t)
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching("Pw7k[0-9a-f]{6}[ \n\"]?").Draw(t, "password")
		form := rapid.SampledFrom(state.Forms(password)).Draw(t, "form")
		s.Probe = func() map[string][]byte { panic("cannot log in with " + form) }
		_, err := s.Run(schedule.Schedule{Owners: []client.Object{owner("1")}, Sources: []*corev1.Secret{{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "login"},
			Data: map[string][]byte{"password": []byte(password)},
		}}}, trace.Ending, 0)
		if err == nil || !strings.Contains(err.Error(), "cannot log in with ‹login/password›\n") {
			t.Fatalf("got the error %v", err)
		}
	})
}
