package secretkit

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/child"
	"github.com/secretkit/secretkit/internal/stamp"
	"github.com/secretkit/secretkit/snapshot"
)

// Stamp sets a rollout annotation (a stamp) on the pod template t, in memory, so that the
// pods roll when the value of one of the keys changes. The annotation holds a digest of the
// keys. name distinguishes stamps on the same template; see [digest.Stamp].
//
// With no keys, the stamp covers all declared keys and no stage keys (see [Rotation]). You
// can name a stage key explicitly. Naming an undeclared key is an error.
//
// When it replaces a stamp, it also sets an annotation with the time, the keys and the reason of
// the change.
//
// Stamp calls [Result.Confirm] before it changes the annotation, and makes no request
// otherwise. To avoid that request on every reconcile, pass the workload's existing
// template rather than a new one. Then write the workload with its resourceVersion. On
// error t is unchanged.
func (r Result) Stamp(ctx context.Context, t *corev1.PodTemplateSpec, name string, keys ...string) (changed bool, err error) {
	s, err := r.stamp(name, keys)
	if err != nil {
		return false, err
	}
	return s.SetOn(ctx, t)
}

// StampConfig is like [Result.Stamp] for the apply configuration of a workload. The
// workload can be a CronJob, or any kind that has its pod template at spec.template.
// StampConfig always adds the stamp to config, because an apply removes the fields that it
// omits. It reports whether the stored workload's stamp differs.
//
// If the cached workload already has the stamp, StampConfig makes no request. Otherwise it
// reads the workload from the API server. If the stamp differs, it also checks that the
// owner is up to date and calls [Result.Confirm].
//
// Like [Writer.OwnConfig], it sets config's resourceVersion to that of the workload it
// read. If you use both, call OwnConfig first.
func (r Result) StampConfig(ctx context.Context, config runtime.ApplyConfiguration, name string, keys ...string) (changed bool, err error) {
	if r.stored == nil {
		return false, errEmptyResult
	}
	return child.StampConfig(ctx, r.content(), config, name, keys)
}

// RolledOut reports whether every pod of a Deployment, StatefulSet or DaemonSet has the
// stamp that [Result.Stamp] sets for the same name and keys. It reads the workload and its
// pods from the API server, and uses only the kind, namespace and name of the workload
// argument. The namespace defaults to the Secret's.
//
// RolledOut requires all of the following:
//
//   - The pod template has the stamp.
//   - The status is for the current generation, and shows that no earlier ReplicaSet or
//     revision has a pod or may start one. A workload that is scaled to zero needs no status.
//   - Each of the workload's pods has the stamp or has finished. A terminating pod has not
//     finished, because it may still use the old value. A pod that matches the selector
//     counts as the workload's if no other workload controls it.
//   - Each replica is available (ready, for a StatefulSet) or still Pending. A pod that
//     has started and is not ready may be failing on the new value.
//
// RolledOut logs what it is waiting for at debug level. If the workload does not exist, the
// error satisfies apierrors.IsNotFound.
func (r Result) RolledOut(ctx context.Context, workload client.Object, name string, keys ...string) (bool, error) {
	s, err := r.stamp(name, keys)
	if err != nil {
		return false, err
	}
	return s.RolledOut(ctx, workload)
}

// Including returns a copy of r whose stamps, Digest and Confirm also cover values from
// other Secrets, such as one that the user provides. The pods then also roll when one of
// those values changes. The digest is still keyed with the salt of r's Secret. It depends
// on the order of the values, but not on their names.
//
// If the operator has no Secret of its own, call [Writer.Ensure] with no Data to get one
// that holds a salt.
func (r Result) Including(values ...snapshot.Value) Result {
	extras := r.content().Extras
	extras.Values = slices.Concat(extras.Values, values)
	r.extras = &extras
	return r
}

// IncludingDigest is like [Result.Including] for any other content, such as the result of
// [digest.OfConfigMap]. [Result.Confirm] cannot check that content.
func (r Result) IncludingDigest(digests ...digest.Digest) Result {
	extras := r.content().Extras
	extras.Digests = slices.Concat(extras.Digests, digests)
	r.extras = &extras
	return r
}

// ReplacingChecksum returns a copy of r that migrates from your own checksum annotation
// without restarting the pods. Pass the annotation's key, and the value that your earlier
// code would compute for the current content.
//
// A template that has this value counts as stamped, and is left unchanged. When the value
// changes, a Writer changes a stamped key or an included digest changes, the stamp replaces
// the annotation and the pods roll. The value only has to cover what you pass to
// [Result.Including].
//
// The first call that finds the checksum on a template updates the Secret once, to note that.
// If one of the owner's Secrets is being rotated at that time, the pods may be behind already.
// They then roll once [Result.RolledOut] is asked about them.
func (r Result) ReplacingChecksum(annotation, value string) Result {
	extras := r.content().Extras
	extras.Checksum = stamp.Checksum{Key: annotation, Value: value}
	r.extras = &extras
	return r
}

func init() { stamp.ContentOf = func(r any) stamp.Content { return r.(Result).content() } }

func (r Result) content() stamp.Content {
	return stamp.Content{Stored: r.stored, Name: r.Name, Verdicts: r.Change.Keys, Extras: ptr.Deref(r.extras, stamp.Extras{})}
}

func (r Result) stamp(name string, keys []string) (stamp.Stamp, error) {
	if r.stored == nil {
		return stamp.Stamp{}, errEmptyResult
	}
	return r.content().Stamp(name, keys)
}
