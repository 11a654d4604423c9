package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// plainPath matches only paths that no client, proxy or server would decode or normalize into
// another path. The CRD has the same rule, but the installed CRD may be out of date.
var plainPath = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)*$`)

// storePath returns a path inside the folder of the Push's namespace.
func (p *Push) storePath() (string, error) {
	if !plainPath.MatchString(p.Spec.Path) {
		return "", outcome.InvalidInput(fmt.Errorf(
			`spec.path %.80q: want names of letters, digits and "_.-" that start with neither "." nor "-", joined by "/"`, p.Spec.Path))
	}
	return p.Namespace + "/" + p.Spec.Path, nil
}

// deletes reports whether the deletion policy is Delete.
func (p *Push) deletes() (bool, error) {
	switch strings.ToLower(strings.TrimSpace(p.Spec.DeletionPolicy)) {
	case "", "retain":
		return false, nil
	case "delete":
		return true, nil
	}
	return false, outcome.InvalidInput(fmt.Errorf("unknown deletion policy %.40q; use Retain or Delete", p.Spec.DeletionPolicy))
}

// entries declares the keys to push.
func (p *Push) entries(ctx context.Context, live client.Reader) ([]policy.Entry, error) {
	switch generate := p.Spec.Generate; {
	case (generate == nil) == (p.Spec.Secret == nil):
		return nil, outcome.InvalidInput(errors.New("set exactly one of spec.generate and spec.secret"))
	case generate == nil:
		return p.secretEntries(ctx, snapshot.New(live))
	default:
		return []policy.Entry{{
			Key:      cmp.Or(generate.Key, "password"),
			Update:   p.Spec.UpdatePolicy,
			Generate: policy.Password(cmp.Or(generate.Length, 32)),
			When:     policy.Triggers{Token: policy.Text(p.Annotations[rotateAnnotation])},
		}}, nil
	}
}

// secretEntries takes the keys and their values from one version of the Secret.
func (p *Push) secretEntries(ctx context.Context, snap *snapshot.Reader) ([]policy.Entry, error) {
	// At verbosity 8 and above, client-go logs each response body to the context's logger.
	ctx = logr.NewContext(ctx, logr.Discard())
	name, keys := p.Spec.Secret.Name, p.Spec.Secret.Keys
	if len(keys) == 0 {
		secret := &corev1.Secret{}
		err := snap.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: name}, secret)
		if apierrors.IsNotFound(err) { // Do not wrap err, which client.IgnoreNotFound would drop.
			return nil, outcome.PreconditionsNotMet(fmt.Errorf("secret %s/%s not found; create it, or refer to another", p.Namespace, name))
		}
		if err != nil {
			return nil, err
		}
		keys = slices.Sorted(maps.Keys(secret.Data))
	}
	refs := make([]snapshot.Ref, len(keys))
	for i, key := range keys {
		refs[i] = snapshot.Ref{Name: name, Key: key}
	}
	values, err := snap.Read(ctx, p, refs, snapshot.ReadOptions{})
	if err != nil {
		return nil, err
	}
	entries := make([]policy.Entry, len(keys))
	for i, key := range keys {
		entries[i] = policy.Entry{Key: key, Update: p.Spec.UpdatePolicy, Value: policy.Text(string(values[i].Bytes()))}
	}
	return entries, nil
}

func sourceKeys(obj client.Object) []client.ObjectKey {
	if source := obj.(*Push).Spec.Secret; source != nil {
		return []client.ObjectKey{{Name: source.Name}}
	}
	return nil
}
