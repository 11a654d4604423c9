// Package record reads and writes the record, the annotation that lists what the library
// manages on an object. docs/reference/stored-format.md describes the format.
package record

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
)

// The library's label and annotation keys, and the constants of the format.
const (
	Prefix      = "secretkit/"
	Annotation  = Prefix + "record"
	OwnerLabel  = Prefix + "owner-uid"
	FamilyLabel = Prefix + "family"
	// TemplateRecord, on a workload, is the record of its pod template.
	TemplateRecord = Prefix + "template-record"
	// IssuedPrefix starts the annotations that the library keeps on an owner. They do not
	// make a copy of the owner out of date.
	IssuedPrefix = Prefix + "issued."
	// SharedWith, on a Secret, lists the referrers in other namespaces that may use it.
	SharedWith = Prefix + "shared-with"
	SaltSize   = 32
	version    = 1
)

// IsReserved reports whether a label or an annotation is the library's own, which a caller cannot
// declare.
func IsReserved(key string) bool { return strings.HasPrefix(key, Prefix) && key != SharedWith }

// ErrUnreadable is the cause of every error from Read.
var ErrUnreadable = fault.UnreadableRecord.Errorf("annotation %s cannot be read", Annotation)

// Record lists what the library manages on one object. Its maps and slices are shared
// between readers, so replace them instead of modifying them.
type Record struct {
	Version int `json:"v"`
	// Namespace and Name are those of the object at the time when Owner was set.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Owner     Owner  `json:"owner,omitzero"`
	Salt      []byte `json:"salt,omitempty"`
	// VersionOf is set on an immutable version, and on the copy that Recreate makes. It
	// names the original Secret, with which it is kept or deleted.
	VersionOf string           `json:"versionOf,omitempty"`
	Managers  map[string]Share `json:"managers,omitempty"`
	// KeysOnly holds the shares of owners that only write keys into this Secret.
	KeysOnly map[string]Share `json:"guests,omitempty"`
	// Applied lists the labels and annotations that metadata.Apply set. Apply is no manager.
	Applied Share `json:"applied,omitzero"`

	Unknown Unknown `json:"-"`
	// OwnerUnknown is not part of Owner, so that == on owners compares their identity.
	OwnerUnknown Unknown `json:"-"`
}

// Owner identifies an owner. Its API version is left out, since that changes.
type Owner struct {
	Group     string    `json:"group,omitempty"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
}

// Share is the part of an object's metadata and data that one manager is responsible for.
type Share struct {
	Owns        bool     `json:"owns,omitempty"`
	Retain      bool     `json:"retain,omitempty"`
	Reclaim     bool     `json:"reclaim,omitempty"`
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
	// Keys has no origins; see [Origins].
	Keys decide.State `json:"keys,omitempty"`
	// Versions names this Secret's immutable versions, newest first.
	Versions []string `json:"versions,omitempty"`
	// Source is the namespace and name of the Secret that the keys are copied from.
	Source string `json:"source,omitempty"`

	Unknown     Unknown            `json:"-"`
	KeysUnknown map[string]Unknown `json:"-"`
}

// Write stores r in a new annotations map on obj, or removes the record if r is empty. It
// also drops the origins and overwrites that no longer apply. On error obj is unchanged.
func Write(obj metav1.Object, r Record) error {
	annotations, err := Encode(obj.GetAnnotations(), r, Origins(obj), nil)
	if err == nil {
		obj.SetAnnotations(annotations)
	}
	return err
}

// Encode returns a copy of have that holds r, the origins of its keys, and those of the earlier
// and the added overwrites that apply to it.
func Encode(have map[string]string, r Record, origins map[string]Origin, added []Overwrite) (map[string]string, error) {
	annotations := map[string]string{}
	maps.Copy(annotations, have)
	delete(annotations, Annotation)
	setOverwritten(annotations, append(Overwritten(have, r), added...))
	if err := setOrigins(annotations, Listed(origins, &r)); err != nil {
		return nil, err
	}
	r.storeApplied()
	if r.Owned() || len(r.Managers) > 0 || len(r.KeysOnly) > 0 || r.Unknown != "" {
		r.Version = version
		text, err := r.encode()
		if err != nil {
			return nil, err
		}
		annotations[Annotation] = string(text)
	}
	if err := validation.ValidateAnnotationsSize(annotations); err != nil || len(annotations) == 0 {
		return nil, fault.Invalid.Wrap(err)
	}
	return annotations, nil
}

// With returns a copy of shares with name set to s, or with name removed if s is empty.
func With(shares map[string]Share, name string, s Share) map[string]Share {
	next := make(map[string]Share, len(shares)+1)
	maps.Copy(next, shares)
	next[name] = s
	if s.Empty() {
		delete(next, name)
	}
	return next
}

// Empty reports whether s has nothing to record.
func (s Share) Empty() bool {
	return !s.Owns && len(s.Labels)+len(s.Annotations)+len(s.Keys)+len(s.Unknown) == 0
}

// storeApplied gives r its stored form. On an object with no owner, Applied takes the place of
// the default manager's share. Such an object may be a pod template, whose bytes must not change.
func (r *Record) storeApplied() {
	if _, taken := r.Managers[""]; !taken && !r.Owned() {
		r.Managers = With(r.Managers, "", r.Applied)
		r.Applied = Share{}
	}
}

// loadApplied undoes storeApplied. Only Apply writes a default share that does not own.
func (r *Record) loadApplied() {
	if s, ok := r.Managers[""]; ok && !s.Owns && len(s.Keys) == 0 && r.Applied.Empty() {
		r.Managers = With(r.Managers, "", Share{})
		r.Applied = s
	}
}

// Owned reports whether the record names an owner.
func (r *Record) Owned() bool { return r.Owner != Owner{} }

// Describes reports whether the record names an owner and was written for obj, rather than
// copied from another object.
func (r *Record) Describes(obj metav1.Object) bool { return r.IsFor(obj.GetNamespace(), obj.GetName()) }

// IsFor is like Describes for the object of this namespace and name.
func (r *Record) IsFor(namespace, name string) bool {
	return r.Name == name && r.Namespace == namespace && r.Owned()
}

// Retained reports whether any manager wants the object to outlive its owner.
func (r *Record) Retained() bool { return anyShare(r.Managers, func(s Share) bool { return s.Retain }) }

// Reclaimable reports whether any manager allows a new owner of the same name to take the
// object back.
func (r *Record) Reclaimable() bool {
	return anyShare(r.Managers, func(s Share) bool { return s.Reclaim })
}

func anyShare(shares map[string]Share, has func(Share) bool) bool {
	for _, s := range shares {
		if has(s) {
			return true
		}
	}
	return false
}
