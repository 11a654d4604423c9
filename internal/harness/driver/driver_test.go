package driver_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// operator ends each reconcile in the way that the owner is named for.
var operator = reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	switch req.Name {
	case "fails":
		return reconcile.Result{}, errors.New("not yet")
	case "gives-up":
		return reconcile.Result{}, reconcile.TerminalError(errors.New("never"))
	case "panics":
		panic("a bug")
	case "waits":
		<-ctx.Done()
		return reconcile.Result{}, ctx.Err()
	}
	return reconcile.Result{}, nil
})

// An outcome says, for each owner, how its reconciles ended and whether there were several.
type outcome struct {
	results           map[string]string
	retries, repeated map[string]bool
}

func play(server *cluster.Server, names []string, managed bool) (out outcome, err error) {
	ctx := context.Background()
	out = outcome{map[string]string{}, map[string]bool{}, map[string]bool{}}
	w := driver.World{Clock: &driver.Clock{}, Record: &trace.Recorder{}, Log: logr.Discard()}
	if w.Cluster, err = server.Open(ctx, 0, w.Clock.Now, w.Record); err != nil {
		return out, err
	}
	var owners []state.ID
	for _, name := range names {
		if err := w.Cluster.Client().Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}); err != nil {
			return out, err
		}
		owners = append(owners, state.ID{Kind: "ConfigMap", Namespace: "shop", Name: name})
	}
	var d driver.Driver = &driver.Reconciler{World: w, Owners: owners, New: func(driver.Env) reconcile.Reconciler { return operator }}
	if managed {
		d = &driver.Manager{World: w, Owners: owners, Setup: func(mgr manager.Manager) error {
			return builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(operator)
		}}
	}
	if _, err := d.Start(); err != nil {
		return out, err
	}
	defer func() { err = errors.Join(err, d.Stop()) }()
	// A controller has one worker, so the tasks may come one at a time.
	for range 4 * len(names) {
		for _, task := range d.Tasks() {
			result, err := d.Run(ctx, task)
			if err != nil {
				return out, err
			}
			name := task.Request.Name
			_, out.repeated[name] = out.results[name]
			out.results[name] = fmt.Sprint(result.Result, result.Err, result.Panic != nil)
			out.retries[name] = result.Retries()
		}
		d.Pass(time.Second)
	}
	return out, nil
}

func TestAManagerEndsEachReconcileAsADirectCallDoes(t *testing.T) {
	driver.CaptureGlobalLog()
	server, err := cluster.Connect(nil, sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	genName := rapid.SampledFrom([]string{"works", "fails", "gives-up", "panics", "waits"})
	rapid.Check(t, func(rt *rapid.T) {
		names := rapid.SliceOfNDistinct(genName, 1, 3, rapid.ID).Draw(rt, "owners")
		var direct, managed outcome
		if err := driver.InBubble(t, func() (err error) {
			if direct, err = play(server, names, false); err == nil {
				managed, err = play(server, names, true)
			}
			return err
		}); err != nil {
			rt.Fatal(err)
		}
		if d := cmp.Diff(direct.results, managed.results); d != "" || len(direct.results) != len(names) {
			rt.Fatalf("%d results (-direct +manager):\n%s", len(direct.results), d)
		}
		if d := cmp.Diff(direct.retries, managed.repeated); d != "" {
			rt.Fatalf("retries (-as Retries says +as the manager makes):\n%s", d)
		}
	})
}

func TestSimultaneousEventsAlwaysCauseTheSameReconciles(t *testing.T) {
	driver.CaptureGlobalLog()
	server, err := cluster.Connect(nil, sim.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const bursts = 500
	counts := map[int]int{}
	if err := driver.InBubble(t, func() (err error) {
		ctx := context.Background()
		w := driver.World{Clock: &driver.Clock{}, Record: &trace.Recorder{}, Log: logr.Discard()}
		if w.Cluster, err = server.Open(ctx, 0, w.Clock.Now, w.Record); err != nil {
			return err
		}
		d := &driver.Manager{World: w, Setup: func(mgr manager.Manager) error {
			return builder.ControllerManagedBy(mgr).For(&corev1.ConfigMap{}).Complete(operator)
		}}
		if _, err := d.Start(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, d.Stop()) }()
		for range bursts {
			owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "works"}}
			if err := errors.Join(w.Cluster.Client().Create(ctx, owner), w.Cluster.Client().Delete(ctx, owner)); err != nil {
				return err
			}
			reconciles := 0
			for tasks := d.Tasks(); len(tasks) > 0; tasks = d.Tasks() {
				if _, err := d.Run(ctx, tasks[0]); err != nil {
					return err
				}
				reconciles++
			}
			counts[reconciles]++
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	// The first event starts a reconcile, and the second asks for another.
	if counts[2] != bursts {
		t.Errorf("want 2 reconciles after each of %d bursts; bursts by number of reconciles: %v", bursts, counts)
	}
}

func TestTimePassesAlikeByAnOffsetAndInABubble(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		waits := rapid.SliceOfN(rapid.IntRange(0, 10_000), 1, 5).Draw(rt, "hours")
		// Both run in a bubble, where no other time passes.
		elapsed := func(clock *driver.Clock) (d time.Duration) {
			if err := driver.InBubble(t, func() error {
				start := clock.Now()
				for _, hours := range waits {
					clock.Advance(time.Duration(hours) * time.Hour)
				}
				d = clock.Since(start)
				return nil
			}); err != nil {
				rt.Fatal(err)
			}
			return d
		}
		if slept, offset := elapsed(&driver.Clock{}), elapsed(&driver.Clock{Real: true}); slept != offset {
			rt.Fatalf("%v pass by sleeping, and %v by an offset", slept, offset)
		}
	})
}
