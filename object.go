package secretkit

import (
	"context"
	"fmt"
	"reflect"
	"strings"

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
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/ownership"
)

// EnsureObject is controllerutil.CreateOrUpdate for any child, typed or unstructured,
// with Ensure's guarantees. Give obj its name; a namespace defaults to the owner's.
// On success obj ends as stored, and on error it is as it was passed.
//
//   - obj gets its owner, labels and annotations, and is taken over only by the rules
//     of ownership.SetInheritedDataAndOwnership. Those keys win over what mutate sets.
//   - If Client's copy needs no change, it makes no other request.
//   - Otherwise it reads the object and then the owner live, and makes one write that is
//     locked to that read. For an old copy of the owner the error is ErrStale.
//   - If another writer comes first, it reads again and starts again.
//
// So mutate, which may be nil, can run several times. Before each call obj is reset: to
// what is stored, or if nothing is, to what was passed. Set fields one by one. Replacing
// a whole spec drops the server's defaults, and so costs three requests in every reconcile.
func (w *Writer) EnsureObject(ctx context.Context, owner, obj client.Object, opts ownership.Options, mutate func() error) (controllerutil.OperationResult, error) {
	e, err := w.edit(owner, obj)
	if err != nil {
		return controllerutil.OperationResultNone, err
	}
	e.options, e.mutate = opts, mutate
	operation, err := e.run(ctx)
	if err != nil {
		assign(obj, e.passed)
		return controllerutil.OperationResultNone, e.fail(err)
	}
	if operation != controllerutil.OperationResultNone {
		logr.FromContextOrDiscard(ctx).V(1).Info("Wrote an object", "object", e.String(), "operation", operation)
	}
	return operation, nil
}

// An edit is one call of EnsureObject.
type edit struct {
	child
	obj     client.Object // the caller's, which mutate changes
	passed  client.Object // what obj held; nothing changes it
	options ownership.Options
	mutate  func() error
}

func (w *Writer) edit(owner, obj client.Object) (*edit, error) {
	if err := live.CheckClients(w.Client, w.Live); err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	if _, partial := obj.(*metav1.PartialObjectMetadata); partial || live.IsNil(obj) || obj.GetName() == "" {
		return nil, fault.Invalid.Errorf("the object is a %T; pass a whole one, with its name", obj)
	}
	kind, err := apiutil.GVKForObject(obj, w.Client.Scheme())
	if err != nil {
		return nil, fault.Invalid.Errorf("finding the kind of %.260q: %w", obj.GetName(), err)
	}
	e := &edit{obj: obj}
	if e.child, err = w.child(owner, kind, obj); err != nil {
		return nil, err
	}
	e.passed = e.blank()
	assign(e.passed, obj)
	return e, e.fail(normalize(e.passed))
}

func (e *edit) run(ctx context.Context) (controllerutil.OperationResult, error) {
	if cached := e.blank(); e.Cached(ctx, e.key, cached) {
		if changed, err := e.plan(cached); err == nil && !changed {
			return controllerutil.OperationResultNone, nil
		}
	}
	for range maxAttempts {
		stored := e.blank()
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
		if err == nil {
			return operation, nil
		} else if !lostRace(err, stored != nil) {
			return "", fmt.Errorf("%w%s", err, missingVerb(err, e.owner, "objects of this kind"))
		}
	}
	return "", fmt.Errorf("it has %w, %d times running", ErrStale, maxAttempts)
}

// plan makes obj what should be stored. stored is nil if nothing is.
func (e *edit) plan(stored client.Object) (changed bool, err error) {
	e.reset(stored)
	scheme := e.Client.Scheme()
	// Before mutate, which could make someone else's object look like ours.
	if _, err := ownership.SetInheritedDataAndOwnership(e.owner.Object, e.obj, scheme, e.options); err != nil {
		return false, err
	}
	if e.mutate != nil {
		if err := e.mutate(); err != nil {
			return false, err
		}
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
	// And after it, since it may have replaced the labels or the annotations.
	if stored != nil {
		e.obj.SetLabels(withReserved(e.obj.GetLabels(), stored.GetLabels()))
		e.obj.SetAnnotations(withReserved(e.obj.GetAnnotations(), stored.GetAnnotations()))
	}
	taken := e.options
	taken.Adopt = true
	if _, err := ownership.SetInheritedDataAndOwnership(e.owner.Object, e.obj, scheme, taken); err != nil {
		return false, err
	}
	e.lockTo(stored)
	return stored == nil || !equality.Semantic.DeepEqual(stored, e.obj), nil
}

// withReserved puts back the library's keys that next has lost. They hold the salt, and what other managers asked for.
func withReserved(next, stored map[string]string) map[string]string {
	for key, value := range stored {
		if _, kept := next[key]; !kept && strings.HasPrefix(key, record.Prefix) && key != record.TemplateRecord {
			next = labels.Merge(next, labels.Set{key: value})
		}
	}
	return next
}

// normalize leaves an unstructured object with only the types of decoded JSON, which alone can be copied and compared.
func normalize(obj client.Object) error {
	u, ok := obj.(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	if text, err := u.MarshalJSON(); err != nil || u.UnmarshalJSON(text) != nil {
		return fault.Invalid.Errorf("it has no kind, or holds a value that JSON cannot") // Their errors can quote it.
	}
	return nil
}

func (e *edit) reset(stored client.Object) {
	if stored != nil {
		assign(e.obj, stored.DeepCopyObject())
		return
	}
	assign(e.obj, e.passed.DeepCopyObject())
	e.obj.SetNamespace(e.key.Namespace)
	e.lockTo(nil)
}

// lockTo gives obj the identity of stored, or none.
func (e *edit) lockTo(stored metav1.Object) {
	if stored == nil {
		stored = &metav1.ObjectMeta{}
	}
	e.obj.SetUID(stored.GetUID())
	e.obj.SetResourceVersion(stored.GetResourceVersion())
	e.obj.SetCreationTimestamp(stored.GetCreationTimestamp())
}

func (e *edit) write(ctx context.Context, stored client.Object) (controllerutil.OperationResult, error) {
	if stored == nil {
		return controllerutil.OperationResultCreated, e.Create(ctx, e.obj)
	}
	err := e.Update(ctx, stored, e.obj)
	if e.obj.GetResourceVersion() == stored.GetResourceVersion() { // The server has put its defaults back.
		return controllerutil.OperationResultNone, err
	}
	return controllerutil.OperationResultUpdated, err
}

func (e *edit) blank() client.Object {
	blank := reflect.New(reflect.TypeOf(e.obj).Elem()).Interface().(client.Object)
	if _, ok := blank.(runtime.Unstructured); ok {
		blank.GetObjectKind().SetGroupVersionKind(e.kind)
	}
	return blank
}

// assign is *to = *from.
func assign(to, from runtime.Object) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }
