package rule

import (
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func setting(name string, spec map[string]any, field string) situation {
	return situation{name: "it ignores " + name, with: specIs(spec), script: newSecretValue, findings: "resolves:Database/<owner>:" + field}
}

var (
	namesLogin  = specIs(map[string]any{"admin": map[string]any{"secretName": login.Name}})
	ignoredName = situation{name: "it generates a password, though the spec names one", with: namesLogin, script: newSecretValue, findings: "resolves:Database/<owner>:spec.admin.secretName"}
)

func reads(id state.ID) func(*run) {
	return func(r *run) { r.record.Count(func(s *trace.Stats) { s.Read[id] = true }) }
}

var _ = table(ignoredSettings, []situation{
	ignoredName,
	{name: "it reads the Secret", with: namesLogin, script: reads(login)},
	{name: "it passes the name on", with: namesLogin, script: refersTo(login.Name, "password")},
	{name: "it makes the Secret", with: specIs(map[string]any{"secretName": auth.Name}), script: newSecretValue},
	setting("inherited labels", inherited, "spec.inheritedMetadata.labels"),
	setting("the key", map[string]any{"secretRef": map[string]any{"name": auth.Name, "key": "pw"}}, "spec.secretRef.key"),
	setting("the key", map[string]any{"secretRef": map[string]any{"name": auth.Name, "key": "password"}}, "").passes("that is its own"),
	setting("the type", map[string]any{"type": "kubernetes.io/basic-auth"}, "spec.type"),
	setting("a host", map[string]any{"dnsNames": []any{"shop.example.com"}}, "spec.dnsNames").then(stores("tls.crt", oldLeaf.certPEM)),
	setting("a host", map[string]any{"dnsNames": []any{"db.example.com"}}, "").then(stores("tls.crt", oldLeaf.certPEM)).passes("that is its own"),
	ignoredName.dismissed("not-finished", "it fails first").then(func(r *run) { r.keepsFailing("no server") }),
	ignoredName.dismissed("switched-off", "that is off").using(specIs(map[string]any{"admin": map[string]any{"enabled": false, "secretName": login.Name}})),
	ignoredName.dismissed("looked-up-in-a-cache", "it is a binary").using(func(c *Case) { namesLogin(c); asBinary(c) }),
})
