package rotation_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

func podSpec(secret string) corev1.PodSpec {
	return corev1.PodSpec{
		Containers: []corev1.Container{{Name: "app", Image: "app"}},
		Volumes:    []corev1.Volume{{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}}},
	}
}

// stampWeb writes the Deployment web with a stamp, and a status that says that it has rolled out.
func (w *world) stampWeb(res secretkit.Result, keys ...string) *appsv1.Deployment {
	w.t.Helper()
	labels := map[string]string{"app": "web"}
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: "web"}, Spec: appsv1.DeploymentSpec{
		Replicas: ptr.To[int32](1), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec(res.Name)},
	}}
	must(w.t, client.IgnoreAlreadyExists(w.api.Create(ctx, web)))
	must(w.t, w.api.Get(ctx, client.ObjectKeyFromObject(web), web))
	_, err := res.Stamp(ctx, &web.Spec.Template, "db", keys...)
	must(w.t, errors.Join(err, w.api.Update(ctx, web)))
	w.setReady(web, 1)
	return web
}

func (w *world) setReady(web *appsv1.Deployment, ready int32) {
	w.t.Helper()
	web.Status = appsv1.DeploymentStatus{ObservedGeneration: web.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: ready, AvailableReplicas: ready, UnavailableReplicas: 1 - ready}
	must(w.t, w.api.Status().Update(ctx, web))
}

func (w *world) startPod(name string, template corev1.PodTemplateSpec, ready corev1.ConditionStatus) *corev1.Pod {
	w.t.Helper()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = w.owner.Namespace, name
	must(w.t, w.api.Create(ctx, pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
	must(w.t, w.api.Status().Update(ctx, pod))
	return pod
}

func (w *world) finish(pod *corev1.Pod) {
	w.t.Helper()
	pod.Status.Phase = corev1.PodSucceeded
	must(w.t, w.api.Status().Update(ctx, pod))
}

// nextSecond lets the API server's clock, which has whole seconds, move on.
func nextSecond() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }

func TestRolledOutNamesThePodsAndOnlyAnOldOneRestartsATimer(t *testing.T) {
	w := newRealWorld(t)
	oldTemplate := w.stampWeb(w.ensure()).Spec.Template
	old := w.startPod("web-old", oldTemplate, corev1.ConditionTrue)
	w.publish()
	web := w.stampWeb(w.ensure())
	wait := func() rotation.Status {
		w.now = w.now.Add(time.Minute)
		return w.reconcile(rotation.RolledOut(w.ensure(), web, "db"), rotation.After(day))
	}
	crashing := w.startPod("web-new", web.Spec.Template, corev1.ConditionFalse)
	in := w.owner.Namespace
	same(t, "WaitingFor", "pod "+in+"/web-new is not ready with the new values, and pod "+in+"/web-old of Deployment web has old values of Secret app", wait().WaitingFor)
	w.finish(old)
	w.finish(crashing)
	until := wait().RecheckAt
	same(t, "the timer", w.now.Add(day), until)

	w.setReady(web, 0)
	same(t, "WaitingFor", "Deployment "+in+"/web lacks ready replicas", wait().WaitingFor)
	w.setReady(web, 1)
	same(t, "the timer after a pod was not ready", until, wait().RecheckAt)

	old = w.startPod("web-back", oldTemplate, corev1.ConditionTrue)
	wait()
	w.finish(old)
	same(t, "the timer after an old pod was back", w.now.Add(time.Minute+day), wait().RecheckAt)
}

func TestStampThatCannotOpenItsGateIsAnError(t *testing.T) {
	w := newRealWorld(t)
	w.others = []policy.Entry{policy.Always("host", policy.Text("db"))}
	w.publish()
	res := w.ensure()
	for text, gate := range map[string]func() rotation.Gate{
		`has no stamp "bd"`:   func() rotation.Gate { return rotation.RolledOut(res, w.stampWeb(res), "bd") },
		"is for other keys":   func() rotation.Gate { return rotation.RolledOut(res, w.stampWeb(res, "password"), "db") },
		"pass the same keys":  func() rotation.Gate { return rotation.RolledOut(res, w.stampWeb(res), "db", "password") },
		"changed no key of":   func() rotation.Gate { return rotation.RolledOut(res, w.stampWeb(res, "host"), "db", "host") },
		"the Result is empty": func() rotation.Gate { return rotation.RolledOut(secretkit.Result{}, w.stampWeb(res), "db") },
		`"absent" not found`: func() rotation.Gate {
			return rotation.RolledOut(res, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "absent"}}, "db")
		},
	} {
		status, err := w.try(gate())
		says(t, err, text)
		same(t, "the stage", policy.Published, status.Stage)
	}
}

func TestOneGoodGateExcusesNoOther(t *testing.T) {
	w := newWorld(t)
	w.others = []policy.Entry{policy.Always("host", policy.Text("db"))}
	w.ensure()
	time.Sleep(2 * time.Millisecond) // Changes are timed to the millisecond.
	w.publish()
	res := w.ensure()
	_, err := w.try(open, rotation.RolledOut(res, w.stampWeb(res, "host"), "db", "host"))
	says(t, err, `no key of the stamp "db" of web`)
}

