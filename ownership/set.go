package ownership

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// Label holds the owner's UID on every object that has been given an owner.
const Label = record.OwnerLabel

// Inheritor is an owner with something like spec.inheritedMetadata.
type Inheritor interface{ InheritedMetadata() metadata.Set }

// Options says what an object gets from its owner. Precedence, low to high:
// Inherit, the owner's InheritedMetadata, Template, Fixed.
type Options struct {
	// Inherit says which of the owner's own labels and annotations pass down.
	Inherit metadata.Filter
	// Template is the user's additions for this object, such as a secretTemplate.
	Template metadata.Set
	// Fixed is the operator's own.
	Fixed metadata.Set
	// Allow is metadata.Layer's Allow for the two layers that a user writes,
	// InheritedMetadata and Template.
	Allow []string

	// Adopt takes an existing, unowned object, with its data. Never let a tenant
	// choose it: they could take any Secret that they can name.
	Adopt bool
	// Reclaim takes back a predecessor's object outside the owner's namespace.
	// A namespace's name can pass to another tenant, and the object with it.
	Reclaim bool
	// Retain lets the object outlive its owner: it has no owner reference, and is
	// never swept. It holds while any Manager asks for it.
	Retain bool
	// Family names a set of Secrets that come and go together with a list, such as one for
	// each user. Prune sees to one family at a time. The name has to be a valid label value.
	Family string
	// Manager tells apart controllers that write to one object or for one owner.
	Manager string
	// FormerManagers are names that this controller had before, "" included. What they
	// recorded on the object becomes Manager's, to keep, update and prune.
	// Their Retain and Reclaim end.
	FormerManagers []string
}

// Result is what SetInheritedDataAndOwnership did.
type Result struct {
	Changed bool
	// Clashes has the keys on which a higher layer overrode a lower one.
	Clashes []metadata.Clash
}

// SetInheritedDataAndOwnership gives obj its labels, annotations and owner, in
// memory, and removes the labels and annotations that it gave earlier and no
// longer wants. obj may be of any kind. Set its name and namespace first.
//
// It sets Label and the record, and a controller reference unless obj is retained
// or outside the owner's namespace. An obj that has no resourceVersion, UID or
// creation time is new. An existing one is taken if it is the owner's, or a
// predecessor's (same kind, namespace and name; another UID). Otherwise the error
// is ErrUnowned or ErrOwnedByOther. An owner that is being deleted gains nothing
// new: the error is ErrOwnerGone.
//
// WARNING: with no Manager, it and metadata.Apply count as one writer, so on one object each
// removes the other's keys. Put yours into Fixed, or use metadata.ApplyAs with another name.
//
// It replaces obj's maps and slices, and never changes them in place. On error
// obj is untouched.
func SetInheritedDataAndOwnership(owner, obj client.Object, scheme *runtime.Scheme, opts Options) (Result, error) {
	id, err := live.Identify(owner, scheme)
	if err != nil {
		return Result{}, err
	}
	if live.IsNil(obj) {
		return Result{}, fault.Invalid.Errorf("the object is nil")
	}
	want, clashes, err := opts.Metadata(owner)
	if err != nil {
		return Result{}, err
	}
	rec, err := record.Read(obj)
	if err != nil {
		return Result{}, err
	}
	if isSettled(id, obj, rec, want, opts) {
		return Result{Clashes: clashes}, nil
	}
	next := &metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(),
		Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(), OwnerReferences: obj.GetOwnerReferences(),
	}
	exists := obj.GetResourceVersion() != "" || obj.GetUID() != "" || !obj.GetCreationTimestamp().Time.IsZero()
	claimed, err := claim(id, next, rec, exists, opts)
	if err != nil {
		return Result{}, err
	}
	applied, err := metadata.ApplyAs(opts.Manager, next, want)
	if err != nil {
		return Result{}, err
	}
	if claimed || applied {
		obj.SetLabels(next.Labels)
		obj.SetAnnotations(next.Annotations)
		obj.SetOwnerReferences(next.OwnerReferences)
	}
	return Result{claimed || applied, clashes}, nil
}

// isSettled knows the usual case of nothing to do at a glance: one manager, and one reference.
func isSettled(owner live.Owner, obj client.Object, rec record.Record, want metadata.Set, opts Options) bool {
	share, refs, labels := rec.Managers[opts.Manager], obj.GetOwnerReferences(), obj.GetLabels()
	uid, labelled := labels[Label]
	return rec.Owner == owner.Owner && rec.Describes(obj) && labelled && uid == string(owner.UID) && labels[record.FamilyLabel] == opts.Family &&
		len(rec.Managers) == 1 && share.Owns && !share.Retain && !opts.Retain && share.Reclaim == opts.Reclaim &&
		len(refs) == 1 && owner.Is(refs[0], obj.GetNamespace()) && current(refs[0], owner, false) &&
		record.Applied(labels, want.Labels, share.Labels) && record.Applied(obj.GetAnnotations(), want.Annotations, share.Annotations)
}

var anyKey = []string{"*"}

// Metadata returns the labels and annotations that an object gets from its owner, without
// the library's own. Use it for a pod template, which has no owner.
func (o Options) Metadata(owner client.Object) (metadata.Set, []metadata.Clash, error) {
	var inherited metadata.Set
	if i, ok := owner.(Inheritor); ok {
		inherited = i.InheritedMetadata()
	}
	own := metadata.Inherit(owner, o.Inherit)
	if empty(inherited) && empty(o.Template) && empty(o.Fixed) {
		return own, nil, nil // the server has validated these
	}
	return metadata.Merge(
		// Inherit passes a guarded key only if the author named it.
		metadata.Layer{Name: "Inherit", Set: own, Allow: anyKey},
		metadata.Layer{Name: "InheritedMetadata", Set: inherited, Allow: o.Allow},
		metadata.Layer{Name: "Template", Set: o.Template, Allow: o.Allow},
		metadata.Layer{Name: "Fixed", Set: o.Fixed, Allow: anyKey},
	)
}

func empty(s metadata.Set) bool { return len(s.Labels)+len(s.Annotations) == 0 }
