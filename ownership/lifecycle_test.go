package ownership_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

func TestNoLiveSecretIsLostAndNoOrphanIsLeft(t *testing.T) {
	plane := shared.Get(t)
	swept := 0
	rapid.Check(t, func(rt *rapid.T) {
		l := newLifecycle(&world{t: rt, ctx: t.Context(), plane: plane, c: plane.Client})
		checked := func(action func(*rapid.T)) func(*rapid.T) {
			return func(rt *rapid.T) { action(rt); l.check() }
		}
		rt.Repeat(map[string]func(*rapid.T){
			"create": checked(l.create), "reconcile": checked(l.reconcile), "delete": checked(l.remove),
			"copy": checked(l.replicate), "restore": checked(l.restore), "sweep": checked(l.sweepLater),
			"fault": l.fault, "restart": l.restart, // these make no request
		})
		l.settle(rt)
		swept += l.swept
	})
	t.Logf("the sweeps deleted %d orphans", swept)
}

// A lifecycle is the model of one run. Owners are known by name, and each has one
// Secret of every sort, named for both.
type lifecycle struct {
	*world
	faulty  client.Client
	faults  []string // what happens to the next requests
	running *ownership.Sweeper
	swept   int

	alive    map[string]*corev1.ConfigMap
	past     []*corev1.ConfigMap // what a stale cache may still show
	stuck    []*corev1.ConfigMap
	stored   map[string]corev1.Secret // as of the last check
	mustStay map[string]string        // the password of each Secret that may not go
	orphaned map[string]time.Time
	issuedTo map[string]types.UID // for the passwords that no successor may get
}

var secretSorts = []string{"beside", "away", "reclaimed", "retained"}

