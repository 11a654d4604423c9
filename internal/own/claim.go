package own

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/version"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// Package ownership exports these.
var (
	ErrUnowned      = fault.NotOwned.Errorf("exists and has no owner")
	ErrOwnedByOther = fault.NotOwned.Errorf("belongs to another owner")
)

// Claim gives obj its owner, labels and annotations, as ownership.SetInheritedDataAndOwnership
// documents. On error, discard obj.
func Claim(owner *Owner, obj *Object, opts *Options) (changed bool, _ []metadata.Clash, _ error) {
	want, clashes, err := opts.Metadata(owner.Object)
	if err != nil {
		return false, nil, err
	}
	if changed, err = setOwner(owner, obj, opts); err != nil {
		return false, nil, err
	}
	if !obj.Apply(opts.Manager, record.Metadata(want)) {
		return changed, clashes, nil
	}
	_, _, err = metadata.Merge(inheritedLayer(want)) // The caller may have edited its copy of the owner.
	return true, clashes, err
}

// Set is like [Claim] for an object of any kind. On error obj is untouched.
func Set(owner *Owner, obj metav1.Object, opts *Options) (changed bool, _ []metadata.Clash, _ error) {
	next, err := Parse(obj)
	if err != nil {
		return false, nil, err
	}
	changed, clashes, err := Claim(owner, &next, opts)
	if err != nil || !changed {
		return false, clashes, err
	}
	annotations, err := record.Encode(next.Annotations, next.Record, record.Origins(obj), nil)
	if err != nil {
		return false, nil, err
	}
	obj.SetLabels(next.Labels)
	obj.SetAnnotations(annotations)
	obj.SetOwnerReferences(next.OwnerReferences)
	return true, clashes, nil
}

// setOwner makes owner the owner of obj in the record, the labels and the owner references.
func setOwner(owner *Owner, obj *Object, opts *Options) (changed bool, err error) {
	if !utf8.ValidString(opts.Manager) {
		return false, fault.Invalid.Errorf("manager %q is not valid UTF-8", opts.Manager)
	}
	rec := &obj.Record
	repaired := obj.Exists && dropIgnoredNamespace(obj)
	if err := checkClaimable(owner.Owner, obj, opts); err != nil {
		return false, err
	}
	gainsObject := repaired || !obj.isRecorded() || rec.Owner != owner.Owner
	if rec.Owned() && (rec.Owner.GroupKind() != owner.GroupKind() || rec.Owner.Name != owner.Name) {
		// obj is a clone of another owner's object, so the recorded tokens, keys and managers
		// do not apply to this owner. Keep the list of labels and annotations that came with
		// the clone, so that they can still be pruned.
		s := rec.Managers[opts.Manager]
		*rec = record.Record{Salt: rec.Salt, Applied: rec.Applied, Unknown: rec.Unknown, Managers: record.With(nil, opts.Manager, record.Share{Labels: s.Labels, Annotations: s.Annotations})}
	}
	changed = gainsObject
	retained := rec.Retained()
	merged := mergeFormerManagers(rec, opts)
	if s := rec.Managers[opts.Manager]; merged || !s.Owns || s.Retain != opts.Retain || s.Reclaim != opts.Reclaim {
		s.Owns = true
		s.Retain = opts.Retain
		s.Reclaim = opts.Reclaim
		rec.Managers = record.With(rec.Managers, opts.Manager, s)
		changed = true
		gainsObject = gainsObject || retained && !rec.Retained()
		retained = rec.Retained()
	}
	referenced := owner.Reaches(obj.Namespace) && !retained
	if obj.Name == "" && !referenced {
		return false, fault.Invalid.Errorf("the object needs a name, since it gets no owner reference")
	}
	refChanged := setReference(owner, obj, referenced)
	if (gainsObject || refChanged && referenced) && owner.Object.GetDeletionTimestamp() != nil {
		return false, fmt.Errorf("%s: %w", owner.Owner, fault.ErrOwnerGone)
	}
	rec.Namespace, rec.Name, rec.Owner = obj.Namespace, obj.Name, owner.Owner
	labelled, err := setLabels(owner, obj, opts.Family)
	return changed || refChanged || labelled, err
}

func (o *Object) isShared() bool { return len(o.Record.Managers) > 1 }

// dropIgnoredNamespace repairs a cluster-scoped object that was given its owner while it had a
// namespace, which the API server then dropped. Its record would mark it as a copy, and its
// reference to a namespaced owner is invalid.
func dropIgnoredNamespace(obj *Object) (changed bool) {
	rec := &obj.Record
	if obj.Namespace != "" || rec.Namespace == "" || rec.Name != obj.Name {
		return false
	}
	rec.Namespace = ""
	obj.OwnerReferences = slices.DeleteFunc(slices.Clone(obj.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == rec.Owner.UID })
	return true
}

