package harness

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/input"
	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// The fast runs always leave a Secret behind. What the careful ones do decides.
func TestOnlyWhatAReplayShowsIsAFinding(t *testing.T) {
	options := sim.Options{Scheme: clientgoscheme.Scheme}
	server, err := cluster.Connect(nil, options)
	if err != nil {
		t.Fatal(err)
	}
	owner := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
	source := &corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "source"}}
	subject := func(orphans bool, broken error) *execute.Subject {
		reconciler := func(env driver.Env) reconcile.Reconciler {
			return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				live, secret := &corev1.ConfigMap{}, &corev1.Secret{ObjectMeta: owner.ObjectMeta}
				if err := env.Client.Get(ctx, req.NamespacedName, live); err != nil {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				if !orphans {
					_ = controllerutil.SetControllerReference(live, secret, options.Scheme) // It has no other.
				}
				return reconcile.Result{}, client.IgnoreAlreadyExists(env.Client.Create(ctx, secret))
			})
		}
		return &execute.Subject{
			Server: server, Allowed: schedule.Allowed{Can: driver.Abilities}, Objects: func(string) ([]execute.Object, error) { return nil, broken },
			Driver: func(w driver.World, owners []state.ID, _ bool) driver.Driver {
				return &driver.Reconciler{World: w, Owners: owners, New: reconciler}
			},
		}
	}
	// Its careful runs leave the Secret behind only where there is a source.
	withSource := subject(true, nil)
	withSource.Driver = func(w driver.World, owners []state.ID, queue bool) driver.Driver {
		inner := func(orphans bool) *driver.Reconciler {
			return subject(orphans, nil).Driver(w, owners, queue).(*driver.Reconciler)
		}
		d := inner(false)
		d.New = func(env driver.Env) reconcile.Reconciler {
			return inner(w.Cluster.Get(cluster.SecretID(source)) != nil).New(env)
		}
		return d
	}
	broken := errors.New("the command does not start")
	type verdict struct{ Shown, Findings, Dismissed, Unconfirmed []string }
	id := []string{"no-orphans:Secret/<owner>"}
	for situation, c := range map[string]struct {
		careful *execute.Subject
		want    verdict
		err     error
	}{
		"the replay shows it":                {subject(true, nil), verdict{Shown: id, Findings: id}, nil},
		"the replay does not":                {subject(false, nil), verdict{Dismissed: id}, nil},
		"only that of a later schedule does": {withSource, verdict{Shown: id, Findings: id}, nil},
		"the replay breaks off":              {subject(true, broken), verdict{Unconfirmed: id}, broken},
	} {
		t.Run(situation, func(t *testing.T) {
			t.Parallel()
			inputs, err := input.New(input.Options{Server: server, Cluster: options, Owner: func(*rapid.T) client.Object { return owner }})
			if err != nil {
				t.Fatal(err)
			}
			// No replay ends before every schedule is checked, so the first suspicion hides the second.
			careful, searched := *c.careful, make(chan struct{})
			careful.Reset = func() { <-searched }
			release := sync.OnceFunc(func() { close(searched) })
			progress := func(p Progress) {
				if p.Phase == "replays" {
					release()
				}
			}
			var got verdict
			ctx, abandon := context.WithCancel(t.Context())
			plan := schedule.Schedule{Owners: []client.Object{owner}}
			result, err := (&Check{Subject: subject(true, nil), Inputs: inputs, Confirm: &Confirmation{
				Careful: &careful, Jobs: 3, Searching: ctx, Replaying: ctx, Abandon: abandon,
				Progress: progress, Confirmed: func(f rule.Finding) { got.Shown = append(got.Shown, f.ID()) },
			}}).Try(plan, schedule.Schedule{Owners: plan.Owners, Sources: []*corev1.Secret{source}})
			for _, f := range result.Findings {
				got.Findings = append(got.Findings, f.ID())
			}
			got.Dismissed, got.Unconfirmed = result.Dismissed, result.Unconfirmed
			if d := cmp.Diff(c.want, got); !errors.Is(err, c.err) || d != "" {
				t.Errorf("error %v; (-want +got):\n%s", err, d)
			}
		})
	}
}
