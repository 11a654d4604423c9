package enginetest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// The writes of a recreation, in order.
const (
	atTrial = iota + 1
	atCopy
	atDelete
	atCreate
	atCleanUp
)

func (w *world) recreating(kind corev1.SecretType) secretkit.Secret {
	want := w.secret("on")
	want.Type, want.Recreate = kind, true
	return want
}

// shareWithOthers stores the Opaque form, with another actor's additions.
func (w *world) shareWithOthers() *corev1.Secret {
	w.ensure(w.recreating(""))
	w.edit(func(s *corev1.Secret) {
		s.Labels["theirs"], s.Annotations["theirs"], s.Data["theirs"] = "x", "x", []byte("x")
		s.OwnerReferences = append(s.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "Service", Name: "theirs", UID: "1"})
	})
	return w.stored()
}

// crashAt changes the type, and stops at one of the writes.
func (w *world) crashAt(write int, delivered bool) {
	w.t.Helper()
	count := 0
	w.around = func(send func() error) error {
		if count++; count < write {
			return send()
		}
		if delivered {
			_ = send() // The reply is lost.
		}
		return errNetwork
	}
	_, err := w.Ensure(ctx, w.owner, w.recreating(corev1.SecretTypeBasicAuth))
	fails(w.t, errNetwork, err)
	w.around = nil
}

func (w *world) ownersSecrets() (names []string) {
	var list corev1.SecretList
	must(w.t, w.api.List(ctx, &list, client.InNamespace(w.owner.Namespace), client.MatchingLabels{ownership.Label: string(w.owner.UID)}))
	for _, s := range list.Items {
		names = append(names, strings.TrimPrefix(s.Name, w.owner.Name+"-"))
	}
	return names
}

func (w *world) isAsBefore(before *corev1.Secret, kind corev1.SecretType) {
	w.t.Helper()
	after := w.stored()
	same(w.t, "type", kind, after.Type)
	same(w.t, "data", text(before.Data), text(after.Data))
	same(w.t, "metadata", []any{before.Labels, before.Annotations, before.OwnerReferences}, []any{after.Labels, after.Annotations, after.OwnerReferences})
	same(w.t, "Secrets", []string{"app"}, w.ownersSecrets())
}

func TestRecreateLosesNothingAtAnyCrash(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for write := atTrial; write <= atCleanUp; write++ {
		for _, delivered := range []bool{false, true} {
			for _, then := range []corev1.SecretType{corev1.SecretTypeBasicAuth, corev1.SecretTypeOpaque} {
				if testing.Short() && (!delivered || then == corev1.SecretTypeOpaque) {
					continue
				}
				t.Run(fmt.Sprint(write, " ", delivered, " ", then), func(t *testing.T) {
					w := newWorld(t)
					before := w.shareWithOthers()
					w.crashAt(write, delivered)
					report, err := w.Cleaner().Prune(ctx, w.owner, ownership.PruneOptions{Keep: []client.ObjectKey{w.key()}, DeleteGenerated: true})
					must(t, err)
					same(t, "what Prune finds", ownership.Report{}, report)

					want := w.recreating(then)
					want.Issued = []string{"password"}
					w.ensure(want)
					w.isAsBefore(before, then)
					reads := w.reads.Load()
					same(t, "writes afterwards", 0, w.writesOf(func() { w.ensure(want) }))
					same(t, "live reads afterwards", reads, w.reads.Load())
				})
			}
		}
	}
}

func TestRecreateChangesImmutableData(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := func(flag string) secretkit.Secret {
		s := w.secret(flag)
		s.Immutable, s.Recreate = true, true
		return s
	}
	first := w.ensure(want("old"))
	const change = "updated: key settings Replaced (SourceChanged); recreated"
	dry, err := w.DryRun(ctx, w.owner, want("new"))
	must(t, err)
	same(t, "the dry run, and writes so far", fmt.Sprint(change, 1), fmt.Sprint(dry.String(), w.writes.Load()))

	old := w.owner
	w.editOwner(func(c *corev1.ConfigMap) { c.Data = pairs{"flag": "new"} })
	res := w.ensure(want("new"))
	same(t, "the change", change, res.Change.String())
	same(t, "stored", pairs{"password": string(first.Data["password"]), "settings": "new " + string(first.Data["password"])}, text(w.stored().Data))
	same(t, "immutable", true, *w.stored().Immutable)

	more := want("new")
	more.Data = append(more.Data, policy.Always("added", policy.Text("x")))
	_, err = w.Ensure(ctx, old, more)
	fails(t, secretkit.ErrStale, err)
}