// setLabels sets the library's labels. If several managers share obj, the first family that
// was set is kept.
func setLabels(owner *Owner, obj *Object, family string) (changed bool, err error) {
	was, inFamily := obj.Labels[record.FamilyLabel]
	if family != was {
		if problems := validation.IsValidLabelValue(family); len(problems) > 0 {
			return false, fault.Invalid.Errorf("family %.70q: %s", family, problems[0])
		}
	}
	if obj.isShared() && was != "" {
		family = was
	}
	uid, labelled := obj.Labels[record.OwnerLabel]
	if labelled && uid == string(owner.UID) && family == was && inFamily == (family != "") {
		return false, nil
	}
	obj.Labels = labels.Merge(obj.Labels, labels.Set{record.OwnerLabel: string(owner.UID), record.FamilyLabel: family})
	if family == "" {
		delete(obj.Labels, record.FamilyLabel)
	}
	return true, nil
}

// mergeFormerManagers moves what opts.FormerManagers recorded into the share of opts.Manager.
func mergeFormerManagers(rec *record.Record, opts *Options) (changed bool) {
	for _, name := range opts.FormerManagers {
		former, ok := rec.Managers[name]
		if !ok || name == opts.Manager {
			continue
		}
		ours := rec.Managers[opts.Manager]
		ours.Owns = true
		ours.Source = cmp.Or(ours.Source, former.Source)
		ours.Labels = union(ours.Labels, former.Labels)
		ours.Annotations = union(ours.Annotations, former.Annotations)
		ours.Versions = slices.Concat(ours.Versions, slices.DeleteFunc(slices.Clone(former.Versions), func(v string) bool { return slices.Contains(ours.Versions, v) }))
		keys, unknown := decide.State{}, map[string]record.Unknown{}
		for _, share := range []record.Share{former, ours} {
			for key, state := range share.Keys {
				keys[key], unknown[key] = state, share.KeysUnknown[key]
			}
		}
		maps.DeleteFunc(unknown, func(_ string, u record.Unknown) bool { return u == "" })
		ours.Keys, ours.KeysUnknown = keys, unknown
		ours.Unknown = ours.Unknown.Merge(former.Unknown)
		rec.Managers = record.With(record.With(rec.Managers, name, record.Share{}), opts.Manager, ours)
		changed = true
	}
	return changed
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// checkClaimable returns an error if owner may not take or keep obj.
func checkClaimable(owner record.Owner, obj *Object, opts *Options) error {
	rec, recorded := &obj.Record, obj.isRecorded()
	if recorded && rec.Owner.Named() != owner.Named() {
		if rec.Owner.Named() == owner.AtHome().Named() {
			return fmt.Errorf("%w, that cluster's own %s; choose another name", ErrOwnedByOther, rec.Owner)
		}
		return fmt.Errorf("%w, %s; choose another name", ErrOwnedByOther, rec.Owner)
	}
	if recorded && rec.Owner.UID != owner.UID && !owner.Reaches(obj.Namespace) && !opts.Reclaim {
		return fmt.Errorf("%w, an earlier %s; set Ownership.Reclaim to take it back", ErrOwnedByOther, owner)
	}
	referenced := slices.ContainsFunc(obj.OwnerReferences, func(ref metav1.OwnerReference) bool { return owner.Is(ref, obj.Namespace) })
	for _, ref := range obj.OwnerReferences {
		// Other controllers may add non-controller references to an object that is already ours.
		if !owner.Is(ref, obj.Namespace) && (isTrue(ref.Controller) || obj.Exists && !recorded && !referenced) {
			return fmt.Errorf("%w, %s %s; choose another name", ErrOwnedByOther, ref.Kind, ref.Name)
		}
	}
	// A record with no name was written before the server generated one.
	copied := rec.Name != "" && !recorded
	if !obj.Exists || recorded || referenced && !copied || opts.Adopt {
		return nil
	}
	if copied {
		return fmt.Errorf("%w, being a copy of %s/%s; set Ownership.Adopt to take it over", ErrUnowned, rec.Namespace, rec.Name)
	}
	return fmt.Errorf("%w; set Ownership.Adopt to take it over", ErrUnowned)
}

// setReference leaves obj with one controller reference to owner if wanted is true, and with
// none otherwise. It always removes references to a predecessor.
func setReference(owner *Owner, obj *Object, wanted bool) (changed bool) {
	ours := func(ref metav1.OwnerReference) bool { return owner.Is(ref, obj.Namespace) }
	refs := obj.OwnerReferences
	i := slices.IndexFunc(refs, ours)
	if !wanted && i < 0 || wanted && i >= 0 && referenceIsCurrent(refs[i], owner, obj.isShared()) && !slices.ContainsFunc(refs[i+1:], ours) {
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
func referenceIsCurrent(ref metav1.OwnerReference, owner *Owner, shared bool) bool {
	newer := version.CompareKubeAwareVersionStrings(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Version, owner.Kind.Version)
	return ref.UID == owner.UID && (newer == 0 || shared && newer > 0) && isTrue(ref.Controller) && isTrue(ref.BlockOwnerDeletion)
}

func isTrue(b *bool) bool { return b != nil && *b }