func TestLeafsStampHasToCoverWhatTheStageChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		reconcile := func(token string, keys ...string) error {
			time.Sleep(time.Minute)
			ca := w.ensureSecret("ca", pki.CA{CommonName: "ca", Token: policy.Text(token)}.Entry())
			issuer := pki.Issuer{CA: ca}
			tls := w.ensureSecret("tls", issuer.Leaf(pki.Leaf{CommonName: "web"}), issuer.Bundle(pki.CACert))
			loaded := []rotation.Gate{rotation.RolledOut(tls, w.stampWeb(tls, keys...), "db", keys...)}
			_, err := rotation.Drive(ctx, ca, pki.CACert, rotation.Plan{Publish: loaded, Revoke: loaded})
			return err
		}
		must(t, reconcile("1"))
		says(t, reconcile("2", pki.TLSCert), "the stage Proposed has changed no key")
		must(t, reconcile("2"))
		says(t, reconcile("2", pki.CACert), "the stage Published has changed no key")
		must(t, reconcile("2"))
		same(t, "keys at the end", 2, len(w.secret("ca").Data))
	})
}

// A stamp of all keys leaves out the next value, so it says nothing about a server that reads that.
func TestServersStampHasToCoverTheNextValue(t *testing.T) {
	w := newRealWorld(t)
	w.request()
	res := w.ensure()
	publish := func(keys ...string) (rotation.Status, error) {
		return rotation.Drive(ctx, res, "password", rotation.Plan{
			Publish: []rotation.Gate{rotation.RolledOut(res, w.stampWeb(res, keys...), "db", keys...)}, Revoke: []rotation.Gate{closed},
		})
	}
	_, err := publish()
	says(t, err, "the stage Proposed has changed no key")
	status, err := publish("password", "password.next", "password.previous")
	must(t, err)
	same(t, "the stage", policy.Published, status.Stage)
}

// The operator's clock is years ahead of the API server's here.
func TestNoOlderPodsWaitsForJobsFromBeforeTheStage(t *testing.T) {
	w := newRealWorld(t)
	w.ensure()
	job := corev1.PodTemplateSpec{Spec: podSpec("app")}
	before := w.startPod("report-1", job, corev1.ConditionTrue)
	w.startPod("unrelated", corev1.PodTemplateSpec{Spec: podSpec("other")}, corev1.ConditionTrue)
	w.publish()
	web := w.stampWeb(w.ensure())
	w.startPod("a-stamped-one", web.Spec.Template, corev1.ConditionTrue)
	w.annotate("touched", "after that pod was created")
	wait := func() rotation.Status {
		res := w.ensure()
		return w.reconcile(rotation.RolledOut(res, web, "db"), rotation.NoOlderPods(res))
	}
	same(t, "WaitingFor", "pod "+w.owner.Namespace+"/report-1 may have old values of Secret app, and has not finished", wait().WaitingFor)
	nextSecond()
	w.startPod("report-2", job, corev1.ConditionTrue)
	w.annotate("touched", "again")
	w.finish(before)
	same(t, "the stage", "", wait().Stage)
}

func TestNoOlderPodsCountsFromWhenALeafFollowed(t *testing.T) {
	w := newRealWorld(t)
	reconcile := func(token string, beforeLeaf func()) rotation.Status {
		ca := w.ensureSecret("ca", pki.CA{CommonName: "ca", Token: policy.Text(token)}.Entry())
		beforeLeaf()
		loaded := []rotation.Gate{rotation.NoOlderPods(w.ensureSecret("tls", pki.Issuer{CA: ca}.Bundle(pki.CACert)))}
		status, err := rotation.Drive(ctx, ca, pki.CACert, rotation.Plan{Publish: loaded, Revoke: loaded})
		must(t, err)
		return status
	}
	reconcile("1", func() {})
	var between *corev1.Pod
	same(t, "the stage", policy.Proposed, reconcile("2", func() {
		nextSecond()
		between = w.startPod("report", corev1.PodTemplateSpec{Spec: podSpec("tls")}, corev1.ConditionTrue)
	}).Stage)
	same(t, "the stage once it has finished", policy.Published, reconcile("2", func() { w.finish(between) }).Stage)
}

func TestGateDoesNotOpenOnAStaleResultOfAnotherSecret(t *testing.T) {
	w := newWorld(t)
	w.publish()
	copied := func(text string) secretkit.Result {
		return w.ensureSecret("copy", policy.Always("password", w.ensure().Source("password")), policy.Always("host", policy.Text(text)))
	}
	stale := copied("old")
	gate := rotation.RolledOut(stale, w.stampWeb(stale), "db")
	copied("new")
	if _, err := w.try(gate); !errors.Is(err, secretkit.ErrStale) || w.secret().Data["password.previous"] == nil {
		t.Errorf("the error is %v, and the Secret has %d keys", err, len(w.secret().Data))
	}
}
