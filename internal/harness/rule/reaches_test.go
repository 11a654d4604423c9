package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// podKeeps starts a pod that uses a Secret in some way, and then changes that Secret.
func podKeeps(name string, from state.ID, step schedule.Step, uses ...string) situation {
	return situation{
		name: name, steps: []schedule.Step{step}, findings: "reaches-pods:Deployment/<owner>:" + either(from == auth, "<owner>-auth", from.Name),
		script: func(r *run) {
			copiesSource(r)
			r.set(server, podAnnotation+"checksum", "5d41402a")
			r.otherSets(object("Pod", "main-1"), append(uses, "ownerReferences", "Deployment main")...)
			r.step(step.Op)
			r.set(auth, "data.password", newPassword)
		},
	}
}

func inVariable(list string, from state.ID) []string {
	return []string{"spec." + list + "[0].envFrom[0].secretRef.name", from.Name}
}

var (
	inVolume      = []string{"spec.volumes[0].name", "auth", "spec.volumes[0].secret.secretName", auth.Name, "spec.containers[0].volumeMounts[0].name", "auth"}
	staleVariable = podKeeps("a variable keeps the old password", auth, editSource, inVariable("containers", auth)...)
	staleSource   = podKeeps("a variable keeps the source's old password", login, editSource, inVariable("containers", login)...)
)

func (s situation) noted(exemption string) situation {
	s.exemption, s.notes, s.findings = exemption, s.findings, ""
	return s
}

var _ = table(stalePods, []situation{
	staleVariable, staleSource.then(reads(login)),
	podKeeps("a subPath keeps it", auth, editSource, append([]string{"spec.containers[0].volumeMounts[0].subPath", "password"}, inVolume...)...),
	staleVariable.dismissed("not-finished", "it waits for a server").then(func(r *run) { r.notReady("NoServer") }),
	staleVariable.dismissed("told-to-roll", "the template follows").then(sets(server, podAnnotation+"checksum", "7d793037")),
	staleVariable.dismissed("told-to-roll", "another controller restarts it").then(sets(server, "annotations.reloader.stakater.com/auto", "true")),
	podKeeps("a volume has it", auth, editSource, inVolume...).dismissed("mounted", "the kubelet updates that"),
	podKeeps("an init container had it", auth, editSource, inVariable("initContainers", auth)...).dismissed("init-only", "that has ended"),
	staleVariable.dismissed("rotates-in-stages", "only for a day").then(func(r *run) {
		if r.step(schedule.Wait) {
			r.otherDeletes(object("Pod", "main-1"))
		}
	}),
	staleSource.noted("only-passed-on"),
	podKeeps("a variable keeps a deleted password", auth, schedule.Step{Op: schedule.DeleteOutput}, inVariable("containers", auth)...).noted("deleted-secret"),
})
