package main

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// These limit the work that one Revision can cause.
const (
	maxBytes   = 10 << 20
	maxObjects = 200
)

// A manifest is an object and the place that it came from. Messages name only the place,
// because the object is the content of a Secret.
type manifest struct {
	object *unstructured.Unstructured
	place  string
}

func sourceRefs(rev *Revision) []snapshot.Ref {
	var refs []snapshot.Ref
	for _, phase := range rev.Spec.Phases {
		for _, s := range phase.Sources {
			refs = append(refs, snapshot.Ref{Namespace: s.Namespace, Name: s.Name, Key: s.Key})
		}
	}
	return refs
}

func sourceKeys(obj client.Object) []client.ObjectKey {
	var keys []client.ObjectKey
	for _, ref := range sourceRefs(obj.(*Revision)) {
		keys = append(keys, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
	}
	return keys
}

// digestKey returns the random key of rev's digests, which it keeps in a Secret. Without a key,
// anyone who can read the status could test guesses of the content against a baseline.
func (r *Reconciler) digestKey(ctx context.Context, rev *Revision) ([]byte, error) {
	res, err := r.Secrets.Ensure(ctx, rev, secretkit.Secret{
		Name: metadata.Name(rev.Name + "-digest"), Data: []policy.Entry{policy.Once("key", policy.Password(32))},
	})
	return res.Data["key"], err
}

// load returns all of rev's manifests in order, and a digest of each phase.
// Both come from one read of each Secret.
func (r *Reconciler) load(ctx context.Context, rev *Revision, key []byte) ([]manifest, map[string]digest.Digest, error) {
	values, err := snapshot.New(r.Live).Read(ctx, rev, sourceRefs(rev), snapshot.ReadOptions{
		Immutable:   true,
		Allow:       func(secret client.ObjectKey) bool { return slices.Contains(r.SharedNamespaces, secret.Namespace) },
		Gunzip:      true,
		MaxUnpacked: maxBytes,
	})
	if err != nil {
		return nil, nil, err
	}
	var manifests []manifest
	digests := map[string]digest.Digest{}
	size := 0
	for _, phase := range rev.Spec.Phases {
		var objects []*unstructured.Unstructured
		for _, value := range values[:len(phase.Sources)] {
			// Check the total size too. MaxUnpacked does not count uncompressed or repeated
			// sources.
			size += len(value.Bytes())
			if size > maxBytes {
				return nil, nil, blocked("%s takes the sources past %d bytes", value, maxBytes)
			}
			decoded, err := value.Objects()
			if err != nil {
				return nil, nil, err
			}
			if len(manifests)+len(decoded) > maxObjects {
				return nil, nil, blocked("%s takes the Revision past %d objects", value, maxObjects)
			}
			for i, obj := range decoded {
				manifests = append(manifests, manifest{obj, fmt.Sprintf("manifest %d of %s", i+1, value)})
			}
			objects = append(objects, decoded...)
		}
		values = values[len(phase.Sources):]
		if digests[phase.Name], err = digest.KeyedObjects(key, objects); err != nil {
			return nil, nil, err
		}
	}
	return manifests, digests, admit(rev, manifests)
}

// blocked returns an error for a problem that can be fixed without editing the Revision, so
// the Revision is retried.
func blocked(format string, args ...any) error {
	return outcome.PreconditionsNotMet(fmt.Errorf(format, args...))
}
