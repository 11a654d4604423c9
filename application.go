package secretkit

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
	"github.com/secretkit/secretkit/internal/record"
)

// An application is an apply configuration in a form that can be edited, whatever its kind.
type application struct {
	*unstructured.Unstructured
	config  runtime.ApplyConfiguration
	objects live.Objects
}

func (w *Writer) decode(config runtime.ApplyConfiguration) (*application, error) {
	if err := live.CheckClients(w.Client, w.Live); err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	a := &application{&unstructured.Unstructured{}, config, live.Objects{Client: w.Client, Live: w.Live}}
	// The decoder's error would quote the whole object.
	if text, err := json.Marshal(config); err != nil || a.UnmarshalJSON(text) != nil || a.GetAPIVersion() == "" || a.GetName() == "" {
		return nil, fault.Invalid.Errorf("the apply configuration, a %T, needs an apiVersion, a kind and a name", config)
	}
	if a.GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Secret") {
		return nil, fault.Invalid.Errorf("secret %.260q: use Ensure, and not server-side apply", a.GetName())
	}
	return a, nil
}

// encode decodes into config as it is, so that the caller's pointers into it stay good.
func (a *application) encode() error {
	text, err := a.MarshalJSON()
	if err != nil {
		return err
	}
	// A list is merged item by item, and this is the one whose items can have moved.
	// An unstructured config refuses this text, and is replaced whole by the next.
	_ = json.Unmarshal([]byte(`{"metadata":{"ownerReferences":null}}`), a.config)
	return json.Unmarshal(text, a.config)
}

// blank is typed if it can be, so as to share the informer of the builder's Owns.
func (a *application) blank() client.Object {
	if typed, err := a.objects.Client.Scheme().New(a.GroupVersionKind()); err == nil {
		if obj, ok := typed.(client.Object); ok {
			return obj
		}
	}
	blank := &unstructured.Unstructured{}
	blank.SetGroupVersionKind(a.GroupVersionKind())
	return blank
}

// cached returns the cache's own copy, or nil.
func (a *application) cached(ctx context.Context) client.Object {
	if obj := a.blank(); a.objects.Cached(ctx, client.ObjectKeyFromObject(a), obj) {
		return obj
	}
	return nil
}

// get returns nil for an object that is absent.
func (a *application) get(ctx context.Context) (client.Object, error) {
	obj := a.blank()
	if err := a.objects.Get(ctx, client.ObjectKeyFromObject(a), obj); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return obj, nil
}

// noVersion makes an apply a create. The server passes over the resourceVersion if the
// object is absent, and no stored object has this one.
const noVersion = "9223372036854775807"

func (a *application) lockTo(stored client.Object) {
	if stored == nil {
		a.SetResourceVersion(noVersion)
		return
	}
	a.SetResourceVersion(stored.GetResourceVersion())
	a.SetUID(stored.GetUID()) // Without it, an object that has been deleted since would be made again.
}

// takeOurs copies the manager's part of an object's metadata, and the library's own.
func (a *application) takeOurs(from metav1.Object, owner live.Owner, manager string) {
	rec, _ := record.Read(from) // It has just been written.
	take := func(have, all map[string]string, ours []string, library ...string) map[string]string {
		merged := pick(all, ours)
		maps.Copy(merged, have)
		maps.Copy(merged, pick(all, library))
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
