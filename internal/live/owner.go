package live

import (
	"context"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/quiet"
)

// An OwnerCheck compares the caller's copy of an owner with the API server's. It reads the owner
// at most once, so make a new one after each read of the object that is to be written.
type OwnerCheck struct {
	Owner own.Owner
	home  Secrets
	// OnlyMarked, if set, reports whether a resourceVersion is known to differ from the caller's
	// only in the issued annotations. The caller's copy may have been modified in memory, so this
	// knows better than a comparison.
	OnlyMarked func(version string) bool

	done bool
	now  *metav1.PartialObjectMetadata
	// These are true if the owner, or its spec, is the same although the library has annotated it.
	same, sameSpec bool
}

// Identify validates an owner of the objects that s writes.
func (s Secrets) Identify(owner client.Object) (own.Owner, error) {
	id, err := own.Identify(owner, s.Home().Client.Scheme())
	if r := s.remote(); r != nil && err == nil {
		id.Owner = id.AwayFrom(r.homeName)
		id.Cluster = r.name
	}
	return id, err
}

// CheckOwner returns a check that has read nothing yet.
func (s Secrets) CheckOwner(owner own.Owner) *OwnerCheck {
	return &OwnerCheck{Owner: owner, home: s.Home()}
}

// Require returns an error unless the owner is as needed: ErrOwnerGone if it is gone or being
// deleted, and ErrStale if it has changed. It makes no request if nothing is needed.
func (c *OwnerCheck) Require(ctx context.Context, need own.Need) error {
	if need == 0 {
		return nil
	}
	now, err := c.Read(ctx)
	switch {
	case err != nil:
		return err
	case now == nil || now.UID != c.Owner.UID:
		return c.goneError()
	case need&(own.Alive|own.SameVersion) != 0 && now.DeletionTimestamp != nil:
		return fmt.Errorf("%s: %w", c.Owner, fault.ErrOwnerGone)
	case need&own.SameVersion != 0 && !c.hasSameVersion(), need&own.SameSpec != 0 && !c.hasSameSpec():
		return fmt.Errorf("owner %s %w", c.Owner, fault.ErrStale)
	}
	return nil
}

func (c *OwnerCheck) hasSameVersion() bool {
	return c.same || c.now.ResourceVersion == c.Owner.Object.GetResourceVersion()
}

func (c *OwnerCheck) hasSameSpec() bool {
	was, now := c.Owner.Object, c.now
	switch {
	case c.sameSpec || c.hasSameVersion() || was.GetResourceVersion() == "":
		return true
	case now.Generation == 0 || now.Generation != was.GetGeneration():
		return false
	}
	return maps.Equal(now.Labels, was.GetLabels()) && maps.Equal(withoutIssued(now.Annotations), withoutIssued(was.GetAnnotations()))
}

func (c *OwnerCheck) goneError() error {
	switch {
	case c.now != nil && c.Owner.UID == "":
		return fault.Invalid.Errorf("owner %s has no UID; pass it as read from the cluster", c.Owner)
	case c.Owner.Object.GetDeletionTimestamp() != nil:
		return fmt.Errorf("%s: %w", c.Owner, fault.ErrOwnerGone)
	}
	// An owner that was deleted a moment ago looks the same as one in another cluster. The
	// second has to be reported and retried. For the first that does no harm, since it has no
	// status left to write, and the retry does not find it.
	return fault.Preconditions.Errorf("%s: %w, or it is in another cluster than the Writer's clients; to write there, use Writer.In", c.Owner, fault.ErrOwnerGone)
}

// HasRead reports whether the owner has been read.
func (c *OwnerCheck) HasRead() bool { return c.done }

// Read returns the metadata of the object that has the owner's name, or nil if there is none.
func (c *OwnerCheck) Read(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
	if !c.done {
		now, err := c.fetch(ctx)
		if err != nil {
			return nil, err
		}
		c.now = now
		c.done = true
	}
	return c.now, nil
}

// ReadAlive is like Read, and returns nil too for a successor, or an owner that is being deleted.
func (c *OwnerCheck) ReadAlive(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
	now, err := c.Read(ctx)
	if now == nil || now.UID != c.Owner.UID || now.DeletionTimestamp != nil {
		return nil, err
	}
	return now, nil
}

// fetch reads the owner's metadata. If the library has annotated the owner since the caller read
// it, the resourceVersion no longer tells whether anything else has changed. fetch then makes a
// second request, for the whole owner.
func (c *OwnerCheck) fetch(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
	now := &metav1.PartialObjectMetadata{}
	if found, err := c.get(ctx, now); !found {
		return nil, err
	}
	if !c.isAnnotatedSince(now) {
		return now, nil
	}
	if c.OnlyMarked != nil && c.OnlyMarked(now.ResourceVersion) {
		c.same, c.sameSpec = true, true
		return now, nil
	}
	whole := reflect.New(reflect.TypeOf(c.Owner.Object).Elem()).Interface().(client.Object)
	if found, err := c.get(ctx, whole); !found {
		return nil, err
	}
	now.ObjectMeta = meta.AsPartialObjectMetadata(whole).ObjectMeta
	c.same, c.sameSpec = compareContent(c.Owner.Object, whole)
	return now, nil
}

func (c *OwnerCheck) get(ctx context.Context, blank client.Object) (found bool, _ error) {
	o := &c.Owner
	blank.GetObjectKind().SetGroupVersionKind(o.Kind)
	err := c.home.Live.Get(quiet.Context(ctx), client.ObjectKey{Namespace: o.Namespace, Name: o.Name}, blank)
	if err != nil && !isAbsent(err, o.Name) {
		return false, fmt.Errorf("reading owner %s: %w", o, About(o.Name, err))
	}
	return err == nil, nil
}

// isAnnotatedSince reports whether now is a later version of the caller's copy, with other
// issued annotations.
func (c *OwnerCheck) isAnnotatedSince(now *metav1.PartialObjectMetadata) bool {
	was := c.Owner.Object
	if was == nil || now.UID != c.Owner.UID || now.ResourceVersion == was.GetResourceVersion() {
		return false
	}
	return issuedDiffer(was.GetAnnotations(), now.Annotations) || issuedDiffer(now.Annotations, was.GetAnnotations())
}
