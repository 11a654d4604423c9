package metadata

import (
	"strings"

	"github.com/secretkit/secretkit/internal/glob"
	"github.com/secretkit/secretkit/internal/record"
)

// A class says whether a key may be inherited or set. docs/reference/metadata.md lists the keys.
type class int

const (
	ordinary   class = iota
	tracking         // tells another tool that it may prune, fill or copy the object
	restricted       // makes another controller put data into a Secret, or copy it out
	payload          // holds a whole object
	reserved         // the library's own
)

// specialKeys lists the keys that are not ordinary. The first matching pattern applies.
var specialKeys = []struct {
	class    class
	patterns []string
}{
	{restricted, []string{record.SharedWith}},
	{reserved, []string{record.Prefix + "*"}},
	{payload, []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
		"kopf.zalando.org/last-handled-configuration", "metacontroller.k8s.io/last-applied-configuration",
		"*.oam.dev/last-applied-configuration",
	}},
	{restricted, []string{
		"kubernetes.io/service-account.*",
		"replicator.v1.mittwald.de/*", "reflector.v1.k8s.emberstack.com/*", "reflector.havulv.io/*",
		"kubed.appscode.com/*", "replizieren.dev/*", "propagate.hnc.x-k8s.io/*",
	}},
	{tracking, []string{
		"app.kubernetes.io/instance", "app.kubernetes.io/managed-by",
		"argocd.argoproj.io/*", "*.toolkit.fluxcd.io/*", "fluxcd.io/*",
		"meta.helm.sh/*", "helm.sh/*", "kapp.k14s.io/*", "objectset.rio.cattle.io/*",
		"applyset.kubernetes.io/*", "applyset.k8s.io/*", "config.k8s.io/owning-inventory",
		"configmanagement.gke.io/*", "configsync.gke.io/*", "tanka.dev/*", "*.spinnaker.io/*",
		"kluctl.io/*", "generate.kyverno.io/*", "hnc.x-k8s.io/inherited-from", "velero.io/backup-name", "velero.io/restore-name",
		"secret-generator.v1.mittwald.de/*", "accurate.cybozu.com/*", "sealedsecrets.bitnami.com/*", "reconcile.external-secrets.io/*",
	}},
}

// A rule is one pattern of specialKeys.
type rule struct {
	pattern string
	class   class
}

// rulesByDomain indexes the rules by baseDomain. No pattern has a wildcard in that part.
var rulesByDomain = func() map[string][]rule {
	rules := map[string][]rule{}
	for _, s := range specialKeys {
		for _, pattern := range s.patterns {
			rules[baseDomain(pattern)] = append(rules[baseDomain(pattern)], rule{pattern, s.class})
		}
	}
	return rules
}()

// baseDomain returns the last two DNS labels of a key's prefix, such as "fluxcd.io".
func baseDomain(key string) string {
	prefix, _, _ := strings.Cut(key, "/")
	last := max(0, strings.LastIndexByte(prefix, '.'))
	return prefix[strings.LastIndexByte(prefix[:last], '.')+1:]
}

func classOf(key string) class {
	key = strings.ToLower(key)
	for _, r := range rulesByDomain[baseDomain(key)] {
		if glob.Match(r.pattern, key) {
			return r.class
		}
	}
	return ordinary
}

func matchesAny(patterns []string, key string) bool {
	for _, p := range patterns {
		if glob.Match(strings.TrimSpace(p), key) {
			return true
		}
	}
	return false
}
