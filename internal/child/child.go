// Package child gives objects of other kinds the guarantees of a Secret: the same rules of
// ownership, a live read before each write, and a check of the owner.
package child

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
)

// A child identifies an owned object of any kind. Ensure and OwnConfig share it.
type child struct {
	live.Objects
	owner own.Owner
	kind  schema.GroupVersionKind
	key   client.ObjectKey

	clusterScoped bool
}

func newChild(clients live.Objects, owner client.Object, kind schema.GroupVersionKind, obj client.Object) (child, error) {
	c := child{Objects: clients, kind: kind, key: client.ObjectKeyFromObject(obj)}
	var err error
	if c.owner, err = live.Secrets(clients).Identify(owner); err != nil {
		return c, c.wrapError(err)
	}
	if c.key.Namespace == "" {
		err = c.resolveNamespace(obj)
	}
	return c, c.wrapError(err)
}

// resolveNamespace defaults the namespace to the owner's, or drops it for a cluster-scoped kind.
// Looking up the scope is slow, so skip it if the cached object has a namespace.
func (c *child) resolveNamespace(obj client.Object) error {
	switch namespaced, err := c.Client.IsObjectNamespaced(obj); {
	case meta.IsNoMatchError(err): // The first read reports that the kind is not served.
	case err != nil:
		return fmt.Errorf("finding out whether it has a namespace: %w", err)
	case namespaced:
		c.key.Namespace = cmp.Or(c.key.Namespace, c.owner.Namespace)
	default:
		c.clusterScoped = true
		c.key.Namespace = "" // The API server ignores it too.
	}
	return nil
}

// authorize checks the owner against the API server. Call it after the live read of the
// object. stored is nil if the object does not exist.
func (c *child) authorize(ctx context.Context, stored, next metav1.Object) error {
	var was own.Object
	if stored != nil {
		was, _ = own.Parse(stored) // Setting the owner has already parsed it.
	}
	is, _ := own.Parse(next)
	need := own.SameSpec
	if c.owner.TakesOver(&was, &is) {
		need |= own.Alive
	}
	if own.EndsRetain(&was, &is) {
		need |= own.SameVersion
	}
	return live.Secrets(c.Objects).CheckOwner(c.owner).Require(ctx, need)
}

func (c *child) String() string {
	return strings.ToLower(c.kind.Kind) + " " + live.Secrets(c.Objects).Describe(c.key)
}

// wrapError adds the object's kind and name to err. It returns nil if err is nil.
func (c *child) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.600s: %w", c.String(), err)
}
