package write

import (
	"cmp"
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/rollout"
)

// A survey holds what was listed for an owner in one namespace, so that all calls to
// EnsureVersioned in a reconcile share one set of lists. The second call for a head starts a
// new survey, so a call never sees lists from before the previous call for its head.
//
// A survey only suggests what to look at and what to keep. Nothing is deleted on its word.
type survey struct {
	sync.Mutex
	served   sets.Set[headID]
	versions map[string][]foundVersion // by the name of the head, newest first
	inUse    sets.Set[string]          // nil until a call asks

	// These outlast the lists.
	refusal  error             // the role may not find out what is in use
	reported map[headID]string // the newest version of unknown use that was reported
}

// A headID identifies one manager's list of versions.
type headID struct{ name, manager string }

type foundVersion struct {
	name   string
	record record.Record
}

// versionsOf returns the cached versions of a head, newest first. Without permission to list
// Secrets, it returns none. Call it once in each call to EnsureVersioned.
func (s *survey) versionsOf(ctx context.Context, t *Target, head headID) []foundVersion {
	s.Lock()
	defer s.Unlock()
	if s.served == nil || s.served.Has(head) {
		secrets, _ := t.CachedOf(ctx, &t.Owner, t.key.Namespace)
		s.served = sets.New[headID]()
		s.versions = versionsByHead(secrets)
		s.inUse = nil
	}
	s.served.Insert(head)
	return s.versions[head.name]
}

func versionsByHead(secrets []corev1.Secret) map[string][]foundVersion {
	// Creation times have a resolution of one second, so break ties by resourceVersion.
	slices.SortFunc(secrets, func(a, b corev1.Secret) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time),
			cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)), cmp.Compare(b.ResourceVersion, a.ResourceVersion))
	})
	versions := map[string][]foundVersion{}
	for i := range secrets {
		s := &secrets[i]
		if rec, _ := record.Read(s); rec.VersionOf != "" && rec.Describes(s) && s.DeletionTimestamp == nil {
			versions[rec.VersionOf] = append(versions[rec.VersionOf], foundVersion{s.Name, rec})
		}
	}
	return versions
}

// isInUse reports whether a pod has the Secret or may start with it. The answer false always
// comes from lists that this call made.
func (s *survey) isInUse(ctx context.Context, t *Target, name string) (bool, error) {
	s.Lock()
	defer s.Unlock()
	if s.inUse.Has(name) {
		return true, nil
	}
	if s.refusal != nil {
		return false, s.refusal
	}
	inUse, err := rollout.SecretsInUse(ctx, t.Live, t.key.Namespace)
	if apierrors.IsForbidden(err) {
		s.refusal = err
	}
	s.inUse = inUse
	return inUse.Has(name), err
}

// isNews reports whether a version of unknown use has yet to be reported.
func (s *survey) isNews(head headID, name string) bool {
	s.Lock()
	defer s.Unlock()
	if s.reported == nil {
		s.reported = map[headID]string{}
	}
	news := s.reported[head] != name
	s.reported[head] = name
	return news
}
