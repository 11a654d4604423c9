package enginetest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/passwd"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

// The functions in this file are the code of docs/guide/migrating.md.

func checksum(settings []byte) string { return fmt.Sprintf("%x", sha256.Sum256(settings)) }

func before(ctx context.Context, c client.Client, db *corev1.ConfigMap, template *corev1.PodTemplateSpec) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name + "-app"}}
	_, err := controllerutil.CreateOrUpdate(ctx, c, secret, func() error {
		secret.Labels = map[string]string{"app": "db"}
		if secret.Data == nil {
			secret.Data = map[string][]byte{"password": []byte(rand.Text())}
		}
		secret.Data["settings"] = fmt.Appendf(nil, "%s@%s", secret.Data["password"], db.Data["host"])
		return controllerutil.SetControllerReference(db, secret, c.Scheme())
	})
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, "checksum/settings", checksum(secret.Data["settings"]))
	return err
}

func after(ctx context.Context, w *secretkit.Writer, db *corev1.ConfigMap, template *corev1.PodTemplateSpec) error {
	res, err := w.Ensure(ctx, db, secretkit.Secret{
		Name:      db.Name + "-app",
		Ownership: ownership.Options{Fixed: metadata.Set{Labels: map[string]string{"app": "db"}}},
		Data: []policy.Entry{
			policy.Once("password", policy.Password(32)),
			policy.Always("settings", policy.From("password", func(password []byte) ([]byte, error) {
				return fmt.Appendf(nil, "%s@%s", password, db.Data["host"]), nil
			})),
		},
	})
	if err != nil {
		return err
	}
	_, err = res.ReplacingChecksum("checksum/settings", checksum(res.Data["settings"])).Stamp(ctx, template, "app", "settings")
	return err
}

func TestHashThatWasStaleBeforeTheMoveIsMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old, err := bcrypt.GenerateFromPassword([]byte("earlier"), bcrypt.MinCost)
	must(t, err)
	w.plant(pairs{"password": "current", "hash": string(old)})
	want := secretkit.Secret{Name: w.name, Ownership: ownership.Options{Adopt: true}, Data: []policy.Entry{policy.Once("password", w.password), passwd.Bcrypt("hash", "password")}}
	must(t, bcrypt.CompareHashAndPassword(w.ensure(want).Data["hash"], []byte("current")))
	same(t, "writes once it is right", 0, w.writesOf(func() { w.ensure(want) }))
}

func TestMovingFromCreateOrUpdateChangesNoPasswordAndRollsNoPod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var template corev1.PodTemplateSpec
	must(t, before(ctx, w.api, w.owner, &template))
	old, oldTemplate := w.stored(), template.DeepCopy()

	for range 2 {
		must(t, after(ctx, w.Writer, w.owner, &template))
	}
	same(t, "writes, for the label and the record and for the note on the checksum", 2, w.writes.Load())
	same(t, "data", text(old.Data), text(w.stored().Data))
	same(t, "template", oldTemplate, &template)

	// A rollback, and the upgrade again.
	must(t, before(ctx, w.api, w.owner, &template))
	must(t, after(ctx, w.Writer, w.owner, &template))
	same(t, "template after a rollback", oldTemplate, &template)

	w.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"host": "new"} })
	must(t, after(ctx, w.Writer, w.owner, &template))
	same(t, "password", old.Data["password"], w.stored().Data["password"])
	if len(template.Annotations) != 1 || template.Annotations["secretkit/digest.app"] == "" {
		t.Errorf("the first real change left the annotations %v", template.Annotations)
	}
}

func TestAdoptedCopyOfAUsersPasswordKeepsItsLineBreak(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(pairs{"password": "in use\n"})
	for _, step := range []struct{ supplied, accepted string }{{"in use\n", "[in use\n]"}, {"next\n", "[in use\n next]"}} {
		w.supply(step.supplied)
		want := w.supplied()
		want.Ownership.Adopt = true
		same(t, "the server accepts", step.accepted, accepted(w.ensure(want)))
	}
	exact, err := snapshot.New(w.api).Data(ctx, w.owner, w.owner.Name+"-mine")
	must(t, err)
	same(t, "the exact bytes", "next\n", string(exact["password"]))
}

func TestUsersTemplateNeverTakesAnotherWritersKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("a"))
	w.edit(func(s *corev1.Secret) { s.Data["theirs"] = []byte("precious") })
	withTemplates := func(flag string, templates pairs) secretkit.Secret {
		want := w.secret(flag)
		want.Data = render.AppendTemplates(want.Data, templates)
		return want
	}
	w.ensure(withTemplates("a", pairs{"old": "text"}))
	if change, err := w.DryRun(ctx, w.owner, withTemplates("a", pairs{"new": "{{"})); err == nil {
		t.Errorf("a dry run of a broken template gives %v", change)
	}
	for _, flag := range []string{"b", "c"} {
		if _, err := w.Ensure(ctx, w.owner, withTemplates(flag, pairs{"theirs": "mine"})); err == nil {
			t.Fatal("the template is not refused")
		}
		data := w.stored().Data
		same(t, "the operator's key, and the removed template", flag, string(data["settings"][:1])+string(data["old"]))
	}
	w.ensure(w.secret("c"))
	same(t, "their key", "precious", string(w.stored().Data["theirs"]))
}

// A key with an age has a state before the template is decided, which must not become a claim.
func TestUsersTemplateNeverTakesAnotherManagersRotatingKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("a"))
	theirs := w.ensure(secretkit.Secret{Name: w.name, Ownership: ownership.Options{Manager: "other"}, Data: []policy.Entry{
		policy.Rotating("theirs", w.password, policy.Triggers{MaxAge: time.Hour}),
	}})
	for _, flag := range []string{"b", "c"} {
		want := w.secret(flag)
		want.Data = render.AppendTemplates(want.Data, pairs{"theirs": "mine"})
		if _, err := w.Ensure(ctx, w.owner, want); err == nil {
			t.Error("the template is not refused")
		}
		same(t, "their key", string(theirs.Data["theirs"]), string(w.stored().Data["theirs"]))
	}
}
