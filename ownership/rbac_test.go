package ownership_test

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

// A grant is one verb on one resource.
type grant struct {
	there                 bool // in the second cluster
	group, resource, verb string
}

// documentedRoles returns each row of the table under a heading of docs/reference/rbac.md.
func documentedRoles(t *testing.T, heading string, columns []grant) map[string][]grant {
	text, err := os.ReadFile("../docs/reference/rbac.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	_, table, _ := strings.Cut(section, "|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	roles := map[string][]grant{}
	for line := range strings.Lines(table) {
		cells := strings.Split(line, "|")
		feature := strings.TrimSpace(cells[1])
		for i, column := range columns {
			for _, column.verb = range regexp.MustCompile(`[a-z]+`).FindAllString(cells[i+2], -1) {
				roles[feature] = append(roles[feature], column)
			}
		}
		if strings.Contains(line, "list†") {
			for _, resource := range []string{"apps/replicasets", "apps/statefulsets", "apps/daemonsets", "apps/controllerrevisions", "batch/jobs", "batch/cronjobs"} {
				group, resource, _ := strings.Cut(resource, "/")
				roles[feature] = append(roles[feature], grant{group: group, resource: resource, verb: "list"})
			}
		}
	}
	return roles
}

// attempt uses a feature with exactly these grants.
func attempt(t *testing.T, use func(*trial) error, grants []grant) (refused bool, err error) {
	w := newWorld(t)
	ctx, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
	defer cancel()
	var forbidden atomic.Bool
	newUser := func(there bool) *rest.Config {
		var role rbacv1.Role
		for _, g := range grants {
			if g.there == there {
				role.Rules = append(role.Rules, rule(g.group, g.resource, g.verb))
			}
		}
		return tap(w.plane.As(t, role), func(_ *http.Request, status int) {
			if status == http.StatusForbidden {
				forbidden.Store(true)
				cancel()
			}
		})
	}
	config := newUser(false)
	user := w.client(config)
	err = use(&trial{w, t, ctx, config, user, &secretkit.Writer{Client: user, Live: user}, w.owner("app"), func() *rest.Config { return newUser(true) }})
	return forbidden.Load(), err
}

func TestDocumentedVerbsAreEnoughAndAllNeeded(t *testing.T) {
	checkRoles(t, features, documentedRoles(t, "Verbs for each feature", []grant{
		{resource: "secrets"}, {resource: "configmaps"}, {resource: "configmaps/finalizers"},
		{group: "events.k8s.io", resource: "events"}, {resource: "pods"}, {group: "apps", resource: "deployments"},
	}))
}

func TestDocumentedVerbsForASecondClusterAreEnoughAndAllNeeded(t *testing.T) {
	checkRoles(t, secondClusterFeatures, documentedRoles(t, "A second cluster", []grant{
		{resource: "secrets"}, {resource: "configmaps"},
		{there: true, resource: "secrets"}, {there: true, resource: "pods"}, {there: true, group: "apps", resource: "deployments"},
	}))
}

func checkRoles(t *testing.T, uses map[string]func(*trial) error, roles map[string][]grant) {
	(&world{t: t}).equal("documented features", sortedKeys(roles), sortedKeys(uses))
	for feature, grants := range roles {
		t.Run(feature, func(t *testing.T) {
			if refused, err := attempt(t, uses[feature], grants); refused || err != nil {
				t.Fatalf("with the documented verbs: refused %v, error %v", refused, err)
			}
			for i, without := range grants {
				// An informer lists only where the server cannot stream the list in a watch.
				if without.verb == "list" && slices.Contains(grants, grant{without.there, without.group, without.resource, "watch"}) {
					continue
				}
				if refused, _ := attempt(t, uses[feature], slices.Delete(slices.Clone(grants), i, i+1)); !refused {
					t.Errorf("%+v is documented, and not needed", without)
				}
			}
		})
	}
}

func TestOwnerReferenceRefusalNamesTheMissingVerb(t *testing.T) {
	for want, rules := range map[string][]rbacv1.PolicyRule{
		`"delete" on secrets`: {rule("", "secrets", "get", "update"), rule("", "configmaps/finalizers", "update")},
		`"update" on the finalizers subresource of ConfigMap`: {rule("", "secrets", "get", "update", "delete")},
	} {
		w := newWorld(t)
		before := w.copyTo(&corev1.Secret{}, w.home, "app")
		user := w.client(w.plane.As(t, rbacv1.Role{Rules: append(rules, rule("", "configmaps", "get"))}))
		writer := secretkit.Writer{Client: user, Live: user}
		_, err := writer.Ensure(w.ctx, w.owner("app"), withPassword(w.home, "app", ownership.Options{Adopt: true}))
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want Forbidden with %s", err, want)
		}
		w.equal("version", w.get(w.home, "app").ResourceVersion, before.ResourceVersion)
	}
}
