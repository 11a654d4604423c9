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
	"github.com/secretkit/secretkit/ownership"
)

// Own gives an apply configuration its owner, labels and annotations, in memory, as
// ownership.SetInheritedDataAndOwnership does for an object. Labels and annotations
// that config has already win. On error config is untouched.
//
// It looks at the stored object, and refuses one that may not be taken over. If the
// cached copy's metadata is right, it makes no request. Otherwise it reads the object
// and the owner live, as EnsureObject does.
//
// It also sets config's resourceVersion. So an apply, even a forced one, fails with a
// conflict unless the object is still as it was seen, or still absent. outcome.Of
// retries that quietly. Build a new config for each apply.
//
// For a Secret, use Ensure: the server can answer a patch with all of its values.
func (w *Writer) Own(ctx context.Context, owner client.Object, config runtime.ApplyConfiguration, opts ownership.Options) (ownership.Result, error) {
	a, err := w.decode(config)
	if err != nil {
		return ownership.Result{}, err
	}
	c, err := w.child(owner, a.GroupVersionKind(), a.Unstructured)
	if err != nil {
		return ownership.Result{}, err
	}
	a.SetNamespace(c.key.Namespace)
	var next *metav1.PartialObjectMetadata
	var res ownership.Result
	plan := func(stored client.Object) (err error) {
		next = metadataOf(stored, c.key)
		res, err = ownership.SetInheritedDataAndOwnership(owner, next, w.Client.Scheme(), opts)
		return err
	}
	stored := a.cached(ctx)
	if stored == nil || plan(stored) != nil || res.Changed {
		if stored, err = a.get(ctx); err == nil {
			err = plan(stored)
		}
		if err == nil && res.Changed {
			err = c.authorize(ctx, stored, next)
		}
		if err != nil {
			return ownership.Result{}, c.fail(err)
		}
	}
	a.takeOurs(next, c.owner, opts.Manager)
	a.lockTo(stored)
	return res, c.fail(a.encode())
}

// metadataOf shares stored's maps. stored is nil if the object is absent.
func metadataOf(stored client.Object, key client.ObjectKey) *metav1.PartialObjectMetadata {
	m := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	if stored != nil {
		m.UID, m.ResourceVersion = stored.GetUID(), stored.GetResourceVersion()
		m.Labels, m.Annotations, m.OwnerReferences = stored.GetLabels(), stored.GetAnnotations(), stored.GetOwnerReferences()
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: m}
}

// StampApply is Stamp for the apply configuration of a workload: a CronJob, or any kind
// with its pod template at spec.template. It always puts the stamp into config, since
// an apply removes what it leaves out, and reports whether the stored one differs.
//
// It calls Confirm if so, and makes no request otherwise. Like Writer.Own, which has to
// come first if it is used, it locks config to the version of the workload that it saw.
func (r Result) StampApply(ctx context.Context, config runtime.ApplyConfiguration, name string, keys ...string) (changed bool, err error) {
	s, err := r.stampOf(name, keys)
	if err != nil {
		return false, err
	}
	a, err := r.stored.writer.decode(config)
	if err != nil {
		return false, about(r.stored.key(), err)
	}
	if changed, err = a.stamp(ctx, s, r.Confirm); err != nil {
		return false, fmt.Errorf("stamping %s %s: %w", a.GetKind(), a.GetName(), err)
	}
	return changed, nil
}

func (a *application) stamp(ctx context.Context, s stamp, confirm func(context.Context) error) (changed bool, err error) {
	path := []string{"spec", "template", "metadata", "annotations"}
	if a.GetKind() == "CronJob" {
		path = slices.Insert(path, 0, "spec", "jobTemplate")
	}
	if _, found, _ := unstructured.NestedFieldNoCopy(a.Object, path[:len(path)-2]...); !found {
		return false, fault.Invalid.Errorf("it has no pod template; set that first")
	}
	wanted, _, _ := unstructured.NestedStringMap(a.Object, path...) // Where it has none, or nulls, it gets new ones.
	annotationsOf := func(stored client.Object) (annotations map[string]string) {
		if stored != nil {
			content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(stored) // It came from JSON.
			annotations, _, _ = unstructured.NestedStringMap(content, path...)
		}
		return annotations
	}
	// If Own has seen another version than the cache has, the lock is to that one.
	stored, locked := a.cached(ctx), a.GetResourceVersion()
	if stored == nil || locked != "" && locked != stored.GetResourceVersion() || !s.isOn(annotationsOf(stored)) {
		if stored, err = a.get(ctx); err != nil {
			return false, err
		}
	}
	if a.lockTo(stored); locked != "" && locked != a.GetResourceVersion() {
		return false, fmt.Errorf("it has %w", ErrStale)
	}
	have := annotationsOf(stored)
	if changed = !s.isOn(have); changed {
		if err := confirm(ctx); err != nil {
			return false, err
		}
	}
	if err := unstructured.SetNestedStringMap(a.Object, s.added(wanted, have), path...); err != nil {
		return false, fault.Invalid.Errorf("its pod template's metadata is not an object")
	}
	return changed, a.encode()
}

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

// encode can only add to config, which is all that is needed.
func (a *application) encode() error {
	text, err := a.MarshalJSON()
	if err != nil {
		return err
	}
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
