package clustertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// A subject is an App that uses the edge, and how far its rotation has come when the outage begins.
type subject struct {
	layout layout
	stage  policy.Stage // empty if the rotation is only asked for during the outage
	rolled bool         // Its pods have rolled, and the operator has not looked yet.
}

// subjects has each layout at each point of a rotation, so that one outage meets them all.
var subjects = func() map[string]subject {
	all := map[string]subject{}
	for _, l := range []layout{derived, copied, remote} {
		all[string(l)+"-idle"] = subject{layout: l}
		all[string(l)+"-proposed"] = subject{layout: l, stage: policy.Proposed}
		all[string(l)+"-published"] = subject{layout: l, stage: policy.Published}
		all[string(l)+"-rolled"] = subject{layout: l, stage: policy.Published, rolled: true}
	}
	return all
}()

const (
	bystander = "bystander" // an App that does not use the edge
	leaver    = "leaver"    // an App that is deleted, so that the edge's sweeper has something to delete

	// These are histories of a login.
	published = "1, 1+2, 2+1"
	revoked   = "1, 1+2, 2+1, 2"
)

func TestRotationOutlastsAnOutageOfTheSecondCluster(t *testing.T) {
	for _, outage := range []struct {
		name          string
		begin         func(*world, *controlplane.ControlPlane) (end func())
		restart, long bool
	}{
		{name: "stopped", begin: (*world).stop},
		{name: "stopped, and the operator restarts", begin: (*world).stop, restart: true, long: true},
		{name: "hanging", begin: (*world).suspend, long: true},
		{name: "hanging, and the operator restarts", begin: (*world).suspend, restart: true, long: true},
	} {
		if outage.long && !*long {
			continue
		}
		t.Run(outage.name, func(t *testing.T) {
			w := newWorld(t)
			before := w.beginRotations()
			end := outage.begin(w, w.edge)
			if outage.restart {
				began := time.Now()
				w.stopOperator()
				t.Logf("the operator stopped in %s", since(began))
				w.startOperator()
			}
			w.releaseRotations()
			w.checkWhileEdgeIsAway()
			end()
			w.finishRotations(before)
		})
	}
	if *long {
		t.Run("home is stopped instead", testOutageAtHome)
	}
}

// The edge's sweeper then sees Secrets whose owners it cannot read. While the server starts, it
// does not serve their kind yet.
func testOutageAtHome(t *testing.T) {
	w := newWorld(t)
	before := w.beginRotations()
	start, began := w.stop(w.home), time.Now()
	w.await("the edge's sweeper has tried to read the owners", func() bool {
		return w.edgeSweeps.sum().ownerUnread >= 3 && hasLasted(began)
	})
	start()
	w.same("swept at the edge", []string{}, w.edgeSweeps.sum().deleted)
	w.releaseRotations()
	w.finishRotations(before)
}

// A long outage makes client-go's watches back off, so that caches lag well after it has ended.
func hasLasted(began time.Time) bool { return !*long || time.Since(began) > 30*time.Second }

func since(began time.Time) time.Duration { return time.Since(began).Round(time.Millisecond) }

// beginRotations takes each subject to its stage, and returns the UIDs of the Secrets.
func (w *world) beginRotations() map[string]types.UID {
	create := func(name string, l layout) {
		w.must(w.home.Client.Create(w.t.Context(), &App{ObjectMeta: w.meta(name), Spec: AppSpec{Layout: l, Token: "first"}}))
	}
	create(bystander, homeOnly)
	create(leaver, remote)
	for name, s := range subjects {
		create(name, s.layout)
	}
	w.awaitReason(bystander, outcome.ReasonReconciled)
	w.awaitReason(leaver, outcome.ReasonReconciled)
	for name, s := range subjects {
		w.awaitReason(name, outcome.ReasonReconciled)
		w.startPod(name, 1)
		if s.stage != "" {
			w.edit(name, func(spec *AppSpec) { spec.Token, spec.HoldIn = "second", s.stage })
		}
	}
	for name, s := range subjects {
		if s.stage != "" {
			w.awaitWaiting(name, s.stage, held)
		}
		if s.rolled {
			w.startPod(name, 2)
			w.endPod(name, 1)
		}
	}
	w.await("both sweepers have spared a Secret", func() bool { return w.homeSweeps.sum().spared > 0 && w.edgeSweeps.sum().spared > 0 })
	return w.uids()
}

// releaseRotations leaves only the edge's pods to hold a rotation.
func (w *world) releaseRotations() {
	for name := range subjects {
		w.edit(name, func(spec *AppSpec) { spec.Token, spec.HoldIn = "second", "" })
	}
	w.must(w.home.Client.Delete(w.t.Context(), &App{ObjectMeta: w.meta(leaver)}))
}

