package issued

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

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/quiet"
	"github.com/secretkit/secretkit/internal/record"
)

// ErrRefused means that the owner cannot be annotated, and that a prompt retry will not help.
var ErrRefused = errors.New("it cannot be annotated")

// maxSize leaves a quarter of the owner's annotations to others, such as kubectl apply.
const maxSize = validation.TotalAnnotationSizeLimitB * 3 / 4

// Add puts the mark on the owner, and returns the owner's new resourceVersion. It removes the
// annotations in former, and those that the owner got as a copy of another. now is a live read
// of the owner. The error is a conflict if that has changed since.
func Add(ctx context.Context, c client.Writer, owner live.Owner, now *metav1.PartialObjectMetadata, key string, m Mark, former []string) (string, error) {
	value := m.String()
	changes := map[string]*string{}
	size := len(key) + len(value)
	for k, v := range now.Annotations {
		if _, own := Parse(owner.Owner, v); !own && strings.HasPrefix(k, record.IssuedPrefix) || slices.Contains(former, k) {
			changes[k] = nil
		} else if k != key {
			size += len(k) + len(v)
		}
	}
	if size > maxSize {
		return "", fmt.Errorf("owner %s: %w: its annotations would have %d bytes", owner.Owner, ErrRefused, size)
	}
	changes[key] = &value
	stored, err := patch(ctx, c, owner, now, changes)
	if err != nil {
		return "", err
	}
	if stored.Annotations[key] != value {
		return "", fmt.Errorf("owner %s: %w: a mutating webhook drops %s", owner.Owner, ErrRefused, key)
	}
	return stored.ResourceVersion, nil
}

// Remove removes those of the annotations that the owner has. It leaves an owner that is gone
// or being deleted alone. now is a live read of the owner, or nil.
func Remove(ctx context.Context, c client.Writer, owner live.Owner, now *metav1.PartialObjectMetadata, keys ...string) error {
	if now == nil || now.UID != owner.UID || now.DeletionTimestamp != nil {
		return nil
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
	_, err := patch(ctx, c, owner, now, changes)
	if apierrors.IsConflict(err) {
		return fmt.Errorf("owner %s %w", owner.Owner, live.ErrStale)
	}
	return err
}

// patch changes the annotations of exactly the version now, and returns the owner as stored.
func patch(ctx context.Context, c client.Writer, owner live.Owner, now *metav1.PartialObjectMetadata, changes map[string]*string) (*metav1.PartialObjectMetadata, error) {
	type meta struct {
		UID             types.UID          `json:"uid,omitempty"`
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	}
	body, err := json.Marshal(map[string]meta{"metadata": {now.UID, now.ResourceVersion, changes}})
	if err != nil {
		return nil, err
	}
	target := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name}}
	target.SetGroupVersionKind(owner.Kind)
	switch err := live.About(owner.Name, c.Patch(quiet.Context(ctx), target, client.RawPatch(types.MergePatchType, body))); {
	case err == nil:
		return target, nil
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%s: %w", owner.Owner, live.ErrOwnerGone)
	case isRefusal(err):
		return nil, fmt.Errorf(`owner %s: %w; the role needs the verb "patch" on it, and webhooks have to allow that: %w`, owner.Owner, ErrRefused, err)
	default:
		return nil, fmt.Errorf("annotating owner %s: %w", owner.Owner, err)
	}
}

// isRefusal includes a webhook that cannot be reached, which may be waiting for the very
// certificate that is being written. A webhook chooses its own status code.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err) ||
		strings.Contains(err.Error(), `webhook "`)
}
