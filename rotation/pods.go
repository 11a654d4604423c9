package rotation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/rollout"
	"github.com/secretkit/secretkit/internal/stamp"
)

var errEmptyResult = fault.Invalid.Errorf("the Result is empty; check the error that came with it")

// RolledOut returns a gate that is open while [secretkit.Result.RolledOut] is true. res is the
// Result that stamped the workload, with the same name and keys. It may be for another Secret than
// the one that rotates, as a leaf's is for a CA.
//
// It is an error if the workload does not exist or was never given that stamp, or if the rotation
// changes none of the stamped keys.
func RolledOut(res secretkit.Result, workload client.Object, name string, keys ...string) Gate {
	g := &rolledOut{content: stamp.ContentOf(res), workload: workload, name: name, err: errEmptyResult}
	if g.content.Stored != nil {
		g.stamp, g.err = g.content.Stamp(name, slices.Clone(keys))
	}
	return g
}

type rolledOut struct {
	content  stamp.Content
	workload client.Object
	name     string
	stamp    stamp.Stamp
	err      error
}

// validate lets an empty Result pass, so that one Secret's failure does not stop Accept.
func (g *rolledOut) validate() error {
	if g.content.Stored == nil {
		return nil
	}
	if g.err != nil {
		return g.err
	}
	return rollout.ValidateWorkload(g.workload)
}

func (g *rolledOut) ask(ctx context.Context, s *stage) (hold, error) {
	if g.err != nil {
		return hold{}, fmt.Errorf("RolledOut for the stamp %q: %w", g.name, g.err)
	}
	lag, err := g.stamp.Lag(ctx, g.workload)
	if err == nil && lag.Text == "" && !s.isOf(g.content) {
		err = g.content.Confirm(ctx)
	}
	return hold{why: lag.Text, inUse: lag.Old}, err
}

// isUnchangedSince reports whether the pods have had the same stamp since a write of the rotating
// Secret, so that the gate says nothing about that write.
func (g *rolledOut) isUnchangedSince(s *stage, written time.Time) bool {
	if g.err != nil || written.IsZero() {
		return false
	}
	if !s.isOf(g.content) { // Another replica may have written it, on its own clock.
		written = written.Add(-time.Second)
	}
	return g.stamp.IsUnchangedSince(written)
}

// NoOlderPods returns a gate that is open once every pod that refers to the Secret of res has
// finished, or was created after the stage began. Use it for Jobs and CronJobs, whose pods do not
// roll. A pod with the current stamp of one of the stage's [RolledOut] gates does not count.
//
// It lists the pods in the Secret's namespace. Narrow that with opts, such as
// [client.MatchingLabels], if a pod that reloads the Secret never finishes.
func NoOlderPods(res secretkit.Result, opts ...client.ListOption) Gate {
	return &noOlderPods{stamp.ContentOf(res), slices.Clone(opts)}
}

type noOlderPods struct {
	content stamp.Content
	opts    []client.ListOption
}

func (*noOlderPods) validate() error { return nil }

// ask compares only times from the API server's clock.
func (g *noOlderPods) ask(ctx context.Context, s *stage) (hold, error) {
	stored, by := g.content.Stored, s.wait.Stored
	if stored == nil {
		return hold{}, fmt.Errorf("NoOlderPods: %w", errEmptyResult)
	}
	if !s.isOf(g.content) { // It follows the rotating Secret, some time later.
		fresh, err := stored.Refreshed(ctx)
		if err != nil {
			return hold{}, err
		}
		if written := fresh.WrittenBy(); written.After(by) {
			by = written
		}
	}
	isCurrent := func(annotations map[string]string) bool {
		return slices.ContainsFunc(s.gates, func(other Gate) bool {
			r, ok := other.(*rolledOut)
			return ok && r.err == nil && isSameSecret(r.content, g.content) && !r.isUnchangedSince(s, s.Written) && r.stamp.HasDigest(annotations)
		})
	}
	secret := client.ObjectKey{Namespace: stored.Secret().Namespace, Name: g.content.Name}
	pod, err := rollout.OlderPod(ctx, stored.Clients().Live, secret, by, isCurrent, g.opts...)
	if pod == "" || err != nil {
		return hold{}, err
	}
	return hold{why: fmt.Sprintf("pod %s/%s may have old values of Secret %s, and has not finished", secret.Namespace, pod, secret.Name), inUse: true}, nil
}

func isSameSecret(a, b stamp.Content) bool {
	x, y := a.Stored.Secret(), b.Stored.Secret()
	return a.Stored.Cluster() == b.Stored.Cluster() && x.UID == y.UID && client.ObjectKeyFromObject(x) == client.ObjectKeyFromObject(y)
}
