package secretkit

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
)

// A child is an owner's object of any kind. EnsureObject and OwnConfig both start from one.
type child struct {
	live.Objects
	owner live.Owner
	kind  schema.GroupVersionKind
	key   client.ObjectKey
}

func (w *Writer) child(owner client.Object, kind schema.GroupVersionKind, obj client.Object) (child, error) {
	c := child{Objects: live.Objects{Client: w.Client, Live: w.Live}, kind: kind, key: client.ObjectKeyFromObject(obj)}
	var err error
	if c.owner, err = live.Identify(owner, w.Client.Scheme()); err != nil {
		return c, c.fail(err)
	}
	if c.key.Namespace == "" {
		// For a kind that is not served, the first read says so.
		if namespaced, _ := w.Client.IsObjectNamespaced(obj); namespaced {
			c.key.Namespace = c.owner.Namespace
		}
	}
	return c, nil
}

// authorize checks the live owner, once the object has been read live. stored is nil if that is absent.
func (c *child) authorize(ctx context.Context, stored, next metav1.Object) error {
	owner := ownerCheck{Owner: c.owner, reader: c.Live}
	var was record.Record
	if stored != nil {
		was, _ = record.Read(stored) // It has been read to set the owner.
	}
	is, _ := record.Read(next)
	if was.Retained() && !is.Retained() {
		return owner.latest(ctx)
	}
	if stored == nil || !was.Describes(stored) || was.Owner != is.Owner ||
		metav1.IsControlledBy(next, c.owner.Object) && !metav1.IsControlledBy(stored, c.owner.Object) {
		if err := owner.alive(ctx); err != nil {
			return err
		}
	}
	return owner.current(ctx)
}

func (c *child) String() string {
	return strings.ToLower(c.kind.Kind) + " " + strings.TrimPrefix(c.key.String(), "/")
}

// fail names the object in an error. Nil stays nil.
func (c *child) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.330s: %w", c.String(), err)
}
