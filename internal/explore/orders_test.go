package explore

import (
	"bytes"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/policy"
)

// With these annotations a person gives an order about a rotation.
const (
	force   = "secretkit/force"
	abandon = "secretkit/abandon"
)

// isOrdered reports whether the annotation names the Secret's rotation, or its present stage.
func isOrdered(secret *corev1.Secret, annotation string) bool {
	if secret == nil || secret.Annotations[annotation] == "" {
		return false
	}
	r, named := rotationOf(secret), secret.Annotations[annotation]
	return named == r.Name || named == r.Name+"/"+r.Stage
}

func (w *world) annotate(key client.ObjectKey, annotation, value string) {
	secret := w.secret(key)
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, annotation, value)
	must(w.api.Update(ctx, secret))
}

func wholeRotation(r storedRotation) string { return r.Name }
func presentStage(r storedRotation) string  { return r.Name + "/" + r.Stage }

// order has a person annotate the rotation that is stored by then, if any.
func (a *actor) order(annotation string, name func(storedRotation) string) {
	key := specOf(a.owner).key()
	a.take("a person sets "+annotation+" on", key, localFates)
	if r := rotationOf(a.world.secret(key)); r.Name != "" {
		a.world.annotate(key, annotation, name(r))
	}
}

func (a *actor) afterOrder(annotation string, name func(storedRotation) string) func() error {
	return func() error {
		a.order(annotation, name)
		return a.reconcile()
	}
}

// An abandonment is what the last abandoned rotation was for.
type abandonment struct {
	next     []byte
	token    string // it is used up
	until    time.Time
	byPerson bool
}

// checkOrders is for a write of a Secret with a staged entry.
func (a *actor) checkOrders(before, after *corev1.Secret) {
	w, s := a.world, specOf(a.owner)
	was, is := stageOf(before), stageOf(after)
	old, next := before.Data["password.next"], after.Data["password.next"]
	switch ordered := isOrdered(before, abandon); {
	case ordered && was == policy.Proposed:
		w.expect(is == "" && bytes.Equal(before.Data["password"], after.Data["password"]), staysAbandoned, "an abandoned rotation goes on")
		w.abandoned = &abandonment{old, s.tokenOf(a.manager), a.now().Add(24 * time.Hour), true}
	case ordered && was == policy.Published:
		w.expect(is == was, staysAbandoned, "an abandoned rotation is finished")
	case ordered: // It waits for its window.
		w.expect(is == "", staysAbandoned, "an abandoned rotation is proposed")
		w.abandoned = &abandonment{nil, s.tokenOf(a.manager), a.now().Add(24 * time.Hour), true}
		if s.Supplied {
			w.abandoned.next = []byte(s.supplies())
		}
	case a.abandons:
		w.abandoned = &abandonment{old, madeFor(old), a.now().Add(time.Minute), false}
	case was == policy.Proposed && is == "" && before.Annotations[abandon] != "":
		w.expect(isUsers(string(before.Data["password"])), namedOnly, "an annotation abandons a rotation that it does not name")
	case was == "" && is != "" && w.abandoned != nil:
		w.expect(!w.abandoned.holds(a, next), staysAbandoned, "an abandoned rotation starts again at once")
		w.abandoned = nil
	}
	for _, annotation := range []string{force, abandon} {
		w.expect(before.Annotations[annotation] == after.Annotations[annotation], onlyOurs, "a person's annotation changes")
	}

	// A rotation is another one if it follows none, or is for other values.
	from, to := rotationOf(before), rotationOf(after)
	corrected := was == is && !sameValues(passwords(before.Data), passwords(after.Data))
	if to.Name != "" && (from.Name == "" || corrected) {
		w.expect(!w.rotations[to.Name], namedOnly, "a rotation has the name of an earlier one")
	}
	w.expect(is == "" || to.Name != "", namedOnly, "a rotation has no name")
	w.expect(from.Name == "" || is == "" || corrected || from.Name == to.Name, namedOnly, "a rotation changes its name")
	w.rotations[to.Name] = true
}

// holds reports whether it is too early for the actor to propose next. A new token or a corrected
// password is a new request.
func (ab *abandonment) holds(a *actor, next []byte) bool {
	if !a.now().Before(ab.until) {
		return false
	}
	if isUsers(string(next)) || isUsers(string(ab.next)) {
		return bytes.Equal(next, ab.next)
	}
	return madeFor(next) == ab.token
}

// relent opens what is closed, and takes back an order that came too late. It leaves everything
// closed for a rotation that is forced, which has to end regardless.
func (w *world) relent(key client.ObjectKey, round int) {
	secret := w.secret(key)
	if !isOrdered(secret, force) {
		w.gateClosed, w.windowClosed = false, false
	}
	if round > 0 && isTooLate(secret) {
		w.annotate(key, abandon, "")
	}
}

func isTooLate(secret *corev1.Secret) bool {
	return isOrdered(secret, abandon) && stageOf(secret) == policy.Published
}

func isStaged(first, _ spec) bool { return first.Staged }

// personAbandons has no second reconcile, so that only the annotation can stop A. Another request
// waits behind a rotation that is under way.
func personAbandons(w *world, first, edited spec) [2]func() error {
	edited.Token = "2"
	a, b := w.settleAndEdit(first, edited)
	return [2]func() error{a.reconcile, func() error {
		b.order(abandon, wholeRotation)
		return nil
	}}
}

func isProposed(first, _ spec) bool { return first.Begins == policy.Proposed }

// personAbandonsWithNoEdit leaves the cause of the rotation, such as the user's password, in place.
func personAbandonsWithNoEdit(w *world, first, _ spec) [2]func() error {
	a, b := w.settleAndEdit(first, first)
	return [2]func() error{a.reconcile, b.afterOrder(abandon, wholeRotation)}
}

func isYetToStart(first, _ spec) bool { return first.Staged && first.Begins == "" }

func personAbandonsBeforeTheWindow(w *world, first, edited spec) [2]func() error {
	a, b := w.waitForWindow(first, edited)
	w.windowClosed = false
	return [2]func() error{a.reconcile, b.afterOrder(abandon, wholeRotation)}
}

func personForcesAStage(w *world, first, edited spec) [2]func() error {
	a, b := w.settleAndEdit(first, edited)
	w.gateClosed = true
	return [2]func() error{a.reconcile, b.afterOrder(force, presentStage)}
}

func (w *world) waitForWindow(first, edited spec) (a, b *actor) {
	w.settleOn(first)
	w.editOwner(edited)
	w.windowClosed = true
	w.reconcileEarlier()
	return w.pair(edited)
}

func personForcesTheWindow(w *world, first, edited spec) [2]func() error {
	a, b := w.waitForWindow(first, edited)
	w.gateClosed = true
	return [2]func() error{a.reconcile, b.afterOrder(force, wholeRotation)}
}

func canFinish(first, edited spec) bool {
	return isDriven(first, edited) && first.Begins == policy.Published && !first.Bad
}

func ordersAreLeftOver(w *world, first, edited spec) [2]func() error {
	w.settleOn(first)
	name := rotationOf(w.secret(first.key())).Name
	w.reconcileEarlier()
	w.annotate(first.key(), force, name)
	w.annotate(first.key(), abandon, name)
	edited.Token = "3"
	w.editOwner(edited)
	w.gateClosed = true
	a, b := w.pair(edited)
	return [2]func() error{a.reconcile, b.reconcile}
}
