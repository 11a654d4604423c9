package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// anySecret is an index value of every referrer that has at least one reference. It has no
// slash, so it cannot collide with a Secret's namespace/name.
const anySecret = "*"

// indexCount numbers the index fields, so that two sources for one kind do not collide.
var indexCount atomic.Int64

// An index finds the referrers of a Secret. It is a field index on the referrers' informer,
// which updates it before any handler runs. An index that a handler maintained could still
// lack a reference after a reconcile had read the Secret, and would then miss a change.
type index struct {
	cache cache.Cache
	field string
	kind  string
	list  client.ObjectList // empty
}

func newIndex(ctx context.Context, c cache.Cache, scheme *runtime.Scheme, referrer client.Object, refs func(client.Object) []client.ObjectKey) (*index, error) {
	gvk, err := apiutil.GVKForObject(referrer, scheme)
	if err != nil {
		return nil, err
	}
	x := &index{cache: c, kind: gvk.Kind, field: fmt.Sprintf("secretkit.refs.%d", indexCount.Add(1))}
	gvk.Kind += "List"
	switch referrer.(type) {
	case *unstructured.Unstructured:
		x.list = &unstructured.UnstructuredList{}
	case *metav1.PartialObjectMetadata:
		x.list = &metav1.PartialObjectMetadataList{}
	default:
		list, _ := scheme.New(gvk) // nil on error
		var ok bool
		if x.list, ok = list.(client.ObjectList); !ok {
			return nil, fmt.Errorf("the scheme has no list type %s", gvk.Kind)
		}
	}
	x.list.GetObjectKind().SetGroupVersionKind(gvk)

	return x, c.IndexField(ctx, referrer, x.field, func(obj client.Object) []string {
		var values []string
		for _, key := range refs(obj) {
			if key.Name != "" {
				key.Namespace = cmp.Or(key.Namespace, obj.GetNamespace())
				values = append(values, key.String())
			}
		}
		if len(values) > 0 {
			values = append(values, anySecret)
		}
		return values
	})
}

// each visits the referrers indexed under value, which is a Secret's key or anySecret. The
// objects belong to the cache, so visit must not change them.
func (x *index) each(ctx context.Context, value string, visit func(client.Object)) error {
	list := emptyLike(x.list)
	if err := x.cache.List(ctx, list, client.MatchingFields{x.field: value}, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("finding each %s that refers to a Secret: %w", x.kind, err)
	}
	return meta.EachListItem(list, func(obj runtime.Object) error {
		visit(obj.(client.Object))
		return nil
	})
}