func TestRecreateDeletesNothingThatItCannotReplace(t *testing.T) {
	t.Parallel()
	for cause, prepare := range map[string]func(*world, *secretkit.Secret){
		`the finalizers ["example.com/hold"]`: func(w *world, _ *secretkit.Secret) {
			w.edit(func(s *corev1.Secret) { s.Finalizers = []string{"example.com/hold"} })
		},
		"needs the keys tls.crt and tls.key": func(_ *world, want *secretkit.Secret) { want.Type = corev1.SecretTypeTLS },
		"trying its replacement": func(w *world, _ *secretkit.Secret) {
			w.around = func(func() error) error {
				return apierrors.NewForbidden(corev1.Resource("secrets"), w.name, errors.New("denied"))
			}
		},
		"which is someone else's": func(w *world, _ *secretkit.Secret) {
			w.plant(nil, func(s *corev1.Secret) { s.Name += "-secretkit-copy" })
		},
	} {
		w := newWorld(t)
		w.ensure(w.recreating(""))
		want := w.recreating(corev1.SecretTypeBasicAuth)
		prepare(w, &want)
		before := w.stored()
		if _, err := w.Ensure(ctx, w.owner, want); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want %q", err, cause)
		}
		same(t, "the Secret", before, w.stored())
		same(t, "Secrets", []string{"app"}, w.ownersSecrets())
	}
}

func TestCopyBesideALivingOriginalIsNotUsed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.shareWithOthers()
	w.crashAt(atDelete, false)
	w.edit(func(s *corev1.Secret) { s.Data["theirs"] = []byte("newer") })
	before := w.stored()
	w.crashAt(atCreate+1, false) // It has one more write: it deletes the old copy.
	w.ensure(w.recreating(corev1.SecretTypeBasicAuth))
	w.isAsBefore(before, corev1.SecretTypeBasicAuth)
}

func TestValuesComeBackFromTheCopyWhateverTheNextCallIs(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for name, change := range map[string]func(*world, *secretkit.Secret){
		"without Recreate":             func(_ *world, want *secretkit.Secret) { want.Recreate = false },
		"the user's Secret is missing": func(w *world, want *secretkit.Secret) { want.Data[0] = w.supplied().Data[0] },
	} {
		w := newWorld(t)
		want := w.recreating("")
		before := w.ensure(want).Data
		w.crashAt(atCreate, false)
		change(w, &want)
		res, _ := w.Ensure(ctx, w.owner, want) // The missing Secret is an error.
		same(t, name, before, res.Data)
		same(t, "stored", text(before), text(w.stored().Data))
		same(t, "Secrets", []string{"app"}, w.ownersSecrets())
	}
}

func TestCopyOutlastsASecretThatWasMadeInItsPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.recreating(""))
	w.crashAt(atCreate, false)
	w.plant(pairs{"password": "by hand"})
	adopting := w.secret("on")
	adopting.Ownership.Adopt = true
	made := w.ensure(adopting)
	recorder := events.NewFakeRecorder(10)
	w.Recorder = recorder
	same(t, "data", made.Data, w.ensure(w.recreating("")).Data)
	if event := <-recorder.Events; !strings.HasPrefix(event, "Warning CopyLeft") {
		t.Errorf("got the event %q", event)
	}
	if _, err := w.Ensure(ctx, w.owner, w.recreating(corev1.SecretTypeBasicAuth)); err == nil || !strings.Contains(err.Error(), "held its earlier values") {
		t.Errorf("for the next recreation: %v", err)
	}
	same(t, "Secrets", []string{"app", "app-secretkit-copy"}, w.ownersSecrets())
}

func TestCopyGoesWithItsOwnerAndComesBackWithARestore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	password := w.ensure(w.recreating("")).Data["password"]
	w.crashAt(atCreate, false)
	name := w.name
	w.name += "-secretkit-copy"
	w.restore()
	w.name = name
	same(t, "the password after a restore", password, w.ensure(w.recreating("")).Data["password"])

	w.crashAt(atCreate, false)
	must(t, w.api.Delete(ctx, w.owner))
	_, err := w.Ensure(ctx, w.owner, w.recreating(""))
	fails(t, ownership.ErrOwnerGone, err)
	_, err = w.Cleaner().DeleteAll(ctx, w.owner)
	must(t, err)
	same(t, "Secrets", nil, w.ownersSecrets())
}

func TestKeysAreNotTakenForRemovedWhileTheirSecretIsCreatedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.recreating(""))
	keys := secretkit.Keys{Name: w.name, Data: []policy.Entry{policy.Always("token", policy.Text("x"))}}
	_, err := w.EnsureKeys(ctx, w.owner, keys)
	must(t, err)
	w.crashAt(atCreate, false)
	_, err = w.RemoveKeys(ctx, w.owner, keys)
	fails(t, secretkit.ErrStale, err)

	w.ensure(w.recreating(""))
	_, err = w.RemoveKeys(ctx, w.owner, keys)
	must(t, err)
	same(t, "the key", nil, w.stored().Data["token"])
}

func TestFullSecretComesBackFromItsCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.shareWithOthers()
	w.edit(func(s *corev1.Secret) { s.Data["theirs"] = make([]byte, corev1.MaxSecretSize-200) })
	before := w.stored()
	w.crashAt(atDelete, true)
	w.ensure(w.recreating(corev1.SecretTypeBasicAuth))
	w.isAsBefore(before, corev1.SecretTypeBasicAuth)
}