func newLifecycle(w *world) *lifecycle {
	w.home, w.shadow = w.namespace(), w.namespace()
	l := &lifecycle{
		world: w, alive: map[string]*corev1.ConfigMap{}, mustStay: map[string]string{},
		orphaned: map[string]time.Time{}, issuedTo: map[string]types.UID{},
	}
	l.faulty = interceptor.NewClient(w.c, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return l.request(func() error { return c.Get(ctx, key, obj, opts...) })
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return l.request(func() error { return c.List(ctx, list, opts...) })
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return l.request(func() error { return c.Create(ctx, obj, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return l.request(func() error { return c.Update(ctx, obj, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return l.request(func() error { return c.Delete(ctx, obj, opts...) })
		},
	})
	w.writer = &secretkit.Writer{Client: l.faulty, Live: l.faulty}
	l.restart(nil)
	return l
}

func (l *lifecycle) request(send func() error) error {
	fault := "none"
	if len(l.faults) > 0 {
		fault, l.faults = l.faults[0], l.faults[1:]
	}
	switch fault {
	case "fail":
		return errInjected
	case "lose the reply":
		_ = send()
		return errInjected
	}
	return send()
}

func (l *lifecycle) fault(t *rapid.T) {
	l.faults = rapid.SliceOfN(rapid.SampledFrom([]string{"none", "fail", "lose the reply"}), 1, 8).Draw(t, "faults")
}

func (l *lifecycle) restart(*rapid.T) {
	l.running = l.sweeper()
	l.running.Client, l.running.Live, l.running.MinAge = l.faulty, l.faulty, minAge
}

func (l *lifecycle) drawAlive(t *rapid.T) *corev1.ConfigMap {
	if len(l.alive) == 0 {
		t.Skip("no owner")
	}
	return l.alive[rapid.SampledFrom(sortedKeys(l.alive)).Draw(t, "owner")]
}

// create makes an owner, for the first time or again.
func (l *lifecycle) create(t *rapid.T) {
	name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")
	if l.alive[name] != nil {
		t.Skip("the name is taken")
	}
	l.arrive(name)
	l.ensureSome(t, l.alive[name])
}

func (l *lifecycle) arrive(name string) {
	l.releaseStuck(name)
	l.alive[name] = l.owner(name, holdFinalizer)
	if secret, ok := l.stored[name+"-reclaimed"]; ok {
		l.mustStay[secret.Name] = string(secret.Data["password"])
	}
}

func (l *lifecycle) releaseStuck(name string) {
	l.stuck = slices.DeleteFunc(l.stuck, func(owner *corev1.ConfigMap) bool {
		if owner.Name != name {
			return false
		}
		l.release(owner)
		l.awaitGone(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: l.home, Name: name + "-beside"}})
		return true
	})
}

func (l *lifecycle) ensureSome(t *rapid.T, owner *corev1.ConfigMap) {
	for _, sort := range rapid.SliceOfNDistinct(rapid.SampledFrom(secretSorts), 1, 3, rapid.ID).Draw(t, "sorts") {
		l.ensureSort(owner, sort)
	}
}

func (l *lifecycle) ensureSort(owner *corev1.ConfigMap, sort string) {
	want := withPassword(l.shadow, owner.Name+"-"+sort, ownership.Options{Reclaim: sort == "reclaimed" || sort == "retained", Retain: sort == "retained"})
	if sort == "beside" {
		want.Namespace = l.home
	}
	res, err := l.writer.Ensure(l.ctx, owner, want)
	current := l.alive[owner.Name] == owner
	switch {
	case apierrors.IsInternalError(err), !current && errors.Is(err, ownership.ErrOwnerGone), sort == "away" && errors.Is(err, ownership.ErrOwnedByOther):
		return
	case err != nil:
		l.t.Fatalf("%v", err)
	case !current:
		l.equal("operation for an owner that is gone", string(res.Operation), "unchanged")
		return
	}
	password := string(res.Data["password"])
	if old, ok := l.mustStay[want.Name]; ok && old != password {
		l.t.Fatalf("%s has a new password", want.Name)
	}
	if uid, ok := l.issuedTo[password]; ok && uid != owner.UID {
		l.t.Fatalf("%s has passed to a successor", want.Name)
	}
	if l.mustStay[want.Name] = password; sort == "away" {
		l.issuedTo[password] = owner.UID
	}
}

// reconcile acts on an owner as a cache shows it, which may be long gone.
func (l *lifecycle) reconcile(t *rapid.T) {
	if len(l.past) == 0 || rapid.Bool().Draw(t, "current") {
		l.ensureSome(t, l.drawAlive(t))
		return
	}
	owner := l.past[rapid.IntRange(0, len(l.past)-1).Draw(t, "predecessor")]
	if rapid.Bool().Draw(t, "finalize") {
		l.finalize(owner)
	} else {
		l.ensureSome(t, owner)
	}
}

func (l *lifecycle) finalize(owner *corev1.ConfigMap) {
	cleaner := &ownership.Cleaner{Client: l.faulty, Live: l.faulty, Namespaces: []string{l.home, l.shadow}}
	if _, err := cleaner.DeleteAll(l.ctx, owner); !apierrors.IsInternalError(err) {
		l.must(err)
	}
}

func (l *lifecycle) remove(t *rapid.T) {
	owner := l.drawAlive(t)
	how := rapid.SampledFrom([]string{"finalizer removed by hand", "finalized", "stuck"}).Draw(t, "how")
	l.depart(owner)
	if how == "finalized" {
		l.finalize(owner)
	}
	if how != "stuck" {
		l.releaseStuck(owner.Name)
	}
}

func (l *lifecycle) depart(owner *corev1.ConfigMap) {
	l.delete(owner)
	delete(l.alive, owner.Name)
	l.past, l.stuck = append(l.past, owner), append(l.stuck, owner)
	for _, sort := range []string{"beside", "away", "reclaimed"} {
		name := owner.Name + "-" + sort
		delete(l.mustStay, name)
		// What this owner never took back was orphaned earlier.
		if l.stored[name].Labels[ownership.Label] == string(owner.UID) {
			l.orphaned[name] = l.now
		}
	}
}

// replicate copies a Secret, with its labels and annotations.
func (l *lifecycle) replicate(t *rapid.T) {
	originals := slices.DeleteFunc(sortedKeys(l.stored), func(name string) bool {
		_, copied := l.stored["copy-"+name]
		return copied || strings.HasPrefix(name, "copy-")
	})
	if len(originals) == 0 {
		t.Skip("nothing to copy")
	}
	secret := l.stored[rapid.SampledFrom(originals).Draw(t, "secret")]
	twin := l.copyTo(&secret, l.shadow, "copy-"+secret.Name)
	l.mustStay[twin.Name] = string(twin.Data["password"])
}

// restore loses an owner and its Secrets, and brings them back, the Secrets first.
func (l *lifecycle) restore(t *rapid.T) {
	owner := l.drawAlive(t)
	var backup []corev1.Secret
	for _, sort := range secretSorts {
		if secret, ok := l.stored[owner.Name+"-"+sort]; ok {
			backup = append(backup, secret)
			l.delete(&secret)
		}
	}
	l.depart(owner)
	l.releaseStuck(owner.Name)
	for _, secret := range backup {
		l.copyTo(&secret, secret.Namespace, secret.Name)
		l.orphaned[secret.Name] = l.now
		if secret.Name != owner.Name+"-away" {
			l.mustStay[secret.Name] = string(secret.Data["password"])
		}
	}
	if rapid.Bool().Draw(t, "the owner is late") {
		l.sweepAfter(0)
		l.sweepAfter(minAge - 1)
	}
	l.arrive(owner.Name)
	// Until it is taken back, this one looks released by --cascade=orphan.
	faults := l.faults
	l.faults = nil
	l.ensureSort(l.alive[owner.Name], "beside")
	l.faults = faults
}

func (l *lifecycle) sweepLater(t *rapid.T) {
	for _, pause := range rapid.SliceOfN(rapid.SampledFrom([]time.Duration{minAge, minAge / 2}), 1, 2).Draw(t, "pauses") {
		l.sweepAfter(pause)
	}
}

func (l *lifecycle) sweepAfter(pause time.Duration) {
	l.wait(pause)
	report, err := l.running.Sweep(l.ctx)
	if !apierrors.IsInternalError(err) {
		l.must(err)
	}
	for _, key := range report.Deleted {
		l.swept++
		if since, ok := l.orphaned[key.Name]; !ok || l.now.Sub(since) < minAge {
			l.t.Fatalf("%s was swept before it had been orphaned for MinAge", key.Name)
		}
	}
}

func (l *lifecycle) check() {
	l.stored = map[string]corev1.Secret{}
	for _, secret := range append(l.secrets(l.home), l.secrets(l.shadow)...) {
		l.stored[secret.Name] = secret
	}
	for _, name := range sortedKeys(l.mustStay) {
		if string(l.stored[name].Data["password"]) != l.mustStay[name] {
			l.t.Fatalf("%s is lost", name)
		}
	}
}

// settle stops the faults, and checks that two sweeps leave no orphan.
func (l *lifecycle) settle(t *rapid.T) {
	l.faults = nil
	l.releaseStuck("a")
	l.releaseStuck("b")
	l.sweepAfter(0)
	l.sweepAfter(minAge)
	l.check()
	for _, name := range sortedKeys(l.stored) {
		prefix, sort, _ := strings.Cut(name, "-")
		owner := l.alive[prefix]
		owned := owner != nil && (sort == "reclaimed" || l.stored[name].Labels[ownership.Label] == string(owner.UID))
		if !owned && prefix != "copy" && sort != "retained" {
			t.Fatalf("%s is left without an owner", name)
		}
	}
}
