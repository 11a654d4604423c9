package main

import (
	"cmp"
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	revisionLabel = "bundle.example.com/revision-uid"
	// A restore changes the UID and drops owner references, so an annotation has the names.
	appliedAs = "bundle.example.com/applied-as"
)

// apply creates each object, or restores the fields that its manifest sets. It never takes
// over an object that rev did not apply.
func (r *Reconciler) apply(ctx context.Context, writer client.Client, rev *Revision, manifests []manifest) error {
	// Use strict validation, because the warning for an unknown field would quote it in the log.
	writer = client.WithFieldValidation(writer, metav1.FieldValidationStrict)
	for _, m := range manifests {
		want := desired(rev, m.object)
		have := &unstructured.Unstructured{}
		have.SetGroupVersionKind(want.GroupVersionKind())

		owners := []metav1.OwnerReference{{APIVersion: groupVersion.String(), Kind: "Revision", Name: rev.Name, UID: rev.UID, Controller: new(true)}}
		err := r.Live.Get(ctx, client.ObjectKeyFromObject(want), have)
		switch {
		case apierrors.IsNotFound(err):
			want.SetOwnerReferences(owners)
			err = writer.Create(ctx, want)
		case err != nil:
		case len(have.GetOwnerReferences()) == 0 && have.GetAnnotations()[appliedAs] == want.GetAnnotations()[appliedAs]:
			want.SetOwnerReferences(owners)
			want.SetResourceVersion(have.GetResourceVersion())
			err = writer.Patch(ctx, want, client.Merge)
		case !metav1.IsControlledBy(have, rev):
			return blocked("%s names an object that exists and is not this Revision's", m.place)
		case !contains(have.Object, want.Object):
			want.SetResourceVersion(have.GetResourceVersion())
			err = writer.Patch(ctx, want, client.Merge)
		}
		if err != nil {
			return withoutContent(m, err)
		}
	}
	return nil
}

// desired returns the object to write for a manifest. Of the metadata, it keeps only the name,
// labels and annotations, so that a tenant cannot set an owner or a finalizer.
func desired(rev *Revision, from *unstructured.Unstructured) *unstructured.Unstructured {
	want := from.DeepCopy()
	delete(want.Object, "metadata")
	delete(want.Object, "status")
	want.SetNamespace(rev.Namespace)
	want.SetName(from.GetName())
	want.SetLabels(labels.Merge(from.GetLabels(), labels.Set{revisionLabel: string(rev.UID)}))
	want.SetAnnotations(labels.Merge(from.GetAnnotations(), labels.Set{appliedAs: rev.Name + "/" + from.GetName()}))
	return want
}

// contains reports whether have already holds each field that want sets.
func contains(have, want any) bool {
	fields, ok := want.(map[string]any)
	if !ok {
		return want == nil || reflect.DeepEqual(have, want)
	}
	stored, _ := have.(map[string]any)
	for name, value := range fields {
		if !contains(stored[name], value) {
			return false
		}
	}
	return true
}

// withoutContent reduces an API error to its reason, because the message can quote the manifest.
func withoutContent(m manifest, err error) error {
	reason := cmp.Or(apierrors.ReasonForError(err), "the request failed")
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return blocked("the server refuses %s (%s); kubectl apply --dry-run=server shows why", m.place, reason)
	}
	return fmt.Errorf("applying %s: %s", m.place, reason)
}

// removeObjects deletes the objects that rev applied. It finds them by label, because the
// source Secrets may have been deleted or replaced.
func (r *Reconciler) removeObjects(ctx context.Context, rev *Revision) error {
	for _, gvk := range allowedKinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		if err := r.Live.List(ctx, list, client.InNamespace(rev.Namespace), client.MatchingLabels{revisionLabel: string(rev.UID)}); err != nil {
			return err
		}
		for _, obj := range list.Items {
			if !metav1.IsControlledBy(&obj, rev) { // A copy has the label too.
				continue
			}
			obj.SetGroupVersionKind(gvk)
			err := r.Client.Delete(ctx, &obj, client.Preconditions{UID: &obj.UID, ResourceVersion: &obj.ResourceVersion})
			if client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}
