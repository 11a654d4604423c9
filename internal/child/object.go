package child

import (
	"context"
	"fmt"
	"reflect"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/ownership"
)

// Ensure implements secretkit.Writer.EnsureObject.
func Ensure(ctx context.Context, clients live.Objects, owner, obj client.Object, opts ownership.Options, mutate func() error) (controllerutil.OperationResult, error) {
	e, err := newObjectEdit(clients, owner, obj)
	if err != nil {
		return controllerutil.OperationResultNone, err
	}
	e.options, e.mutate = own.Options(opts), mutate
	operation, err := e.run(ctx)
	if err != nil {
		assign(obj, e.passed)
		return controllerutil.OperationResultNone, e.wrapError(err)
	}
	if operation != controllerutil.OperationResultNone {
		logr.FromContextOrDiscard(ctx).V(1).Info("Wrote an object", "object", e.String(), "operation", operation)
	}
	return operation, nil
}

// An objectEdit holds the state of one call to Ensure.
type objectEdit struct {
	child
	obj     client.Object // the caller's object, which mutate changes
	passed  client.Object // obj's original content; never modified
	options own.Options
	mutate  func() error
}

func newObjectEdit(clients live.Objects, owner, obj client.Object) (*objectEdit, error) {
	if err := live.CheckClients(clients.Client, clients.Live); err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial || own.IsNil(obj) || obj.GetName() == "" {
		return nil, fault.Invalid.Errorf("the object is a %T; pass a whole one, with its name", obj)
	}
	kind, err := apiutil.GVKForObject(obj, clients.Client.Scheme())
	if err != nil {
		return nil, fault.Invalid.Errorf("finding the kind of %.260q: %w", obj.GetName(), err)
	}
	e := &objectEdit{obj: obj}
	if e.child, err = newChild(clients, owner, kind, obj); err != nil {
		return nil, err
	}
	e.passed = e.newEmpty()
	assign(e.passed, obj)
	return e, e.wrapError(normalize(e.passed))
}

func (e *objectEdit) run(ctx context.Context) (controllerutil.OperationResult, error) {
	cached := e.newEmpty()
	found := e.Cached(ctx, e.key, cached)
	if e.key.Namespace != "" && cached.GetNamespace() == "" {
		if err := e.resolveNamespace(cached); err != nil {
			return "", err
		}
	}
	if found {
		if changed, err := e.plan(cached); err == nil && !changed {
			return controllerutil.OperationResultNone, nil
		}
	}
	var operation controllerutil.OperationResult
	err := live.Retry(func() (err error) {
		operation, err = e.attempt(ctx)
		return err
	})
	return operation, err
}

// attempt reads the object from the API server, plans, checks the owner and writes.
func (e *objectEdit) attempt(ctx context.Context) (controllerutil.OperationResult, error) {
	stored := e.newEmpty()
	if err := e.Get(ctx, e.key, stored); apierrors.IsNotFound(err) {
		stored = nil
	} else if err != nil {
		return "", err
	}
	if changed, err := e.plan(stored); err != nil || !changed {
		return controllerutil.OperationResultNone, err
	}
	if err := e.authorize(ctx, stored, e.obj); err != nil {
		return "", err
	}
	operation, err := e.write(ctx, stored)
	return operation, live.NameVerb(live.AsRace(err, stored != nil), &e.owner, "objects of this kind")
}

// plan sets obj to the desired object. stored is nil if the object does not exist.
func (e *objectEdit) plan(stored client.Object) (changed bool, err error) {
	e.reset(stored)
	// Check ownership before mutate runs, because mutate could make someone else's object
	// look like ours.
	if _, _, err := own.Set(&e.owner, e.obj, &e.options); err != nil {
		return false, err
	}
	if e.mutate != nil {
		if err := e.mutate(); err != nil {
			return false, err
		}
	}
	if e.clusterScoped {
		e.obj.SetNamespace("")
	}
	if reflect.DeepEqual(stored, e.obj) {
		return false, nil
	}
	if err := normalize(e.obj); err != nil {
		return false, err
	}
	if client.ObjectKeyFromObject(e.obj) != e.key {
		return false, fault.Invalid.Errorf("mutate has changed its name or namespace")
	}
	// Set ownership again, because mutate may have replaced the labels or annotations.
	if stored != nil {
		e.obj.SetLabels(withReserved(e.obj.GetLabels(), stored.GetLabels()))
		e.obj.SetAnnotations(withReserved(e.obj.GetAnnotations(), stored.GetAnnotations()))
	}
	taken := e.options
	taken.Adopt = true
	if _, _, err := own.Set(&e.owner, e.obj, &taken); err != nil {
		return false, err
	}
	e.lockTo(stored)
	return stored == nil || !equality.Semantic.DeepEqual(stored, e.obj), nil
}

// withReserved restores the library's keys that are missing from next. They hold the salt
// and other managers' settings.
func withReserved(next, stored map[string]string) map[string]string {
	for key, value := range stored {
		if _, kept := next[key]; !kept && record.IsReserved(key) && key != record.TemplateRecord {
			next = labels.Merge(next, labels.Set{key: value})
		}
	}
	return next
}

// normalize converts an unstructured object's values to the types of decoded JSON. Other
// types cannot be deep-copied or compared.
func normalize(obj client.Object) error {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	if text, err := u.MarshalJSON(); err != nil || u.UnmarshalJSON(text) != nil {
		return fault.Invalid.Errorf("it has no kind, or holds a value that JSON cannot") // The JSON errors can quote the object.
	}
	return nil
}

func (e *objectEdit) reset(stored client.Object) {
	if stored != nil {
		assign(e.obj, stored.DeepCopyObject())
		return
	}
	assign(e.obj, e.passed.DeepCopyObject())
	e.obj.SetNamespace(e.key.Namespace)
	e.lockTo(nil)
}

// lockTo copies the UID, resourceVersion and creation time from stored to obj, or clears
// them if stored is nil.
func (e *objectEdit) lockTo(stored metav1.Object) {
	if stored == nil {
		stored = &metav1.ObjectMeta{}
	}
	e.obj.SetUID(stored.GetUID())
	e.obj.SetResourceVersion(stored.GetResourceVersion())
	e.obj.SetCreationTimestamp(stored.GetCreationTimestamp())
}

func (e *objectEdit) write(ctx context.Context, stored client.Object) (controllerutil.OperationResult, error) {
	if stored == nil {
		return controllerutil.OperationResultCreated, e.Create(ctx, e.obj)
	}
	err := e.Update(ctx, stored, e.obj)
	if e.obj.GetResourceVersion() == stored.GetResourceVersion() { // After defaulting, the update changed nothing.
		return controllerutil.OperationResultNone, err
	}
	return controllerutil.OperationResultUpdated, err
}

func (e *objectEdit) newEmpty() client.Object {
	blank := reflect.New(reflect.TypeOf(e.obj).Elem()).Interface().(client.Object)
	if _, ok := blank.(runtime.Unstructured); ok {
		blank.GetObjectKind().SetGroupVersionKind(e.kind)
	}
	return blank
}

// assign does *to = *from.
func assign(to, from runtime.Object) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }
