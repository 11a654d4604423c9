package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var authority = secret("main-ca")

// labelling has a label in a field of the spec, and puts it on some objects and not on the CA.
func labelling(name string, spec map[string]any, objects ...state.ID) situation {
	return situation{
		name: name, with: specIs(spec), findings: "alike:Secret/<owner>-ca:labels",
		script: func(r *run) {
			r.set(authority, "data.ca.crt", oldCA.certPEM)
			for _, id := range objects {
				r.set(id, "labels.team", oldTeam)
			}
		},
	}
}

var (
	team      = map[string]any{"labels": map[string]any{"team": oldTeam}}
	inherited = map[string]any{"inheritedMetadata": team}
)

var _ = table(unevenMetadata, []situation{
	labelling("a label reaches the password and not the CA", team, auth),
	labelling("an inherited label reaches no Secret", inherited, server),
	labelling("a label reaches two kinds and no Secret", team, server, settings),
	labelling("a label", team, auth, authority).passes("it reaches both"),
	labelling("a label", team, auth).then(sets(authority, "labels.team", "security")).passes("the CA has its own value"),
	labelling("a label", team, auth).then(sets(authority, "ownerReferences", "Database main")).then(sets(secret("webhook"), "data.token", "constant")),
	labelling("a label", map[string]any{"admin": team}, auth).dismissed("for-one-component", "it is the admin's"),
	labelling("a label", map[string]any{"secretName": auth.Name, "secretTemplate": team}, auth).dismissed("for-one-component", "it is for the named Secret"),
	labelling("a label", team, server).dismissed("for-other-kinds", "it may be the Deployment's"),
})

var _ = table(trackedSecrets, []situation{
	{
		name: "it copies Flux's label", steps: do(schedule.Track), findings: "hands-off:Secret/<owner>-auth:gitops-tracking",
		script: sets(auth, "labels.kustomize.toolkit.fluxcd.io/name", trace.TrackedBy),
	},
	{name: "it sets the instance label itself", steps: do(schedule.Track), script: sets(auth, "labels.app.kubernetes.io/instance", db.Name)},
})
