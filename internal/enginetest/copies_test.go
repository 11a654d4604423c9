package enginetest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
)

func namespaces(t *testing.T, n int) (names []string) {
	for range n {
		names = append(names, shared.Get(t).Namespace(t))
	}
	slices.Sort(names)
	return names
}

// copies returns the token in each namespace that has a copy.
func (c *copying) copies() pairs {
	c.t.Helper()
	var list corev1.SecretList
	must(c.t, c.api.List(ctx, &list, client.MatchingLabels{ownership.Label: string(c.owner.UID)}, client.MatchingFields{"metadata.name": c.name}))
	tokens := pairs{}
	for _, s := range list.Items {
		tokens[s.Namespace] = string(s.Data["token"])
	}
	return tokens
}

func (c *copying) copyTo(namespaces ...string) error {
	_, err := c.EnsureCopies(ctx, c.owner, c.want, namespaces)
	return err
}

func TestCopiesAreInExactlyTheListedNamespaces(t *testing.T) {
	t.Parallel()
	fresh, all := copyingWorlds(t), namespaces(t, 3)
	rapid.Check(t, func(t *rapid.T) {
		c := fresh(t)
		other := c.want
		other.Name += "-other"
		_, err := c.EnsureCopies(ctx, c.owner, other, all[:1])
		must(t, err)
		other.Name, other.Ownership.Family = c.name, "others"
		_, err = c.EnsureCopies(ctx, c.owner, other, []string{c.owner.Namespace})
		must(t, err)
		for _, token := range []string{"a", "b", "c"} {
			listed := rapid.SliceOfN(rapid.SampledFrom(append([]string{"", " " + all[0], c.want.From.Namespace}, all...)), 0, 5).Draw(t, "namespaces")
			want := pairs{}
			for _, namespace := range listed {
				if namespace = strings.TrimSpace(namespace); slices.Contains(all, namespace) {
					want[namespace] = token
				}
			}
			c.putSource("", pairs{"token": token})
			results, err := c.EnsureCopies(ctx, c.owner, c.want, listed)
			must(t, err)
			same(t, "results", slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(results)))
			_, err = c.Cleaner().Prune(ctx, c.owner, ownership.PruneOptions{})
			must(t, err)
			want[c.owner.Namespace] = "first"
			same(t, "copies", want, c.copies())
		}
		must(t, c.api.Get(ctx, client.ObjectKey{Namespace: all[0], Name: c.name + "-other"}, &corev1.Secret{}))
	})
}

func TestOneNamespaceDoesNotStopTheOtherCopies(t *testing.T) {
	t.Parallel()
	c, all := newCopying(t), namespaces(t, 4)
	taken, ending, left, fine := all[0], all[1], all[2], all[3]
	must(t, c.copyTo(left))
	must(t, c.api.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: taken, Name: c.name}}))
	must(t, c.api.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ending}}))
	must(t, c.copyTo(ending, left))

	absent := strings.Split("a,b,c,d,e,f,g,h,i,j,k,l", ",")
	err := c.copyTo(append(absent, taken, fine)...)
	hasReason(t, outcome.ReasonPreconditionsNotMet, `namespaces "a" not found`, err)
	hasReason(t, outcome.ReasonPreconditionsNotMet, "and 2 more", err)
	fails(t, ownership.ErrUnowned, err)
	same(t, "copies", pairs{fine: "first"}, c.copies())

	c.putSource("", pairs{"token": "second"})
	hasReason(t, outcome.ReasonInvalidInput, "invalid namespace", c.copyTo("Shop", fine))
	same(t, "copies", pairs{fine: "second"}, c.copies())

	c.deleteSource()
	must(t, c.copyTo())
	same(t, "copies", nil, c.copies())
}

func TestCopiesStayUnlessTheListAndTheSourceAreSound(t *testing.T) {
	t.Parallel()
	fresh, all := copyingWorlds(t), namespaces(t, 2)
	for name, tc := range map[string]struct {
		spoil        func(*copying)
		also         string
		reason, text string
	}{
		"a name is invalid":    {spoil: func(*copying) {}, also: "Shop", reason: outcome.ReasonInvalidInput, text: `invalid namespace "Shop"`},
		"Namespace is set too": {spoil: func(c *copying) { c.want.Namespace = all[0] }, reason: outcome.ReasonInvalidInput, text: "only for EnsureCopy"},
		"the source is gone":   {spoil: (*copying).deleteSource, reason: outcome.ReasonPreconditionsNotMet, text: "does not exist"},
		"the list is from an old spec": {reason: outcome.ReasonStale, spoil: func(c *copying) {
			old := c.owner
			c.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"a": "b"} })
			c.owner = old
		}},
		"they are retained": {reason: outcome.ReasonReconciled, spoil: func(c *copying) {
			c.want.Ownership.Retain = true
			must(c.t, c.copyTo(all...))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			must(t, c.copyTo(all...))
			tc.spoil(c)
			hasReason(t, tc.reason, tc.text, c.copyTo(all[0], tc.also))
			same(t, "copies", pairs{all[0]: "first", all[1]: "first"}, c.copies())
		})
	}
}

func TestCopiesGoEvenIfTheCacheLeavesThemOut(t *testing.T) {
	t.Parallel()
	fresh, all := copyingWorlds(t), namespaces(t, 3)
	for _, answer := range []error{nil, &cache.ErrCacheNotStarted{}} {
		c := fresh(t)
		c.Writer = &secretkit.Writer{Live: c.api, Client: interceptor.NewClient(c.api, interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return answer },
		})}
		must(t, c.copyTo(all...))
		must(t, c.copyTo(all[:2]...))
		same(t, "copies", pairs{all[0]: "first", all[1]: "first"}, c.copies())
		c.withdraw()
		hasReason(t, outcome.ReasonPreconditionsNotMet, "is not shared", c.copyTo(all[0]))
		same(t, "copies", nil, c.copies())
	}
}

func TestRetainedCopyOutlivesTheListAndNotItsConsent(t *testing.T) {
	t.Parallel()
	c := newCopying(t)
	c.want.Ownership.Retain = true
	must(t, c.copyTo(c.owner.Namespace))
	must(t, c.copyTo())
	same(t, "the copy exists", true, c.exists())
	c.withdraw()
	must(t, c.copyTo())
	same(t, "the copy exists after the withdrawal", false, c.exists())
}
