package explore

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/policy"
)

// A database is the custom resource that owns the Secrets.
type database struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              spec   `json:"spec"`
	Status            status `json:"status"`
}

func (d *database) DeepCopyObject() runtime.Object { return d.clone() }

func (d *database) clone() *database {
	return &database{d.TypeMeta, *d.DeepCopy(), d.Spec, d.Status}
}

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	must(corev1.AddToScheme(s))
	s.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Database"}, &database{})
	return s
}()

// A spec is what an owner asks for.
type spec struct {
	status
	InStatus    bool // the fields of status are stored there, where they change no generation
	Name        string
	Update      policy.Update // of the password
	Input       string        // of a hash, if it is not empty
	Setting     string
	Extra       bool // a second generated key, under None
	Optional    bool // a second key with a source
	Issued      bool
	Regenerate  bool
	Label       string
	Group       bool
	Previous    bool
	Immutable   bool
	Elsewhere   bool // in another namespace, with Reclaim
	Versions    int  // how many to keep, if any
	Guest       bool
	TwoManagers bool
	Renamed     bool   // the managers have other names
	SecondToken string // the second manager's own, if it is not empty
	Recreate    bool
	Type        corev1.SecretType
	Object      bool // the Secret is written through EnsureObject
	Prune       bool
	Staged      bool
	Begins      policy.Stage // where a rotation stands before the situation
	ByHand      bool         // the operator calls Advance and Abandon, and not Drive
	Abandon     bool         // that rotation is not to go ahead
	Supplied    bool         // the password is the user's
	Bad         bool         // and no client can start with it
	WasSupplied bool         // so was the password before the rotation
	Day         int          // the operator's clock; if it is set, a password lasts a day
	Remote      bool         // the Secrets are in a second cluster
	Copy        bool         // the Secret is a copy of the source
	OneKey      bool         // of its password only
	Mixed       bool         // and someone else adds a key to it
	Borrowed    bool         // the password is supplied by the source
	Grant       bool         // the source's consent is an object of its own, and no annotation
}

type status struct {
	Token      string
	Retain     bool
	Namespaces string // of the copies, if there is a list, with spaces between them
}

func specOf(owner *database) spec {
	s := owner.Spec
	if s.InStatus {
		s.status = owner.Status
	}
	return s
}

// stored returns what goes into the owner's spec.
func (s spec) stored() spec {
	if s.InStatus {
		s.status = status{}
	}
	return s
}

func (s spec) key() client.ObjectKey {
	if s.Elsewhere {
		return client.ObjectKey{Namespace: away, Name: s.Name}
	}
	return client.ObjectKey{Namespace: home, Name: s.Name}
}

// keys is like key, for a spec that may have a list of namespaces.
func (s spec) keys() (all []client.ObjectKey) {
	for namespace := range strings.FieldsSeq(cmp.Or(s.Namespaces, s.key().Namespace)) {
		all = append(all, client.ObjectKey{Namespace: namespace, Name: s.Name})
	}
	return all
}

func (s spec) tokenOf(manager string) string {
	if manager != "" && s.SecondToken != "" {
		return s.SecondToken
	}
	return s.Token
}

func (s spec) managers() []string {
	if s.TwoManagers {
		return []string{"", "second"}
	}
	return []string{""}
}

func (w *world) createOwner(name string, s spec) {
	w.owner = &database{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: name, Finalizers: []string{"example.com/secrets"}}, Spec: s.stored()}
	must(w.homeAPI.Create(ctx, w.owner))
	w.names = append(w.names, name)
	w.issued = map[client.ObjectKey][]byte{}
	w.setStatus(s)
	if s.hasSource() && w.source == nil {
		w.storeSource(sourceState{})
	}
}

func (w *world) editOwner(s spec) {
	w.owner = w.owner.clone()
	w.owner.Spec = s.stored()
	must(w.homeAPI.Update(ctx, w.owner))
	w.setStatus(s)
}

func (w *world) setStatus(s spec) {
	if s.InStatus {
		w.owner.Status = s.status
		must(w.homeAPI.Status().Update(ctx, w.owner))
	}
}

func (w *world) deleteOwner() {
	must(w.homeAPI.Delete(ctx, w.owner.clone()))
	key := client.ObjectKeyFromObject(w.owner)
	w.owner = &database{}
	must(w.homeAPI.Get(ctx, key, w.owner))
}

// releaseOwner removes the finalizer of a deleted owner.
func (w *world) releaseOwner() {
	released := w.owner.clone()
	released.Finalizers = nil
	must(w.homeAPI.Update(ctx, released))
	must(w.cluster.CollectGarbage(ctx))
	w.owner = nil
}

// lives reports whether the owner with that UID exists, and is not being deleted.
func (w *world) lives(uid string) bool {
	return slices.ContainsFunc(w.names, func(name string) bool {
		var owner database
		return w.homeAPI.Get(ctx, client.ObjectKey{Namespace: home, Name: name}, &owner) == nil && string(owner.UID) == uid && owner.DeletionTimestamp == nil
	})
}
