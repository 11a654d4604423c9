package ownership_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func TestPruneSeesToOneFamily(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	for name, family := range map[string]string{"ann": "users", "bob": "users", "joins": "", "leaves": "users", "topic": "topics", "admin": ""} {
		w.ensure(owner, withPassword(w.home, name, ownership.Options{Family: family}))
	}
	w.ensure(owner, withPassword(w.home, "joins", ownership.Options{Family: "users"}))
	w.ensure(owner, withPassword(w.home, "leaves", ownership.Options{}))

	w.prune(owner, ownership.PruneOptions{Family: "users", Keep: []client.ObjectKey{{Name: "ann"}}, DeleteGenerated: true}, verdicts{"bob": deleted, "joins": deleted})
	w.prune(owner, ownership.PruneOptions{Keep: []client.ObjectKey{{Name: "admin"}}, DeleteGenerated: true}, verdicts{"leaves": deleted})
	w.wantSecrets(w.home, "ann", "topic", "admin")
}

func TestOnlyTheOperatorNamesAFamily(t *testing.T) {
	w := newWorld(t)
	for cause, opts := range map[string]ownership.Options{
		"is reserved":         {Template: metadata.Set{Labels: map[string]string{"secretkit/family": "users"}}},
		`family "all users":`: {Family: "all users"},
	} {
		if _, err := w.writer.Ensure(w.ctx, w.owner(uniqueName()), withPassword(w.home, "app", opts)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want %q", err, cause)
		}
	}
}

func TestManagersDoNotFightOverAFamily(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	var versions []string
	for range 2 {
		w.ensure(owner, withText(w.home, "app", ownership.Options{Family: "users"}))
		versions = append(versions, w.ensure(owner, withText(w.home, "app", ownership.Options{Manager: "other"})).ResourceVersion)
	}
	w.equal("version", versions[1], versions[0])
}

func TestPruneReportsSecretsFromBeforeTheLibrary(t *testing.T) {
	w := newWorld(t)
	owner, neighbour := w.owner("app"), w.owner("neighbour")
	for name, of := range map[string]*corev1.ConfigMap{"left": owner, "wanted": owner, "neighbours": neighbour} {
		ref := metav1.NewControllerRef(of, corev1.SchemeGroupVersion.WithKind("ConfigMap"))
		w.must(w.c.Create(w.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: name, OwnerReferences: []metav1.OwnerReference{*ref}}}))
	}
	opts := ownership.PruneOptions{Keep: []client.ObjectKey{{Name: "wanted"}}, DeleteGenerated: true, ReportUnlabelled: true}
	w.prune(owner, opts, verdicts{"left": ownership.ReasonUnlabelled})
	w.wantSecrets(w.home, "left", "wanted", "neighbours")
}

func TestListItemCannotTakeAnotherOfTheOwnersSecrets(t *testing.T) {
	w := newWorld(t)
	ca := secretkit.Secret{Namespace: w.home, Data: []policy.Entry{pki.CA{CommonName: "ca", Now: time.Now()}.Entry()}}
	item := withPassword(w.home, "ca", ownership.Options{Family: "users"})
	retyped := ca
	retyped.Type, retyped.Recreate, retyped.Ownership.Family = "example.com/user", true, "users"
	for _, c := range [][2]secretkit.Secret{{ca, item}, {item, ca}, {ca, retyped}} {
		owner := w.owner(uniqueName())
		c[0].Name, c[1].Name = owner.Name+"-ca", owner.Name+"-ca"
		before := w.ensure(owner, c[0])
		if _, err := w.writer.Ensure(w.ctx, owner, c[1]); err == nil || !strings.Contains(err.Error(), "is also declared for the family") {
			t.Errorf("got the error %v", err)
		}
		w.equal("version", w.ensure(owner, c[0]).ResourceVersion, before.ResourceVersion)
	}
}

func TestPruneDeletesATrustBundleAndKeepsItsCA(t *testing.T) {
	w := newWorld(t)
	owner, now := w.owner("app"), time.Now()
	ca, err := w.writer.Ensure(w.ctx, owner, secretkit.Secret{Name: "ca", Data: []policy.Entry{pki.CA{CommonName: "ca", Now: now}.Entry()}})
	w.must(err)
	w.ensure(owner, secretkit.Secret{Namespace: w.home, Name: "bundle", Data: []policy.Entry{pki.Issuer{CA: ca, Now: now}.Bundle(pki.CACert)}})
	w.prune(owner, ownership.PruneOptions{}, verdicts{"bundle": deleted, "ca": ownership.ReasonGenerated})
}

func TestListItemThatIsDeclaredLikeAnotherSecretIsRefusedOnItsSecondTurn(t *testing.T) {
	w := newWorld(t)
	owner, admin, item := w.owner("app"), withPassword(w.home, "admin", ownership.Options{}), withPassword(w.home, "admin", ownership.Options{Family: "users"})
	for _, want := range []secretkit.Secret{admin, item, admin} {
		w.ensure(owner, want)
	}
	if _, err := w.writer.Ensure(w.ctx, owner, item); err == nil || !strings.Contains(err.Error(), "is also declared for the family") {
		t.Errorf("got the error %v", err)
	}
	w.prune(owner, ownership.PruneOptions{Family: "users", DeleteGenerated: true}, verdicts{})
	w.wantSecrets(w.home, "admin")
}
