package explore

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// gates are what each stage waits for. By default all are open.
type gates struct {
	gateClosed, windowClosed bool
	after                    time.Duration // follows the gate
	// openSince has, for the values of each stage, when an actor first found the gate open.
	openSince map[string]time.Time
}

// Opens makes the world the window of a staged entry.
func (g *gates) Opens(now time.Time) time.Time {
	if g.windowClosed {
		return time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)
	}
	return now
}

// A drive is what the servers and the gate have told one call to Drive.
type drive struct {
	accepted               [][]byte
	foundOpen, foundClosed bool
	afterPassed            bool // when the gate was found open
}

func (a *actor) now() time.Time {
	return time.Date(2030, 1, specOf(a.owner).Day, 0, 0, 0, 0, time.UTC).Add(a.world.later)
}

// callDrive is given the version whose stage res shows, or nil if it shows none.
func (a *actor) callDrive(key client.ObjectKey, res secretkit.Result, shown *corev1.Secret) error {
	w, stage := a.world, fmt.Sprintf("%s %q", res.Rotation("password").Stage, res.Values("password"))
	gate := func(context.Context) (string, error) {
		if a.take("ask the gate of", key, readFates) == fails {
			return "", fmt.Errorf("a client cannot log in with %s", res.Data["password"])
		}
		if w.gateClosed || string(res.Data["password"]) == badValue {
			a.drive.foundClosed = true
			return "the clients have not reloaded", nil
		}
		if since, ok := w.openSince[stage]; !ok || a.now().Before(since) {
			w.openSince[stage] = a.now()
		}
		a.drive.foundOpen, a.drive.afterPassed = true, a.now().Sub(w.openSince[stage]) >= w.after
		return "", nil
	}
	both := []rotation.Gate{rotation.GateFunc(gate), rotation.After(w.after)}
	return a.call(ensuring, func() error {
		a.shown, a.drive = shown, &drive{}
		_, err := rotation.Drive(ctx, res, "password", rotation.Plan{
			Accept:  func(_ context.Context, values []policy.Data) error { return a.accept(key, values) },
			Publish: both, Revoke: both,
			Now: a.now(), StallAfter: 1000 * time.Hour,
		})
		if err == nil && a.drive.foundClosed {
			delete(w.openSince, stage)
		}
		return err
	})
}

func (a *actor) accept(key client.ObjectKey, values []policy.Data) error {
	var given [][]byte
	for _, data := range values {
		given = append(given, data["password"])
		a.world.expect(!specOf(a.owner).Group || bytes.Equal(data["user"], data["password"]), serversFirst, "Accept gets a part of a group")
	}
	live := a.read[key].secret
	a.world.expect(live != nil && sameValues(passwords(live.Data), given), serversFirst, "Accept gets values that were not read live")
	if a.take("have the servers accept", key, readFates) == fails {
		return fmt.Errorf("a server refuses %q", given)
	}
	a.drive.accepted = given
	return nil
}

func sameValues(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }

// checkWait is for a write of Drive that ends no stage, and reports whether this was one.
func (a *actor) checkWait(before, after *corev1.Secret) bool {
	if a.drive == nil || before == nil || after == nil || stageOf(before) != stageOf(after) {
		return false
	}
	w := a.world
	w.expect(maps.EqualFunc(before.Data, after.Data, bytes.Equal), onlyTheWait, "a wait changes data")
	w.expect(reflect.DeepEqual(besideTheWait(before), besideTheWait(after)), onlyTheWait, "a wait changes other metadata")
	w.expect(a.shown != nil && sameValues(passwords(a.shown.Data), passwords(before.Data)), onlyTheWait, "a wait is stored for another stage")
	return true
}

func besideTheWait(secret *corev1.Secret) []any {
	others := maps.Clone(secret.Annotations)
	delete(others, rotationsAnnotation)
	return []any{secret.Labels, secret.OwnerReferences, others, rotationOf(secret)}
}

// checkGates is for any other write of a Secret with a staged entry.
func (a *actor) checkGates(before, after *corev1.Secret) {
	w, forced := a.world, isOrdered(before, force)
	if stageOf(before) == "" && stageOf(after) != "" {
		w.expect(forced || !w.windowClosed, gatesHold, "a rotation starts outside its window")
	}
	if a.drive == nil {
		return
	}
	w.expect(sameValues(a.drive.accepted, passwords(before.Data)), serversFirst, "a stage ends whose values the servers have not accepted")
	if forced {
		return
	}
	w.expect(a.drive.foundOpen || before.Annotations[force] == "", namedOnly, "an annotation forces a stage that it does not name")
	w.expect(a.drive.foundOpen, gatesHold, "a stage ends though its gate is not open")
	w.expect(!a.drive.foundOpen || a.drive.afterPassed, gatesHold, "a stage ends before its After has passed")
	w.expect(!w.windowClosed || stageOf(before) != policy.Proposed, gatesHold, "a value is published outside its window")
}

func isDriven(first, _ spec) bool { return first.Staged && !first.ByHand }

// settleAndEdit returns two actors that see the edit.
func (w *world) settleAndEdit(first, edited spec) (a, b *actor) {
	w.settleOn(first)
	w.editOwner(edited)
	return w.pair(edited)
}

func (w *world) reconcileEarlier() { must(w.actor("an earlier reconcile", "").reconcile()) }

func gateIsClosed(w *world, first, edited spec) [2]func() error {
	a, b := w.settleAndEdit(first, edited)
	w.gateClosed = true
	return [2]func() error{a.reconcile, b.reconcile}
}

func gateClosesForAMoment(w *world, first, edited spec) [2]func() error {
	w.settleOn(first)
	w.editOwner(edited)
	w.after = time.Minute
	w.reconcileEarlier()
	w.later += w.after
	a, b := w.pair(edited)
	return [2]func() error{a.reconcile, func() error {
		err := b.after("the gate closes", func() { w.gateClosed = true })()
		b.take("the gate opens", client.ObjectKey{}, localFates)
		w.gateClosed = false
		return err
	}}
}
