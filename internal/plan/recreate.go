package plan

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

// These names are part of the stored format.
const (
	// CopySuffix ends the name of the copy that holds a Secret's values while it is recreated.
	CopySuffix = "-secretkit-copy"
	// CopyOfAnnotation is set on a copy. It holds the original's UID and resourceVersion.
	CopyOfAnnotation = record.Prefix + "copy-of"
	// FenceAnnotation is set on an original briefly, only to change its resourceVersion.
	FenceAnnotation = record.Prefix + "copy-dropped"
)

// start returns the draft to plan from. If the Secret is missing and an interrupted recreation
// has left a copy, that takes the Secret's place in the input.
func (o *Owned) start(in *Input) (draft, error) {
	switch backup := in.Copy.Object; {
	case in.NotFound == nil:
	case !in.Copy.Given:
		return draft{}, ErrAskCopy
	case backup != nil && backup.IsCopyOf(in.Stored.Name):
		in.Stored = backup.renamed(in.Stored.Name)
		in.Stored.Record.VersionOf = ""
		delete(in.Stored.Annotations, CopyOfAnnotation)
		in.recreates = true
		d := draftOf(&in.Stored)
		d.Exists = true // so that the takeover rules for an existing Secret apply
		return d, nil
	}
	d := draftOf(&in.Stored)
	d.removeAnnotation(FenceAnnotation)
	return d, nil
}

// PlanReplacement is the [Planner] for the Secret that takes the place of one whose type or
// immutable data has to change. The replacement of an immutable Secret is immutable too.
func (o *Owned) PlanReplacement(ctx context.Context, in Input) (Plan, error) {
	if in.NotFound != nil {
		return Plan{}, fault.ErrLostRace
	}
	if len(in.Stored.Finalizers) > 0 {
		return Plan{}, fmt.Errorf("it %w, and cannot be created again while it has the finalizers %q", ErrImmutable, in.Stored.Finalizers)
	}
	in.recreates = true
	d := draftOf(&in.Stored)
	d.kind = o.kind
	p, _, err := o.edit(ctx, &in, &d)
	if err != nil {
		return p.failed(err)
	}
	changesImmutableData := in.Stored.isImmutable() && len(writtenKeys(p.Change.Keys)) > 0
	if orOpaque(in.Stored.Type) == o.kind && !changesImmutableData {
		return p.failed(fault.ErrLostRace)
	}
	return o.finish(&in, &d, p)
}

// IsCopyOf reports whether s is the copy of the Secret with this name.
func (s *Secret) IsCopyOf(name string) bool {
	return s.Annotations[CopyOfAnnotation] != "" && s.Record.VersionOf == name
}

// IsCopyOfVersion reports whether s was copied from exactly this version of the original.
func (s *Secret) IsCopyOfVersion(original *corev1.Secret) bool {
	return s.Annotations[CopyOfAnnotation] == uidAndVersion(original)
}

func uidAndVersion(s *corev1.Secret) string { return string(s.UID) + "/" + s.ResourceVersion }

// Copy returns a copy of s to store under another name. Prune keeps or deletes the two together.
func (s *Secret) Copy(name string) (_ *Secret, err error) {
	backup := s.renamed(name)
	backup.Record.VersionOf = s.Name
	metav1.SetMetaDataAnnotation(&backup.ObjectMeta, CopyOfAnnotation, uidAndVersion(s.Secret))
	backup.Annotations, err = record.Encode(backup.Annotations, backup.Record, backup.Origins, nil)
	return &backup, err
}

// renamed returns a new Opaque Secret with the data and metadata of s. Its record has yet to be
// encoded.
func (s *Secret) renamed(name string) Secret {
	next := Secret{WithoutIdentity(s.Secret), s.Record, s.Origins}
	next.Name = name
	next.Type = corev1.SecretTypeOpaque
	next.Record.Name = name
	return next
}

// WithoutIdentity returns a Secret that can be created in the place of s. It has its own
// annotations.
func WithoutIdentity(s *corev1.Secret) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: s.Name, Labels: s.Labels, Annotations: maps.Clone(s.Annotations), OwnerReferences: s.OwnerReferences,
		},
		Type: s.Type, Immutable: s.Immutable, Data: s.Data,
	}
}
