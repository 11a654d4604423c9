package metadata

import (
	"strings"

	"github.com/secretkit/secretkit/internal/record"
)

// A class says how far a key may travel. docs/metadata.md lists the keys.
type class int

const (
	ordinary class = iota
	tracking       // tells another tool that the object is its own, to prune, fill or copy
	guarded        // makes another controller put data into a Secret, or copy it out
	payload        // holds a whole object
	reserved       // the library's own
)

// The first pattern that matches counts.
var special = []struct {
	class    class
	patterns []string
}{
	{reserved, []string{record.Prefix + "*"}},
	{payload, []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		"kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied",
		"kopf.zalando.org/last-handled-configuration", "metacontroller.k8s.io/last-applied-configuration",
		"*.oam.dev/last-applied-configuration",
	}},
	{guarded, []string{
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

// A rule is one pattern of special.
type rule struct {
	pattern string
	class   class
}

// rulesBySite has the rules by the last two labels of their prefix, where none has a wildcard.
var rulesBySite = func() map[string][]rule {
	rules := map[string][]rule{}
	for _, s := range special {
		for _, pattern := range s.patterns {
			rules[siteOf(pattern)] = append(rules[siteOf(pattern)], rule{pattern, s.class})
		}
	}
	return rules
}()

func siteOf(key string) string {
	prefix, _, _ := strings.Cut(key, "/")
	last := max(0, strings.LastIndexByte(prefix, '.'))
	return prefix[strings.LastIndexByte(prefix[:last], '.')+1:]
}

func classOf(key string) class {
	key = strings.ToLower(key)
	for _, r := range rulesBySite[siteOf(key)] {
		if matches(r.pattern, key) {
			return r.class
		}
	}
	return ordinary
}

func matchesAny(patterns []string, key string) bool {
	for _, p := range patterns {
		if matches(strings.TrimSpace(p), key) {
			return true
		}
	}
	return false
}

// matches takes each literal part at its first place, which is enough when * is
// the only wildcard, and never backtracks.
func matches(pattern, key string) bool {
	part, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return part == key
	}
	key, ok := strings.CutPrefix(key, part)
	for ok {
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(key, part)
		}
		_, key, ok = strings.Cut(key, part)
	}
	return false
}