func (w *world) checkWhileEdgeIsAway() {
	began, failedSweeps := time.Now(), w.edgeSweeps.sum().failed
	var waits []time.Duration
	w.await("all report the outage, and the sweeper has met it", func() bool {
		edited := time.Now()
		w.edit(bystander, func(*AppSpec) {})
		w.awaitReason(bystander, outcome.ReasonReconciled)
		waits = append(waits, since(edited))
		for name := range subjects {
			w.wantNotRevoked(name)
		}
		for name, s := range subjects {
			if !w.app(name).reports(outcome.ReasonClusterUnreachable) || s.layout != remote && w.database.history(name) != published {
				return false
			}
		}
		return w.edgeSweeps.sum().failed >= failedSweeps+3 && hasLasted(began)
	})
	slices.Sort(waits)
	w.t.Logf("%d edits at home were reconciled in %s (median); the slowest took %v", len(waits), waits[len(waits)/2], waits[max(0, len(waits)-3):])
	w.t.Logf("a condition says: %s", w.app("derived-published").Status.Conditions[0].Message)

	w.edit(bystander, func(spec *AppSpec) { spec.Token = "second" })
	w.await("the bystander has rotated", func() bool { return w.database.history(bystander) == revoked })
	for name := range subjects {
		w.wantNotRevoked(name)
	}
}

// finishRotations is called as soon as the server is back.
func (w *world) finishRotations(before map[string]types.UID) {
	back := time.Now()
	for name, s := range subjects {
		if !s.rolled {
			w.awaitWaiting(name, policy.Published, podName(name, 1))
		}
	}
	w.t.Logf("%s after the server was back, every new password was at the edge", since(back))

	// The Deployments now claim to have rolled out, but the old pods have not ended.
	for name, s := range subjects {
		if !s.rolled {
			w.startPod(name, 2)
			w.edit(name, func(*AppSpec) {})
			w.awaitWaiting(name, policy.Published, podName(name, 1))
			w.wantNotRevoked(name)
			w.endPod(name, 1)
		}
	}
	for name := range subjects {
		w.await(name+" has revoked its old password", func() bool {
			app := w.app(name)
			return w.database.history(name) == revoked && app.Status.Rotation.Stage == "" && app.reports(outcome.ReasonReconciled)
		})
	}
	w.t.Logf("after %s, every old one was revoked", since(back))

	w.checkWatch()
	w.t.Logf("after %s, an edit at the edge was undone", since(back))

	w.await("the orphan is swept", func() bool { return len(w.edgeSweeps.sum().deleted) > 0 })
	w.same("swept at the edge", []string{leaver}, w.edgeSweeps.sum().deleted)
	w.same("swept at home", []string{}, w.homeSweeps.sum().deleted)
	delete(before, "edge/"+leaver)
	w.same("the UIDs of the Secrets", before, w.uids())
	for name := range subjects {
		secret := w.edgeSecret(name)
		w.same("the passwords of "+name, revoked, w.database.history(name))
		w.same("the password of "+name+" at the edge", 2, w.database.number(name, secret.Data["password"]))
		w.same("the number of its keys", 1, len(secret.Data))
		w.same("the number of its owner references", 0, len(secret.OwnerReferences))
	}
}

// checkWatch edits a Secret twice, since a requeue that was left over may undo the first edit.
func (w *world) checkWatch() {
	const name = "derived-idle"
	for range 2 {
		secret := w.edgeSecret(name)
		secret.Data["password"] = []byte("edited")
		w.must(w.edge.Client.Update(w.t.Context(), secret))
		w.await("the edit is undone", func() bool { return w.database.number(name, w.edgeSecret(name).Data["password"]) == 2 })
	}
}

func (w *world) wantNotRevoked(name string) {
	w.t.Helper()
	if history := w.database.history(name); !strings.HasPrefix(published, history) {
		w.t.Fatalf("%s: the database has accepted %s; want no more than %s so far", name, history, published)
	}
}

func (w *world) awaitReason(name, reason string) {
	w.t.Helper()
	w.await(name+" reports "+reason, func() bool { return w.app(name).reports(reason) })
}

func (w *world) awaitWaiting(name string, stage policy.Stage, what string) {
	w.t.Helper()
	w.await(fmt.Sprintf("%s is %s and waits for %q", name, stage, what), func() bool {
		app := w.app(name)
		return app.reports(outcome.ReasonReconciled) && app.Status.Rotation.Stage == stage && strings.Contains(app.Status.Rotation.WaitingFor, what)
	})
}

func (w *world) uids() map[string]types.UID {
	uids := map[string]types.UID{}
	for cluster, plane := range map[string]*controlplane.ControlPlane{"home": w.home, "edge": w.edge} {
		for _, namespace := range []string{w.namespace, w.shadow} {
			var list corev1.SecretList
			w.must(plane.Client.List(w.t.Context(), &list, client.InNamespace(namespace)))
			for _, secret := range list.Items {
				uids[cluster+"/"+secret.Name] = secret.UID
			}
		}
	}
	return uids
}
