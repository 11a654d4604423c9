package enginetest

import (
	"maps"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/policy"
)

// A legacyWorkload has a pod that runs with a checksum that covers nothing.
type legacyWorkload struct {
	*world
	pods *appsv1.Deployment
}

func (w *world) launchLegacy() legacyWorkload {
	template := w.template()
	template.Annotations = pairs{"checksum": "constant"}
	f := fleet{want: 1, total: 1, updated: 1, isReady: 1, pods: []string{"old"}}
	return legacyWorkload{w, w.launch("Deployment", f, template, template).(*appsv1.Deployment)}
}

// expect checks that the pod either has to roll or counts as rolled out. The workload is
// never written, as if each write failed.
func (l legacyWorkload) expect(when string, rolls bool, res secretkit.Result) {
	l.t.Helper()
	res = res.ReplacingChecksum("checksum", "constant")
	done := l.rolledOut(res, l.pods)
	changed, err := res.Stamp(ctx, l.pods.Spec.Template.DeepCopy(), "db")
	must(l.t, err)
	same(l.t, "a rollout, and RolledOut, "+when, []bool{rolls, !rolls}, []bool{changed, done})
}

// follow copies the password into a second Secret. It returns the Result of a later
// reconcile, which shows no change.
func (w *world) follow(owner *corev1.ConfigMap, from secretkit.Result) (res secretkit.Result) {
	w.t.Helper()
	for range 2 {
		var err error
		res, err = w.Ensure(ctx, owner, secretkit.Secret{Name: w.name + "-copy", Data: []policy.Entry{policy.Always("password", from.Source("password"))}})
		must(w.t, err)
	}
	return res
}

func TestPodsRollForWhatTheirChecksumNeverCovered(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, steps := range map[string]func(legacyWorkload){
		"a rotation": func(l legacyWorkload) {
			l.expect("at rest", false, l.ensure(l.staged("1")))
			l.expect("while Proposed", false, l.ensure(l.staged("2")))
			l.advance(l.ensure(l.staged("2")))
			l.expect("once Published", true, l.ensure(l.staged("2")))
		},
		"a rotation that was published before the upgrade": func(l legacyWorkload) {
			l.reach(policy.Published)
			l.expect("once Published", true, l.ensure(l.staged("2")))
		},
		"a rotation in the Secret of another owner": func(l legacyWorkload) {
			other := next(l.t).owner
			l.expect("at rest", false, l.follow(other, l.ensure(l.staged("1"))))
			l.expect("while Proposed", false, l.follow(other, l.ensure(l.staged("2"))))
			l.expect("once Published", true, l.follow(other, l.advance(l.ensure(l.staged("2")))))
		},
		"a rotation that was followed before the upgrade": func(l legacyWorkload) {
			l.expect("once Published", true, l.follow(l.owner, l.reach(policy.Published)))
		},
		"an unstaged change": func(l legacyWorkload) {
			l.expect("at rest", false, l.ensure(l.secret("old")))
			l.ensure(l.secret("new"))
			l.expect("after it", true, l.ensure(l.secret("new")))
		},
		"a change that comes with the upgrade": func(l legacyWorkload) {
			l.ensure(l.secret("old"))
			l.expect("at once", true, l.ensure(l.secret("new")))
			l.expect("in the next reconcile", true, l.ensure(l.secret("new")))
		},
		"included content": func(l legacyWorkload) {
			l.expect("at rest", false, l.ensure(l.secret("on")).IncludingDigest(digest.Of(nil)))
			l.expect("after a change", true, l.ensure(l.secret("on")).IncludingDigest(digest.Of(policy.Data{"a": nil})))
		},
	} {
		t.Run(name, func(t *testing.T) { steps(next(t).launchLegacy()) })
	}
}

