package explore

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// The source is a Secret in the owner's cluster and outside its namespace. The grant is a ConfigMap.
var (
	sourceKey = client.ObjectKey{Namespace: "vault", Name: "source"}
	grantKey  = client.ObjectKey{Namespace: "vault", Name: "grant"}
)

func (s spec) hasSource() bool { return s.Copy || s.Borrowed }

type sourceState struct {
	password                     int
	lacksKey, retyped            bool
	refuses, deleted, unreadable bool
}

func (s sourceState) isMissing() bool { return s.deleted || s.unreadable }
func (s sourceState) isOffered() bool { return !s.isMissing() && !s.refuses }

// secret starts with a type that needs the password, so a copy that loses it has to be recreated.
func (s sourceState) secret() *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: sourceKey.Namespace, Name: sourceKey.Name},
		Type:       corev1.SecretTypeBasicAuth,
		Data:       policy.Data{"password": fmt.Appendf(nil, "%s/source%d/0/0", marker, s.password)},
	}
	if s.retyped {
		secret.Type = corev1.SecretTypeOpaque
	}
	if !s.lacksKey {
		secret.Data["optional"] = []byte(marker)
	}
	return secret
}

func (w *world) sourceNow() sourceState { return w.source[len(w.source)-1] }

func (w *world) storeSource(s sourceState) {
	w.source = append(w.source, s)
	secret, grant := s.secret(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: grantKey.Namespace, Name: grantKey.Name}}
	byGrant := specOf(w.owner).Grant
	if !s.refuses && !byGrant {
		secret.Annotations = map[string]string{snapshot.SharedWith: home}
	}
	for obj, exists := range map[client.Object]bool{secret: !s.deleted, grant: byGrant && !s.refuses} {
		must(client.IgnoreNotFound(w.homeAPI.Delete(ctx, obj)))
		if exists {
			must(w.homeAPI.Create(ctx, obj))
		}
	}
}

func (s spec) consent() snapshot.Consent {
	if !s.Grant {
		return snapshot.ByAnnotation
	}
	return func(ctx context.Context, r snapshot.Request) (bool, error) {
		err := r.Reader.Get(ctx, grantKey, &corev1.ConfigMap{})
		return err == nil, err
	}
}

func (a *actor) borrow() policy.Source {
	reader := snapshot.New(liveReader{a, a.world.homeAPI})
	return reader.From(sourceKey.Namespace, specOf(a.owner).consent()).Supplied(a.owner, sourceKey.Name, "password")
}

func (a *actor) ensureCopies(w *secretkit.Writer, opts ownership.Options) error {
	s := specOf(a.owner)
	want := secretkit.Copy{Name: s.Name, From: sourceKey, Consent: s.consent(), Ownership: opts}
	if s.OneKey {
		want.Keys = []string{"password"}
	}
	if s.Namespaces != "" {
		results, err := w.EnsureCopies(ctx, a.owner, want, strings.Fields(s.Namespaces))
		for namespace, res := range results {
			a.checkResult(client.ObjectKey{Namespace: namespace, Name: s.Name}, res)
		}
		return err
	}
	want.Namespace = s.key().Namespace
	res, err := w.EnsureCopy(ctx, a.owner, want)
	if err == nil {
		a.checkResult(s.key(), res)
	}
	return err
}

// A sourceEdit is what the source's namespace does. Most are undone by being repeated.
type sourceEdit struct {
	name  string
	apply func(*sourceState)
}

var (
	newValue      = sourceEdit{"a new value", func(s *sourceState) { s.password++ }}
	toggleKey     = sourceEdit{"a key goes or returns", func(s *sourceState) { s.lacksKey = !s.lacksKey }}
	toggleType    = sourceEdit{"another type", func(s *sourceState) { s.retyped = !s.retyped }}
	toggleConsent = sourceEdit{"consent goes or returns", func(s *sourceState) { s.refuses = !s.refuses }}
	toggleSource  = sourceEdit{"the source goes or returns", func(s *sourceState) { s.deleted = !s.deleted }}
	toggleAccess  = sourceEdit{"access goes or returns", func(s *sourceState) { s.unreadable = !s.unreadable }}
)

func (w *world) editSource(edit sourceEdit) {
	next := w.sourceNow()
	edit.apply(&next)
	w.storeSource(next)
}

// following has the actor reconcile after each edit.
func (a *actor) following(edits ...sourceEdit) func() error {
	return func() (err error) {
		for _, edit := range edits {
			err = a.after(edit.name, func() { a.world.editSource(edit) })()
		}
		return err
	}
}

