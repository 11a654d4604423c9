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

// Errors to test for with errors.Is.
var (
	// ErrUnowned is for an existing object with no owner reference and no record
	// of its own. A copy of an owned object is unowned.
	ErrUnowned = fault.NotOwned.Errorf("exists and has no owner")
	// ErrOwnedByOther is for another owner's object, and for a predecessor's
	// outside the owner's namespace without Options.Reclaim.
	ErrOwnedByOther = fault.NotOwned.Errorf("belongs to another owner")
	// ErrOwnerGone is for an owner that is being deleted, or no longer exists.
	ErrOwnerGone = live.ErrOwnerGone
	// ErrStale is secretkit.ErrStale: a Secret or its owner has moved on since it
	// was read. Reconcile again.
	ErrStale = live.ErrStale
)

// claim sets the record's owner, the label and the owner reference.
func claim(owner live.Owner, obj *metav1.ObjectMeta, rec record.Record, exists bool, opts Options) (changed bool, err error) {
	if err := mayTake(owner.Owner, obj, rec, exists, opts); err != nil {
		return false, err
	}
	gains := !rec.Describes(obj) || rec.Owner != owner.Owner
	if rec.Owned() && (rec.Owner.GroupKind() != owner.GroupKind() || rec.Owner.Name != owner.Name) {
		// A clone of another owner's object: its tokens, keys and managers are not
		// this owner's history. The labels that came with it are still to be pruned.
		s := rec.Managers[opts.Manager]
		rec = record.Record{Salt: rec.Salt, Managers: record.With(nil, opts.Manager, record.Share{Labels: s.Labels, Annotations: s.Annotations})}
	}
	retained := rec.Retained()
	handedOver := handOver(&rec, opts)
	rewrite := gains
	if s := rec.Managers[opts.Manager]; handedOver || !s.Owns || s.Retain != opts.Retain || s.Reclaim != opts.Reclaim {
		s.Owns, s.Retain, s.Reclaim = true, opts.Retain, opts.Reclaim
		rec.Managers, rewrite = record.With(rec.Managers, opts.Manager, s), true
		gains = gains || retained && !rec.Retained()
		retained = rec.Retained()
	}
	referenced := owner.Reaches(obj.Namespace) && !retained
	if obj.Name == "" && !referenced {
		return false, fault.Invalid.Errorf("the object needs a name, since it gets no owner reference")
	}
	moved := setReference(owner, obj, referenced, len(rec.Managers) > 1)
	if (gains || moved && referenced) && owner.Object.GetDeletionTimestamp() != nil {
		return false, fmt.Errorf("%s: %w", owner.Owner, ErrOwnerGone)
	}
	if rewrite {
		rec.Namespace, rec.Name, rec.Owner = obj.Namespace, obj.Name, owner.Owner
		if err := record.Write(obj, rec); err != nil {
			return false, err
		}
	}
	labelled, err := label(obj, owner, opts.Family, len(rec.Managers) > 1)
	return rewrite || moved || labelled, err
}

// label sets the library's labels. Where managers share obj, the first to name a family decides.
func label(obj *metav1.ObjectMeta, owner live.Owner, family string, shared bool) (changed bool, err error) {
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
	if changed = !maps.Equal(labels, obj.Labels); changed {
		obj.Labels = labels
	}
	return changed, nil
}

// handOver moves the shares of the former managers into the manager's own.
func handOver(rec *record.Record, opts Options) (changed bool) {
	for _, name := range opts.FormerManagers {
		former, ok := rec.Managers[name]
		if !ok || name == opts.Manager {
			continue
		}
		own := rec.Managers[opts.Manager]
		own.Owns = true
		own.Labels, own.Annotations = union(own.Labels, former.Labels), union(own.Annotations, former.Annotations)
		own.Versions = slices.Concat(own.Versions, slices.DeleteFunc(slices.Clone(former.Versions), func(v string) bool { return slices.Contains(own.Versions, v) }))
		keys := map[string]record.Key{}
		maps.Copy(keys, former.Keys)
		maps.Copy(keys, own.Keys)
		own.Keys = keys
		rec.Managers = record.With(record.With(rec.Managers, name, record.Share{}), opts.Manager, own)
		changed = true
	}
	return changed
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// mayTake returns why obj may not become or stay the owner's.
func mayTake(owner record.Owner, obj *metav1.ObjectMeta, rec record.Record, exists bool, opts Options) error {
	recorded := rec.Describes(obj)
	if recorded && rec.Owner.Named() != owner.Named() {
		return fmt.Errorf("%w, %s; choose another name", ErrOwnedByOther, rec.Owner)
	}
	if recorded && rec.Owner.UID != owner.UID && !owner.Reaches(obj.Namespace) && !opts.Reclaim {
		return fmt.Errorf("%w, an earlier %s; set Ownership.Reclaim to take it back", ErrOwnedByOther, owner)
	}
	referenced := slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return owner.Is(ref, obj.Namespace) })
	for _, ref := range obj.OwnerReferences {
		// Others may add plain references to what is ours.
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

// setReference leaves obj with one controller reference to owner, or with none,
// and with none to a predecessor.
func setReference(owner live.Owner, obj *metav1.ObjectMeta, wanted, shared bool) (changed bool) {
	ours := func(ref metav1.OwnerReference) bool { return owner.Is(ref, obj.Namespace) }
	refs := obj.OwnerReferences
	i := slices.IndexFunc(refs, ours)
	if !wanted && i < 0 || wanted && i >= 0 && current(refs[i], owner, shared) && !slices.ContainsFunc(refs[i+1:], ours) {
		return false
	}
	refs = slices.DeleteFunc(slices.Clone(refs), ours)
	if wanted {
		refs = append(refs, *metav1.NewControllerRef(owner.Object, owner.Kind))
	}
	if obj.OwnerReferences = refs; len(refs) == 0 {
		obj.OwnerReferences = nil
	}
	return true
}

// Managers that share an object may know its owner under different API versions.
// Then the newest stands, or they would overwrite each other without end.
func current(ref metav1.OwnerReference, owner live.Owner, shared bool) bool {
	newer := version.CompareKubeAwareVersionStrings(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Version, owner.Kind.Version)
	return ref.UID == owner.UID && (newer == 0 || shared && newer > 0) && isTrue(ref.Controller) && isTrue(ref.BlockOwnerDeletion)
}

func isTrue(b *bool) bool { return b != nil && *b }
