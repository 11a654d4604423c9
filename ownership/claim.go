package ownership

import (
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
)

// Test for these errors with errors.Is.
var (
	// ErrUnowned means that an existing object has no owner reference and no record of its
	// own. A copy of an owned object counts as unowned.
	ErrUnowned = fault.NotOwned.Errorf("exists and has no owner")
	// ErrOwnedByOther means that the object belongs to another owner. It is also returned for
	// a predecessor's object outside the owner's namespace, unless Options.Reclaim is set.
	ErrOwnedByOther = fault.NotOwned.Errorf("belongs to another owner")
	// ErrOwnerGone means that the owner is being deleted, or does not exist in the cluster
	// that the clients talk to.
	ErrOwnerGone = live.ErrOwnerGone
	// ErrStale is the same error as secretkit.ErrStale. It means that a Secret or its owner
	// has changed since it was read. Reconcile again.
	ErrStale = live.ErrStale
)

// claim makes owner the owner of obj in the record, the labels and the owner references.
func claim(owner live.Owner, obj *metav1.ObjectMeta, rec record.Record, exists bool, opts Options) (changed bool, err error) {
	repaired := exists && dropIgnoredNamespace(obj, &rec)
	if err := checkClaimable(owner.Owner, obj, rec, exists, opts); err != nil {
		return false, err
	}
	gainsObject := repaired || !rec.Describes(obj) || rec.Owner != owner.Owner
	if rec.Owned() && (rec.Owner.GroupKind() != owner.GroupKind() || rec.Owner.Name != owner.Name) {
		// obj is a clone of another owner's object, so the recorded tokens, keys and managers
		// do not apply to this owner. Keep the list of labels and annotations that came with
		// the clone, so that they can still be pruned.
		s := rec.Managers[opts.Manager]
		rec = record.Record{Salt: rec.Salt, Applied: rec.Applied, Unknown: rec.Unknown, Managers: record.With(nil, opts.Manager, record.Share{Labels: s.Labels, Annotations: s.Annotations})}
	}
	retained := rec.Retained()
	merged := mergeFormerManagers(&rec, opts)
	rewrite := gainsObject
	if s := rec.Managers[opts.Manager]; merged || !s.Owns || s.Retain != opts.Retain || s.Reclaim != opts.Reclaim {
		s.Owns = true
		s.Retain = opts.Retain
		s.Reclaim = opts.Reclaim
		rec.Managers = record.With(rec.Managers, opts.Manager, s)
		rewrite = true
		gainsObject = gainsObject || retained && !rec.Retained()
		retained = rec.Retained()
	}
	referenced := owner.Reaches(obj.Namespace) && !retained
	if obj.Name == "" && !referenced {
		return false, fault.Invalid.Errorf("the object needs a name, since it gets no owner reference")
	}
	refChanged := setReference(owner, obj, referenced, len(rec.Managers) > 1)
	if (gainsObject || refChanged && referenced) && owner.Object.GetDeletionTimestamp() != nil {
		return false, fmt.Errorf("%s: %w", owner.Owner, ErrOwnerGone)
	}
	if rewrite {
		rec.Namespace, rec.Name, rec.Owner = obj.Namespace, obj.Name, owner.Owner
		if err := record.Write(obj, rec); err != nil {
			return false, err
		}
	}
	labelled, err := setLabels(obj, owner, opts.Family, len(rec.Managers) > 1)
	return rewrite || refChanged || labelled, err
}

// dropIgnoredNamespace repairs a cluster-scoped object that was given its owner while it had a
// namespace, which the API server then dropped. Its record would mark it as a copy, and its
// reference to a namespaced owner is invalid.
func dropIgnoredNamespace(obj *metav1.ObjectMeta, rec *record.Record) (changed bool) {
	if obj.Namespace != "" || rec.Namespace == "" || rec.Name != obj.Name {
		return false
	}
	rec.Namespace = ""
	obj.OwnerReferences = slices.DeleteFunc(slices.Clone(obj.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == rec.Owner.UID })
	return true
}

// setLabels sets the library's labels. If several managers share obj, the first family that
// was set is kept.
func setLabels(obj *metav1.ObjectMeta, owner live.Owner, family string, shared bool) (changed bool, err error) {
	if problems := validation.IsValidLabelValue(family); len(problems) > 0 {
		return false, fault.Invalid.Errorf("family %.70q: %s", family, problems[0])
	}
	labels := map[string]string{}
	maps.Copy(labels, obj.Labels)
	labels[Label] = string(owner.UID)
	if !shared || labels[record.FamilyLabel] == "" {
		labels[record.FamilyLabel] = family
	}
	if labels[record.FamilyLabel] == "" {
		delete(labels, record.FamilyLabel)
	}
	changed = !maps.Equal(labels, obj.Labels)
	if changed {
		obj.Labels = labels
	}
	return changed, nil
}