func TestPodsStayOnTheirChecksumWhileNothingChanges(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, steps := range map[string]func(legacyWorkload){
		"idle reconciles": func(l legacyWorkload) {
			l.expect("at first", false, l.ensure(l.secret("on")))
			res := l.ensure(l.secret("on")).ReplacingChecksum("checksum", "constant")
			before := []int64{l.reads.Load(), l.writes.Load()}
			_, err := res.Stamp(ctx, &l.pods.Spec.Template, "db")
			must(l.t, err)
			same(l.t, "live reads and writes", before, []int64{l.reads.Load(), l.writes.Load()})
		},
		"a restore": func(l legacyWorkload) {
			l.expect("at first", false, l.ensure(l.secret("on")))
			l.restore()
			l.expect("after it", false, l.ensure(l.secret("on")))
		},
		"an upgrade while a password is proposed": func(l legacyWorkload) {
			l.expect("while Proposed", false, l.reach(policy.Proposed))
		},
		"an upgrade during a rotation that does not wait for them": func(l legacyWorkload) {
			l.reach(policy.Published)
			unrelated := secretkit.Secret{Name: l.name + "-other", Data: l.secret("on").Data}
			for range 2 {
				changed, err := l.ensure(unrelated).ReplacingChecksum("checksum", "constant").Stamp(ctx, &l.pods.Spec.Template, "db")
				must(l.t, err)
				same(l.t, "a rollout", false, changed)
			}
			same(l.t, "RolledOut", false, l.rolledOut(l.ensure(unrelated).ReplacingChecksum("checksum", "constant"), l.pods))
			l.expect("once something waits for them", true, l.ensure(unrelated))
		},
		"a rotation of a Secret that they do not use": func(l legacyWorkload) {
			unrelated := secretkit.Secret{Name: l.name + "-other", Data: l.secret("on").Data}
			l.expect("at first", false, l.ensure(unrelated))
			l.reach(policy.Published)
			l.expect("once Published", false, l.ensure(unrelated))
		},
	} {
		t.Run(name, func(t *testing.T) { steps(next(t).launchLegacy()) })
	}
}

func TestChecksumIsNotAcceptedForStaleOrUnrecordedContent(t *testing.T) {
	t.Parallel()
	l := newWorld(t).launchLegacy()
	stamp := func(res secretkit.Result) error {
		_, err := res.ReplacingChecksum("checksum", "constant").Stamp(ctx, &l.pods.Spec.Template, "db")
		return err
	}
	stale := l.ensure(l.secret("old"))
	l.ensure(l.secret("new"))
	fails(t, secretkit.ErrStale, stamp(stale))
	l.around = func(func() error) error { return errNetwork }
	fails(t, errNetwork, stamp(l.ensure(l.secret("new"))))
	same(t, "annotations", pairs{"checksum": "constant"}, l.pods.Spec.Template.Annotations)
}

func TestAppliedPodsRollForWhatTheirChecksumNeverCovered(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	legacy := w.deploymentConfig()
	legacy.Spec.Template.WithAnnotations(pairs{"checksum": "constant"})
	must(t, w.force(legacy))
	for _, flag := range []string{"old", "new"} {
		w.ensure(w.secret(flag))
		d := w.deploymentConfig()
		changed, err := w.ensure(w.secret(flag)).ReplacingChecksum("checksum", "constant").StampConfig(ctx, d, "db")
		must(t, err)
		must(t, w.force(d))
		same(t, "a rollout, and the checksum, with the flag "+flag, []bool{flag == "new", flag == "old"},
			[]bool{changed, w.deployment().Spec.Template.Annotations["checksum"] != ""})
	}
}

func TestChecksumLeavesNothingThatDependsOnAValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var seen []pairs
	for _, password := range []string{"hunter2", "letmein"} {
		w.supply(password)
		template := &corev1.PodTemplateSpec{}
		template.Annotations = pairs{"checksum": "of " + password}
		_, err := w.finish(w.supplied()).ReplacingChecksum("checksum", "of "+password).Stamp(ctx, template, "db")
		must(t, err)
		seen = append(seen, withoutEvidence(w.stored().Annotations))
		w.edit(func(s *corev1.Secret) {
			maps.DeleteFunc(s.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "secretkit/checksum.") })
		})
	}
	same(t, "annotations", seen[0], seen[1])
}
