package child

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
)

// An applyConfig is an editable form of an apply configuration of any kind.
type applyConfig struct {
	*unstructured.Unstructured
	config  runtime.ApplyConfiguration
	objects live.Objects
}

func decodeConfig(clients live.Objects, config runtime.ApplyConfiguration) (*applyConfig, error) {
	if err := live.CheckClients(clients.Client, clients.Live); err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	a := &applyConfig{&unstructured.Unstructured{}, config, clients}
	// The decoder's error would quote the whole object.
	if text, err := json.Marshal(config); err != nil || a.UnmarshalJSON(text) != nil || a.GetAPIVersion() == "" || a.GetName() == "" {
		return nil, fault.Invalid.Errorf("the apply configuration, a %T, needs an apiVersion, a kind and a name", config)
	}
	if a.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Secret") {
		return nil, fault.Invalid.Errorf("secret %.260q: use Ensure, because the API server can quote a Secret's values when it rejects an apply", a.GetName())
	}
	return a, nil
}

// encode writes the edits back into the caller's config in place, so that the caller's
// pointers into it remain valid.
func (a *applyConfig) encode() error {
	text, err := a.MarshalJSON()
	if err != nil {
		return err
	}
	// Unmarshal merges a list item by item, so clear ownerReferences, the only list whose
	// items may have moved, and the namespace, which may have been removed. An unstructured
	// config rejects this text, but the next call replaces it completely.
	_ = json.Unmarshal([]byte(`{"metadata":{"namespace":null,"ownerReferences":null}}`), a.config)
	return json.Unmarshal(text, a.config)
}

// newEmpty returns an empty object of the config's kind. It is typed if the scheme knows
// the kind, so that reads share the informer that the controller builder's Owns started.
func (a *applyConfig) newEmpty() client.Object {
	if typed, err := a.objects.Client.Scheme().New(a.GroupVersionKind()); err == nil {
		if obj, ok := typed.(client.Object); ok {
			return obj
		}
	}
	blank := &unstructured.Unstructured{}
	blank.SetGroupVersionKind(a.GroupVersionKind())
	return blank
}

// cached returns the cached object, which must not be modified, or nil.
func (a *applyConfig) cached(ctx context.Context) client.Object {
	if obj := a.newEmpty(); a.objects.Cached(ctx, client.ObjectKeyFromObject(a), obj) {
		return obj
	}
	return nil
}

// get reads the object from the API server. It returns nil if the object does not exist.
func (a *applyConfig) get(ctx context.Context) (client.Object, error) {
	obj := a.newEmpty()
	if err := a.objects.Get(ctx, client.ObjectKeyFromObject(a), obj); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return obj, nil
}

// impossibleVersion makes an apply succeed only as a create. The API server ignores the
// resourceVersion if the object does not exist, and no stored object has this one.
const impossibleVersion = "9223372036854775807"

func (a *applyConfig) lockTo(stored client.Object) {
	if stored == nil {
		a.SetResourceVersion(impossibleVersion)
		return
	}
	a.SetResourceVersion(stored.GetResourceVersion())
	a.SetUID(stored.GetUID()) // Without the UID, the apply would recreate a deleted object.
}

// copyManagedMetadata copies the manager's labels and annotations, the library's own, and
// the owner reference into the config.
func (a *applyConfig) copyManagedMetadata(from metav1.Object, owner own.Owner, manager string) {
	rec, _ := record.Read(from) // It has just been written.
	take := func(have, all map[string]string, ours []string, library ...string) map[string]string {
		merged := plan.Pick(all, ours)
		maps.Copy(merged, have)
		maps.Copy(merged, plan.Pick(all, library))
		return merged
	}
	share := rec.Managers[manager]
	a.SetLabels(take(a.GetLabels(), from.GetLabels(), share.Labels, record.OwnerLabel, record.FamilyLabel))
	a.SetAnnotations(take(a.GetAnnotations(), from.GetAnnotations(), share.Annotations, record.Annotation))

	isOurs := func(ref metav1.OwnerReference) bool { return owner.Is(ref, a.GetNamespace()) }
	refs := slices.DeleteFunc(a.GetOwnerReferences(), isOurs)
	if i := slices.IndexFunc(from.GetOwnerReferences(), isOurs); i >= 0 {
		refs = append(refs, from.GetOwnerReferences()[i])
	}
	if refs != nil {
		a.SetOwnerReferences(refs)
	}
}
