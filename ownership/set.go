package ownership

import (
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// Label is the key of the label that holds the owner's UID. It is set on every object that
// this package gives an owner.
const Label = record.OwnerLabel

// Inheritor is implemented by an owner that declares labels and annotations for the objects it
// owns, in a field such as spec.inheritedMetadata.
type Inheritor interface{ InheritedMetadata() metadata.Set }

// Options says which metadata an object gets and how it is owned.
//
// Labels and annotations are merged in this order, and later layers win: Inherit, the owner's
// InheritedMetadata, Template, Fixed.
type Options struct {
	// Inherit selects which of the owner's own labels and annotations are copied to the object.
	Inherit metadata.Filter
	// Template holds the user's metadata for this object, such as a secretTemplate field.
	Template metadata.Set
	// Fixed holds the operator's own metadata.
	Fixed metadata.Set
	// Allow lists the restricted keys that a user may set through InheritedMetadata and
	// Template. See [metadata.Layer].
	Allow []string

	// Adopt takes over an existing unowned object, including its data.
	//
	// WARNING: never let a tenant set Adopt. They could take any Secret that they can name.
	Adopt bool
	// Reclaim takes back a predecessor's object outside the owner's namespace or cluster.
	//
	// WARNING: if the name of the owner's namespace is reused by another tenant, that tenant
	// can get the object.
	Reclaim bool
	// Retain lets the object outlive its owner. The object gets no owner reference and is
	// never swept. It stays retained as long as any manager sets Retain.
	Retain bool
	// Family names a group of Secrets that are created and deleted as a list changes, such as
	// one Secret per user. Prune handles one family at a time. The name must be a valid label
	// value.
	Family string
	// Manager names this controller. Set it when several controllers write to one object or
	// for one owner.
	Manager string
	// FormerManagers lists earlier values of Manager, which may include "". Manager takes over
	// what they recorded on the object, and keeps, updates and prunes it. Their Retain and
	// Reclaim settings are dropped.
	FormerManagers []string
}

// Result describes what [SetInheritedDataAndOwnership] did.
type Result struct {
	// Changed reports whether the object was modified and has to be written.
	Changed bool
	// Clashes lists the keys for which a higher layer overrode a lower one.
	Clashes []metadata.Clash
}

// SetInheritedDataAndOwnership sets the labels, annotations and owner of obj, in memory. It
// removes labels and annotations that an earlier call set and this call omits. obj may be of
// any kind. Set its name and namespace first.
//
// It also sets [Label] and the record. It adds a controller reference unless obj is retained
// or outside the owner's namespace.
//
// obj counts as new if it has no resourceVersion, UID or creation time. An existing obj must
// belong to the owner or to a predecessor (same kind, namespace and name, but another UID).
// Otherwise the error is [ErrUnowned] or [ErrOwnedByOther]; see Options.Adopt and
// Options.Reclaim. An owner that is being deleted cannot gain an object, and the error is then
// [ErrOwnerGone].
//
// It replaces obj's maps and slices, and never changes them in place. On error obj is untouched.
func SetInheritedDataAndOwnership(owner, obj client.Object, scheme *runtime.Scheme, opts Options) (Result, error) {
	id, err := own.Identify(owner, scheme)
	if err != nil {
		return Result{}, err
	}
	if own.IsNil(obj) {
		return Result{}, fault.Invalid.Errorf("the object is nil")
	}
	changed, clashes, err := own.Set(&id, obj, (*own.Options)(&opts))
	return Result{changed, clashes}, err
}

// Metadata returns the labels and annotations that an object would get from owner, without the
// library's own. Use it for a pod template, which has no owner.
func (o Options) Metadata(owner client.Object) (metadata.Set, []metadata.Clash, error) {
	return (*own.Options)(&o).Metadata(owner)
}
