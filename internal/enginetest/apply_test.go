package enginetest

import (
	"errors"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	batchv1ac "k8s.io/client-go/applyconfigurations/batch/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest/sim"
)

func (w *world) pods() *corev1ac.PodTemplateSpecApplyConfiguration {
	return corev1ac.PodTemplateSpec().WithLabels(pairs{"app": w.name}).
		WithSpec(corev1ac.PodSpec().WithContainers(corev1ac.Container().WithName("app").WithImage("app")))
}

func (w *world) deploymentConfig() *appsv1ac.DeploymentApplyConfiguration {
	return appsv1ac.Deployment(w.name, w.owner.Namespace).
		WithSpec(appsv1ac.DeploymentSpec().WithSelector(metav1ac.LabelSelector().WithMatchLabels(pairs{"app": w.name})).WithTemplate(w.pods()))
}

func (w *world) deployment() *appsv1.Deployment {
	w.t.Helper()
	d := &appsv1.Deployment{}
	must(w.t, w.api.Get(ctx, w.key(), d))
	return d
}

func (w *world) force(config runtime.ApplyConfiguration) error {
	return w.api.Apply(ctx, config, client.FieldOwner("operator"), client.ForceOwnership)
}

// applyStamped is what an operator does for its Deployment.
func (w *world) applyStamped(res secretkit.Result) error {
	d := w.deploymentConfig()
	_, err := w.OwnConfig(ctx, w.owner, d, ownership.Options{})
	if err == nil {
		_, err = res.StampConfig(ctx, d, "db")
	}
	if err != nil {
		return err
	}
	return w.force(d)
}

func TestAppliedMetadataMatchesThatOfEnsureObject(t *testing.T) {
	t.Parallel()
	configs := map[string]func(*world) runtime.ApplyConfiguration{
		"typed": func(w *world) runtime.ApplyConfiguration { return corev1ac.ConfigMap(w.name, "") },
		"unstructured": func(w *world) runtime.ApplyConfiguration {
			return client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": w.name},
			}})
		},
	}
	for name, config := range configs {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			retained := labelled(pairs{"b": "2"})
			retained.Retain, retained.Family = true, "users"
			for _, opts := range []ownership.Options{labelled(pairs{"a": "1"}), retained, {}} {
				for _, reads := range []int64{2, 0} {
					before, c := w.reads.Load(), config(w)
					_, err := w.OwnConfig(ctx, w.owner, c, opts)
					must(t, errors.Join(err, w.force(c)))
					same(t, "live reads", reads, w.reads.Load()-before)
				}
				stored := w.child()
				res, err := ownership.SetInheritedDataAndOwnership(w.owner, stored, w.api.Scheme(), opts)
				must(t, err)
				same(t, "what is left to change", false, res.Changed)
				delete(stored.Labels, ownership.Label)
				delete(stored.Labels, "secretkit/family")
				same(t, "labels", opts.Fixed.Labels, stored.Labels)
			}
		})
	}
}

func TestOwnLeavesOthersMetadataToThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	must(t, w.api.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name, Labels: pairs{"theirs": "x"}}}))
	c := corev1ac.ConfigMap(w.name, w.owner.Namespace).WithLabels(pairs{"app": "configured"})
	opts := labelled(pairs{"app": "inherited", "team": "a"})
	_, err := w.OwnConfig(ctx, w.owner, c, opts)
	fails(t, ownership.ErrUnowned, err)
	same(t, "the config after an error", corev1ac.ConfigMap(w.name, w.owner.Namespace).WithLabels(pairs{"app": "configured"}), c)

	opts.Adopt = true
	_, err = w.OwnConfig(ctx, w.owner, c, opts)
	must(t, err)
	same(t, "labels to apply", pairs{"app": "configured", "team": "a", ownership.Label: string(w.owner.UID)}, c.Labels)
	must(t, w.force(c))
	res, err := w.OwnConfig(ctx, w.owner, corev1ac.ConfigMap(w.name, w.owner.Namespace).WithLabels(pairs{"app": "configured"}), opts)
	must(t, err)
	same(t, "it has more to change", false, res.Changed)
}

func TestOwnConfigLeavesOtherReferencesAsTheyAre(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, retain := range []bool{false, true} {
		theirs := metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName("theirs").WithUID("1")
		ours := metav1ac.OwnerReference().WithAPIVersion("v1").WithKind("ConfigMap").WithName(w.owner.Name).WithUID(w.owner.UID).WithController(true)
		c := corev1ac.ConfigMap(w.name, w.owner.Namespace).WithOwnerReferences(ours, theirs)
		_, err := w.OwnConfig(ctx, w.owner, c, ownership.Options{Retain: retain})
		must(t, err)
		same(t, "their reference", *theirs, c.OwnerReferences[0])
		same(t, "it has ours", !retain, len(c.OwnerReferences) == 2)
	}
}

func TestRetainThatAnApplyCannotCarryOutIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.ensureChild(w.owner, "x", ownership.Options{})
	must(t, err)
	c := corev1ac.ConfigMap(w.name, w.owner.Namespace)
	_, err = w.OwnConfig(ctx, w.owner, c, ownership.Options{Retain: true})
	must(t, errors.Join(err, w.force(c)))
	_, err = w.OwnConfig(ctx, w.owner, corev1ac.ConfigMap(w.name, w.owner.Namespace), ownership.Options{Retain: true})
	if err == nil || !strings.Contains(err.Error(), "did not apply") {
		t.Errorf("got the error %v", err)
	}
}