// mergeFormerManagers moves what opts.FormerManagers recorded into the share of opts.Manager.
func mergeFormerManagers(rec *record.Record, opts Options) (changed bool) {
	for _, name := range opts.FormerManagers {
		former, ok := rec.Managers[name]
		if !ok || name == opts.Manager {
			continue
		}
		own := rec.Managers[opts.Manager]
		own.Owns = true
		own.Labels = union(own.Labels, former.Labels)
		own.Annotations = union(own.Annotations, former.Annotations)
		own.Versions = slices.Concat(own.Versions, slices.DeleteFunc(slices.Clone(former.Versions), func(v string) bool { return slices.Contains(own.Versions, v) }))
		keys := map[string]record.Key{}
		maps.Copy(keys, former.Keys)
		maps.Copy(keys, own.Keys)
		own.Keys = keys
		own.Unknown = own.Unknown.Merge(former.Unknown)
		rec.Managers = record.With(record.With(rec.Managers, name, record.Share{}), opts.Manager, own)
		changed = true
	}
	return changed
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// checkClaimable returns an error if owner may not take or keep obj.
func checkClaimable(owner record.Owner, obj *metav1.ObjectMeta, rec record.Record, exists bool, opts Options) error {
	recorded := rec.Describes(obj)
	if recorded && rec.Owner.Named() != owner.Named() {
		return fmt.Errorf("%w, %s; choose another name", ErrOwnedByOther, rec.Owner)
	}
	if recorded && rec.Owner.UID != owner.UID && !owner.Reaches(obj.Namespace) && !opts.Reclaim {
		return fmt.Errorf("%w, an earlier %s; set Ownership.Reclaim to take it back", ErrOwnedByOther, owner)
	}
	referenced := slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return owner.Is(ref, obj.Namespace) })
	for _, ref := range obj.OwnerReferences {
		// Other controllers may add non-controller references to an object that is already ours.
		if !owner.Is(ref, obj.Namespace) && (isTrue(ref.Controller) || exists && !recorded && !referenced) {
			return fmt.Errorf("%w, %s %s; choose another name", ErrOwnedByOther, ref.Kind, ref.Name)
		}
	}
	// A record with no name was written before the server generated one.
	copied := rec.Name != "" && !recorded
	if !exists || recorded || referenced && !copied || opts.Adopt {
		return nil
	}
	if copied {
		return fmt.Errorf("%w, being a copy of %s/%s; set Ownership.Adopt to take it over", ErrUnowned, rec.Namespace, rec.Name)
	}
	return fmt.Errorf("%w; set Ownership.Adopt to take it over", ErrUnowned)
}

// setReference leaves obj with one controller reference to owner if wanted is true, and with
// none otherwise. It always removes references to a predecessor.
func setReference(owner live.Owner, obj *metav1.ObjectMeta, wanted, shared bool) (changed bool) {
	ours := func(ref metav1.OwnerReference) bool { return owner.Is(ref, obj.Namespace) }
	refs := obj.OwnerReferences
	i := slices.IndexFunc(refs, ours)
	if !wanted && i < 0 || wanted && i >= 0 && referenceIsCurrent(refs[i], owner, shared) && !slices.ContainsFunc(refs[i+1:], ours) {
		return false
	}
	refs = slices.DeleteFunc(slices.Clone(refs), ours)
	if wanted {
		refs = append(refs, *metav1.NewControllerRef(owner.Object, owner.Kind))
	}
	obj.OwnerReferences = refs
	if len(refs) == 0 {
		obj.OwnerReferences = nil
	}
	return true
}

// referenceIsCurrent reports whether ref needs no update.
//
// Managers that share an object may use different API versions of its owner. The newest
// version is then kept, because the managers would otherwise overwrite each other forever.
func referenceIsCurrent(ref metav1.OwnerReference, owner live.Owner, shared bool) bool {
	newer := version.CompareKubeAwareVersionStrings(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Version, owner.Kind.Version)
	return ref.UID == owner.UID && (newer == 0 || shared && newer > 0) && isTrue(ref.Controller) && isTrue(ref.BlockOwnerDeletion)
}

func isTrue(b *bool) bool { return b != nil && *b }
