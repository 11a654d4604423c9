package live

import (
	"context"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/quiet"
	"github.com/secretkit/secretkit/internal/record"
)

// Owner is the caller's copy of an owner, which may come from a cache.
type Owner struct {
	record.Owner
	Kind   schema.GroupVersionKind
	Object client.Object
	// OnlyMarked, if set, reports whether a resourceVersion is known to differ from Object's only
	// in the issued annotations. Object may have been modified in memory, so this knows better
	// than a comparison.
	OnlyMarked func(version string) bool

	// These are later resourceVersions at which Read found the owner, or its spec, to be the
	// same as in Object.
	sameAt, sameSpecAt string
}

// Identify validates the owner and looks up its kind.
func Identify(owner client.Object, scheme *runtime.Scheme) (Owner, error) {
	if IsNil(owner) || scheme == nil {
		return Owner{}, fault.Invalid.Errorf("the owner or the scheme is nil")
	}
	kind, err := apiutil.GVKForObject(owner, scheme)
	if err != nil {
		return Owner{}, fault.Invalid.Errorf("finding the owner's kind: %w", err)
	}
	if owner.GetName() == "" {
		return Owner{}, fault.Invalid.Errorf("the owner, a %s, has no name; pass it as read from the cluster", kind.Kind)
	}
	return Owner{Owner: record.OwnerOf(kind.GroupKind(), owner), Kind: kind, Object: owner}, nil
}

// IsNil reports whether obj is nil, or a nil pointer.
func IsNil(obj client.Object) bool {
	v := reflect.ValueOf(obj)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// Read returns the metadata of the object that currently has the owner's name, or nil if
// there is none. Pass the result to Check or CheckSpec of the same o.
//
// If the library has annotated the owner since the caller read it, the resourceVersion no
// longer tells whether anything else has changed. Read then makes a second request, for the
// whole owner, and notes the answer in o.
func (o *Owner) Read(ctx context.Context, reader client.Reader) (*metav1.PartialObjectMetadata, error) {
	now := &metav1.PartialObjectMetadata{}
	if found, err := o.get(ctx, reader, now); !found {
		return nil, err
	}
	if !o.annotatedSince(now) {
		return now, nil
	}
	if o.OnlyMarked != nil && o.OnlyMarked(now.ResourceVersion) {
		o.sameAt, o.sameSpecAt = now.ResourceVersion, now.ResourceVersion
		return now, nil
	}
	whole := reflect.New(reflect.TypeOf(o.Object).Elem()).Interface().(client.Object)
	if found, err := o.get(ctx, reader, whole); !found {
		return nil, err
	}
	now.ObjectMeta = meta.AsPartialObjectMetadata(whole).ObjectMeta
	same, sameSpec := compareContent(o.Object, whole)
	if same {
		o.sameAt = now.ResourceVersion
	}
	if sameSpec {
		o.sameSpecAt = now.ResourceVersion
	}
	return now, nil
}

func (o *Owner) get(ctx context.Context, reader client.Reader, blank client.Object) (found bool, _ error) {
	blank.GetObjectKind().SetGroupVersionKind(o.Kind)
	err := reader.Get(quiet.Context(ctx), client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, blank)
	if err != nil && !isAbsent(err, o.Name) {
		return false, fmt.Errorf("reading owner %s: %w", o.Owner, About(o.Name, err))
	}
	return err == nil, nil
}

// annotatedSince reports whether now is a later version of the caller's copy, with other
// issued annotations.
func (o *Owner) annotatedSince(now *metav1.PartialObjectMetadata) bool {
	if o.Object == nil || now.UID != o.UID || now.ResourceVersion == o.Object.GetResourceVersion() {
		return false
	}
	was := o.Object.GetAnnotations()
	return issuedDiffer(was, now.Annotations) || issuedDiffer(now.Annotations, was)
}

// Confirm returns ErrOwnerGone unless the owner exists with the same UID and is not being
// deleted. If current is true, it also returns ErrStale if anything but the issued
// annotations has changed.
func (o *Owner) Confirm(ctx context.Context, reader client.Reader, current bool) error {
	now, err := o.Read(ctx, reader)
	if err != nil {
		return err
	}
	return o.Check(now, current)
}

// Check makes the checks of Confirm on a result of Read.
func (o *Owner) Check(now *metav1.PartialObjectMetadata, current bool) error {
	if err := o.checkSameUID(now); err != nil {
		return err
	}
	if now.DeletionTimestamp != nil {
		return fmt.Errorf("%s: %w", o.Owner, ErrOwnerGone)
	}
	if current && now.ResourceVersion != o.Object.GetResourceVersion() && now.ResourceVersion != o.sameAt {
		return fmt.Errorf("owner %s %w", o.Owner, ErrStale)
	}
	return nil
}

// CheckSpec returns ErrStale if the owner's spec, labels or annotations have changed, and
// ErrOwnerGone if it no longer exists. It ignores the issued annotations, a status update and
// a pending deletion. For a kind with no generation, any other change counts.
func (o *Owner) CheckSpec(now *metav1.PartialObjectMetadata) error {
	if err := o.checkSameUID(now); err != nil {
		return err
	}
	was := o.Object
	if was.GetResourceVersion() == "" || was.GetResourceVersion() == now.ResourceVersion || o.sameSpecAt == now.ResourceVersion ||
		now.Generation > 0 && now.Generation == was.GetGeneration() &&
			maps.Equal(now.Labels, was.GetLabels()) && maps.Equal(withoutIssued(now.Annotations), withoutIssued(was.GetAnnotations())) {
		return nil
	}
	return fmt.Errorf("owner %s %w", o.Owner, ErrStale)
}

func (o *Owner) checkSameUID(now *metav1.PartialObjectMetadata) error {
	switch {
	case now != nil && now.UID == o.UID:
		return nil
	case now != nil && o.UID == "":
		return fault.Invalid.Errorf("owner %s has no UID; pass it as read from the cluster", o.Owner)
	case o.Object.GetDeletionTimestamp() != nil:
		return fmt.Errorf("%s: %w", o.Owner, ErrOwnerGone)
	}
	// An owner that was deleted a moment ago looks the same as one in another cluster. The
	// second has to be reported and retried. For the first that does no harm, since it has no
	// status left to write, and the retry does not find it.
	return fault.Preconditions.Errorf("%s: %w, or it is in another cluster than the Writer's clients; an owner and its objects must be in one cluster", o.Owner, ErrOwnerGone)
}