func TestOldCopyOfTheOwnerChangesNoAppliedStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.ensure(w.secret("on"))
	w.editOwner(func(c *corev1.ConfigMap) { c.Data = pairs{"theme": "new"} })
	must(t, w.applyStamped(w.ensure(w.secret("on")).IncludingDigest(digest.OfConfigMap(w.owner))))
	fails(t, secretkit.ErrStale, w.applyStamped(old.IncludingDigest(digest.OfConfigMap(&corev1.ConfigMap{}))))
}

// The simulated cluster has to agree, or the harness would misjudge an operator that applies.
func TestForcedApplyTakesNothingThatOwnDidNotSee(t *testing.T) {
	t.Parallel()
	for _, simulated := range []bool{false, true} {
		w := newWorld(t)
		if simulated {
			cluster, err := sim.New(sim.Options{Scheme: w.api.Scheme()})
			must(t, err)
			w.api, w.cache = cluster.Client(), cluster.Client()
			w.Writer, w.owner = &secretkit.Writer{Client: w.api, Live: w.api}, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}}
			must(t, w.api.Create(ctx, w.owner))
		}
		own := func() runtime.ApplyConfiguration {
			c := corev1ac.ConfigMap(w.name, w.owner.Namespace).WithData(pairs{"ours": "x"})
			_, err := w.OwnConfig(ctx, w.owner, c, ownership.Options{})
			must(t, err)
			return c
		}
		isStale := func(what string, err error) {
			t.Helper()
			if reason := outcome.Of(ctx, err, outcome.Options{}).Condition.Reason; reason != outcome.ReasonStale {
				t.Errorf("%s, simulated %t: %s: %v", what, simulated, reason, err)
			}
		}
		theirs := func() *corev1.ConfigMap {
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}}
		}
		forAbsent := own()
		must(t, w.api.Create(ctx, theirs()))
		isStale("created by someone else", w.force(forAbsent))
		must(t, errors.Join(w.api.Delete(ctx, theirs()), w.force(forAbsent)))

		forOurs := own()
		must(t, w.api.Delete(ctx, theirs()))
		isStale("deleted", w.force(forOurs))
		must(t, w.api.Create(ctx, theirs()))
		isStale("replaced by someone else", w.force(forOurs))
	}
}

func TestStampConfigConfirmsOnlyAChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.ensure(w.secret("old"))
	must(t, w.applyStamped(old))
	first := w.deployment()
	reads := w.reads.Load()
	must(t, w.applyStamped(old))
	same(t, "live reads, and the version, when idle", []any{reads, first.ResourceVersion}, []any{w.reads.Load(), w.deployment().ResourceVersion})

	current := w.ensure(w.secret("new"))
	must(t, w.applyStamped(current))
	template := w.deployment().Spec.Template
	changed, err := current.Stamp(ctx, &template, "db")
	must(t, err)
	same(t, "Stamp has more to do", false, changed)

	fails(t, secretkit.ErrStale, w.applyStamped(old))
	w.cache = getter(func(_ client.ObjectKey, obj client.Object) error {
		first.DeepCopyInto(obj.(*appsv1.Deployment))
		return nil
	})
	if err := w.applyStamped(old); !apierrors.IsConflict(err) {
		t.Errorf("with an old Result and an old cache: %v", err)
	}
	// OwnConfig reads live, and the cache would tell StampConfig that nothing changes.
	d := w.deploymentConfig()
	_, err = w.OwnConfig(ctx, w.owner, d, labelled(pairs{"team": "a"}))
	must(t, err)
	_, err = old.StampConfig(ctx, d, "db")
	fails(t, secretkit.ErrStale, err)
	same(t, "rollouts", 2, w.deployment().Generation)
}

func TestStampConfigFindsACronJobsPods(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	res := w.ensure(w.secret("on"))
	for _, want := range []bool{true, false} {
		pods := w.pods().WithAnnotations(pairs{"kept": "x"})
		pods.Spec.WithRestartPolicy(corev1.RestartPolicyNever)
		config := batchv1ac.CronJob(w.name, w.owner.Namespace).WithSpec(batchv1ac.CronJobSpec().WithSchedule("@daily").
			WithJobTemplate(batchv1ac.JobTemplateSpec().WithSpec(batchv1ac.JobSpec().WithTemplate(pods))))
		changed, err := res.StampConfig(ctx, config, "db")
		must(t, errors.Join(err, w.force(config)))
		same(t, "changed", want, changed)
	}
	var job batchv1.CronJob
	must(t, w.api.Get(ctx, w.key(), &job))
	same(t, "annotations", pairs{"kept": "x", "secretkit/digest.db": res.Digest().String()}, job.Spec.JobTemplate.Spec.Template.Annotations)
}

func TestApplyHelpersRefuseMisuse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	res, errs := w.ensure(w.secret("on")), map[string]error{}
	_, errs["use Ensure"] = w.OwnConfig(ctx, w.owner, corev1ac.Secret(w.name, w.owner.Namespace), ownership.Options{})
	_, errs["needs an apiVersion, a kind and a name"] = w.OwnConfig(ctx, w.owner, w.deploymentConfig().WithName(""), ownership.Options{})
	_, errs["a <nil>"] = w.OwnConfig(ctx, w.owner, nil, ownership.Options{})
	_, errs["has no pod template"] = res.StampConfig(ctx, appsv1ac.Deployment(w.name, w.owner.Namespace), "db")
	for cause, err := range errs {
		if c := outcome.Of(ctx, err, outcome.Options{}).Condition; c.Reason != outcome.ReasonInvalidInput || !strings.Contains(c.Message, cause) {
			t.Errorf("got %s %q, want InvalidInput with %q", c.Reason, c.Message, cause)
		}
	}
}
