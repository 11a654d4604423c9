package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/quiet"
	"github.com/secretkit/secretkit/internal/record"
)

// ErrMarkRefused means that the owner cannot be annotated, and that a prompt retry will not help.
var ErrMarkRefused = errors.New("it cannot be annotated")

// maxMarkedSize leaves a quarter of the owner's annotations to others, such as kubectl apply.
const maxMarkedSize = validation.TotalAnnotationSizeLimitB * 3 / 4

// AddMark puts the mark on the owner, provided that its spec is the caller's, and returns its new
// resourceVersion. It removes the annotations in former, and those that the owner got as a copy
// of another. The error is a conflict if the owner has changed since.
func (c *OwnerCheck) AddMark(ctx context.Context, key string, m issued.Mark, former []string) (string, error) {
	// An old spec may name a Secret that Prune has just forgotten.
	if err := c.Require(ctx, own.SameSpec); err != nil {
		return "", err
	}
	value := m.String()
	changes := map[string]*string{}
	size := len(key) + len(value)
	for k, v := range c.now.Annotations {
		if _, ours := issued.Parse(&c.Owner, v); !ours && strings.HasPrefix(k, record.IssuedPrefix) || slices.Contains(former, k) {
			changes[k] = nil
		} else if k != key {
			size += len(k) + len(v)
		}
	}
	if size > maxMarkedSize {
		return "", fmt.Errorf("owner %s: %w: its annotations would have %d bytes", c.Owner, ErrMarkRefused, size)
	}
	changes[key] = &value
	stored, err := c.patch(ctx, changes)
	if err != nil {
		return "", err
	}
	if stored.Annotations[key] != value {
		return "", fmt.Errorf("owner %s: %w: a mutating webhook drops %s", c.Owner, ErrMarkRefused, key)
	}
	return stored.ResourceVersion, nil
}

// RemoveMarks removes those of the annotations that the owner has, provided that its spec is the
// caller's. It leaves an owner that is gone or being deleted alone.
func (c *OwnerCheck) RemoveMarks(ctx context.Context, keys ...string) error {
	now, err := c.ReadAlive(ctx)
	if now == nil {
		return err
	}
	changes := map[string]*string{}
	for _, key := range keys {
		if metav1.HasAnnotation(now.ObjectMeta, key) {
			changes[key] = nil
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := c.Require(ctx, own.SameSpec); err != nil {
		return err
	}
	_, err = c.patch(ctx, changes)
	if apierrors.IsConflict(err) {
		return fmt.Errorf("owner %s %w", c.Owner, fault.ErrStale)
	}
	return err
}

// patch changes the annotations of exactly the version that c has read, and returns the owner as
// stored.
func (c *OwnerCheck) patch(ctx context.Context, changes map[string]*string) (*metav1.PartialObjectMetadata, error) {
	type meta struct {
		UID             types.UID          `json:"uid,omitempty"`
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	}
	body, err := json.Marshal(map[string]meta{"metadata": {c.now.UID, c.now.ResourceVersion, changes}})
	if err != nil {
		return nil, err
	}
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: c.Owner.Namespace, Name: c.Owner.Name}}
	target.SetGroupVersionKind(c.Owner.Kind)
	switch err := About(c.Owner.Name, c.home.Client.Patch(quiet.Context(ctx), target, client.RawPatch(types.MergePatchType, body))); {
	case err == nil:
		return target, nil
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s: %w", c.Owner, fault.ErrOwnerGone)
	case isRefusal(err):
		return nil, fmt.Errorf(`owner %s: %w; the role needs the verb "patch" on it, and webhooks have to allow that: %w`, c.Owner, ErrMarkRefused, err)
	default:
		return nil, fmt.Errorf("annotating owner %s: %w", c.Owner, err)
	}
}

// isRefusal includes a webhook that cannot be reached, which may be waiting for the very
// certificate that is being written. A webhook chooses its own status code.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err) ||
		strings.Contains(err.Error(), `webhook "`)
}