func named(edits []sourceEdit) string {
	var names []string
	for _, edit := range edits {
		names = append(names, edit.name)
	}
	return strings.Join(names, ", then ")
}

// overtaken has A act on one edit of the source, while B makes and follows others.
func overtaken(seen sourceEdit, later ...sourceEdit) situation {
	return situation{"A sees " + seen.name + ", and B " + named(later), nil, func(w *world, first, edited spec) [2]func() error {
		a, b := w.settleAndEdit(first, edited)
		w.editSource(seen)
		return [2]func() error{a.reconcile, b.following(later...)}
	}}
}

func overtakenAtFirst(later ...sourceEdit) situation {
	return situation{"A creates, and B sees " + named(later), nil, func(w *world, _, edited spec) [2]func() error {
		w.createOwner("db", edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.following(later...)}
	}}
}

func behindTheOwner(seen sourceEdit) situation {
	return situation{"A has the old owner, and both see " + seen.name, isEdited, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		a, _ := w.pair(first)
		w.editOwner(edited)
		_, b := w.pair(edited)
		w.editSource(seen)
		return [2]func() error{a.reconcile, b.reconcile}
	}}
}

// valueSituations are for any use of a source.
var valueSituations = []situation{
	overtakenAtFirst(newValue),
	overtakenAtFirst(toggleConsent),
	overtakenAtFirst(toggleSource),
	overtaken(newValue, newValue),
	overtaken(newValue, toggleConsent),
	overtaken(newValue, toggleConsent, toggleConsent),
	overtaken(newValue, toggleSource),
	overtaken(newValue, toggleAccess),
	overtaken(toggleConsent, newValue),
	overtaken(toggleConsent, toggleConsent),
	overtaken(toggleConsent, toggleSource),
	overtaken(toggleSource, toggleSource),
	behindTheOwner(newValue),
	behindTheOwner(toggleConsent),
}

// shapeSituations are about the keys and the type, which only a copy follows.
var shapeSituations = []situation{
	overtakenAtFirst(toggleType),
	overtakenAtFirst(newValue, toggleType),
	overtaken(newValue, toggleKey),
	overtaken(newValue, toggleType),
	overtaken(toggleKey, toggleKey),
	overtaken(toggleType, newValue),
	overtaken(toggleType, toggleType),
	overtaken(toggleType, toggleConsent),
	overtaken(toggleType, toggleSource),
}

var (
	aCopy = feature{"a copy", always(func(s *spec) { s.Copy = true })}
	aList = feature{"a list of copies", func(first, edited *spec) {
		aCopy.apply(first, edited)
		first.Namespaces, edited.Namespaces = away+" "+home, home
	}}
	borrowing = feature{"a supplied source", always(func(s *spec) { s.Borrowed = true })}
)

// copyFeatures are not paired, since each meets many more situations than other features do.
var copyFeatures = []feature{
	{"nothing more", func(_, _ *spec) {}},
	{"fewer keys", func(_, edited *spec) { edited.OneKey = true }},
	{"another writer's key", always(func(s *spec) { s.Mixed = true })},
	{"a second cluster", inSecondCluster},
}

// listFeatures are about what becomes of the copy whose namespace leaves the list.
var listFeatures = []feature{
	{"nothing more", func(_, _ *spec) {}},
	{"the status and another writer's key", always(func(s *spec) { s.InStatus, s.Mixed = true, true })},
	{"a grant and Retain", always(func(s *spec) { s.Grant, s.Retain = true, true })},
}

var borrowingFeatures = []feature{
	{"a new setting", func(_, edited *spec) { edited.Setting = "2" }},
	{"a grant", always(func(s *spec) { s.Grant = true })},
	{"a second cluster", inSecondCluster},
}

func sourceScenarios() (all []scenario) {
	add := func(use feature, features []feature, lists ...[]situation) {
		for i, f := range features {
			first, edited := specsOf(use, f)
			for k, st := range thatApply(first, edited, lists...) {
				sampled := k%len(features) == i
				all = append(all, scenario{use.name + " + " + f.name + ": " + st.name, first, edited, st, sampled, false})
			}
		}
	}
	add(aCopy, copyFeatures, situations, homeSituations, valueSituations, shapeSituations)
	add(aList, listFeatures, situations, valueSituations)
	add(borrowing, borrowingFeatures, valueSituations)
	return all
}
