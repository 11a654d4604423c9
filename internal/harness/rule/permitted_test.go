package rule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/secretkit/secretkit/internal/harness/role"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// lacking gives the operator a role with all but some verbs.
func lacking(verbs ...string) func(*Case) {
	granted := slices.DeleteFunc([]string{"get", "list", "watch", "create", "update", "patch", "delete"}, func(verb string) bool { return slices.Contains(verbs, verb) })
	rules := []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: granted}}
	return func(c *Case) { c.Role = role.Manifests{Roles: []rbacv1.Role{{Rules: rules}}}.Role() }
}

// asks makes a request that the role lacks, and then calls allowed or refused.
func asks(name, verb string, informer bool, allowed, refused func(*run)) situation {
	return situation{
		name: name, with: lacking(verb), findings: "permitted:secrets:" + verb,
		script: func(r *run) {
			newSecretValue(r)
			r.add(trace.Denied{Request: role.Request{Verb: verb, GroupResource: corev1.Resource("secrets")}, Object: auth, Informer: informer})
			if r.plan.Enforced {
				refused(r)
			} else {
				allowed(r)
			}
		},
	}
}

func idles(*run)         {}
func isForbidden(r *run) { r.keepsFailing("forbidden") }

var _ = table(missingPermissions, []situation{
	asks("its cache cannot list", "list", true, idles, isForbidden),
	asks("its cache cannot watch, and keeps listing", "watch", true, idles, idles),
	asks("it drops the error of a delete", "delete", false, func(r *run) { r.remove(auth) }, idles),
	asks("it may not patch", "patch", false, stores("host", "db"), stores("host", "db")).dismissed("does-without", "updates instead"),
	asks("it probes", "list", false, idles, idles).dismissed("does-without", "needs no answer"),
	asks("its cache cannot list, and it reads live", "list", true, idles, idles).noted("reads-live-instead"),
})
